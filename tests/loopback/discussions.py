"""Routes for pull requests and for the token's identity."""

import json

from tests.loopback.protocol import belongs, date, find_repo, json_reply, refuse


def whoami(hub, request):
    if (account := request.account) is None:
        raise refuse(401, "Invalid username or password.")
    token = {"displayName": "loopback", "role": account.role}
    if account.fine_grained is not None:
        token |= {"role": "fineGrained", "fineGrained": account.fine_grained}
    orgs = [{"name": name, "roleInOrg": account.org_role} for name in account.orgs]
    auth = {"type": "access_token", "accessToken": token}
    return json_reply({"type": "user", "name": account.name, "orgs": orgs, "auth": auth})


def writing_account(request):
    if request.account is None:
        raise refuse(401, "Invalid username or password.")
    if request.account.role == "read":
        raise refuse(403, "You must use a write token to do this.")
    return request.account


def need_discussions(repo):
    if repo.discussions_off:
        raise refuse(403, "Discussions are disabled for this repo")


def find_pr(repo, num):
    need_discussions(repo)
    if not 1 <= int(num) <= len(repo.prs):
        raise refuse(404, f"No discussion found matching num #{num}")
    return repo.prs[int(num) - 1]


def listing(hub, request):
    repo, query, now = find_repo(hub, request), request.query, hub.clock()
    need_discussions(repo)
    closed = ("closed", "merged") if hub.switches.closed_includes_merged else ("closed",)
    statuses = {"open": ("open", "draft"), "closed": closed}.get(query.get("status"))
    found = [
        pr
        for pr in reversed(repo.prs)
        if pr.listed_at <= now
        and query.get("type") != "discussion"
        and query.get("author", "") in ("", pr.author)
        and (statuses is None or pr.status in statuses)
    ]
    size = hub.switches.discussion_page_size
    start = int(query.get("p", 0)) * size
    items = [_item(repo, pr) for pr in found[start : start + size]]
    return json_reply({"count": len(found), "start": start, "discussions": items})


def _item(repo, pr):
    return {
        "num": pr.num,
        "title": pr.title,
        "status": pr.status,
        "isPullRequest": True,
        "locked": pr.locked,
        "createdAt": date(pr.created_at),
        "author": {"name": pr.author},
        "repo": {"name": repo.name, "type": "model"},
    }


def members(hub, request):
    found = [account for account in hub.accounts.values() if request.repo in account.orgs]
    if not found:
        raise refuse(404, "This organization does not exist")
    return json_reply([{"user": account.name} for account in found])


def _author(hub, repo, name):
    if not hub.switches.author_roles:
        return {"name": name}
    accounts = (account for account in hub.accounts.values() if account.name == name)
    is_member = any(repo.owner in account.orgs for account in accounts)
    return {"name": name, "isOwner": name == repo.owner, "isOrgMember": is_member}


def _event(hub, repo, event):
    data = {
        "comment": {"edited": event.edited, "hidden": event.hidden, "latest": {"raw": event.text}},
        "commit": {"subject": event.text, "oid": event.oid},
        "status-change": {"status": event.text},
    }
    return {
        "id": f"{id(event):024x}",
        "type": event.type,
        "createdAt": date(event.at),
        "data": data[event.type],
    } | ({"author": _author(hub, repo, event.author)} if event.author else {})


def details(hub, request):
    repo = find_repo(hub, request)
    pr = find_pr(repo, request.num)
    conflicts = pr.conflicts(repo.head) if pr.is_live else []
    merged = {"mergeCommitId": pr.merge_commit} if pr.merge_commit else {}
    return json_reply(
        {
            **_item(repo, pr),
            "events": [_event(hub, repo, event) for event in pr.events],
            "diff": "".join(f"diff --git a/{path} b/{path}\n" for path in pr.changed),
            "changes": {"base": "refs/heads/main", **merged},
            "filesWithConflicts": True
            if conflicts and hub.switches.unlisted_conflicts
            else conflicts,
        }
    )


def _act_on(hub, request):
    repo = find_repo(hub, request)
    return repo, find_pr(repo, request.num), writing_account(request)


def comment(hub, request):
    repo, pr, account = _act_on(hub, request)
    if pr.locked:
        raise refuse(403, "This discussion is locked")
    text = json.loads(request.body)["comment"]
    event = hub.comment(repo.name, pr.num, text, author=account.name)
    return json_reply({"newMessage": _event(hub, repo, event)}, 201)


def edit_comment(hub, request):
    repo, pr, account = _act_on(hub, request)
    event = next((e for e in pr.events if _event(hub, repo, e)["id"] == request.file), None)
    if event is None or event.type != "comment":
        raise refuse(404, "No such comment")
    if event.hidden or not (event.author == account.name or belongs(account, repo)):
        raise refuse(403, "You may not edit this comment")
    event.text, event.edited = json.loads(request.body)["content"], True
    return json_reply({"updatedComment": _event(hub, repo, event)})


def status(hub, request):
    repo, pr, account = _act_on(hub, request)
    body = json.loads(request.body)
    if account.name != pr.author and not belongs(account, repo):
        raise refuse(403, "You may not change the status of this discussion")
    if pr.status in ("merged", body["status"]):
        raise refuse(400, f"This pull request is already {pr.status}")
    event = hub.set_status(
        repo.name, pr.num, body["status"], body.get("comment"), author=account.name
    )
    return json_reply({"newStatus": _event(hub, repo, event)})


def merge(hub, request):
    repo, pr, account = _act_on(hub, request)
    if not belongs(account, repo):
        raise refuse(403, "You may not merge this pull request")
    if not pr.is_live or pr.conflicts(repo.head):
        raise refuse(400, "This pull request cannot be merged")
    hub.merge(repo.name, pr.num, author=account.name)
    return json_reply({})

"""What every route shares: requests, replies, errors and access to a repo."""

import json
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from tests.loopback.model import Account

WRITES = frozenset(
    {"preupload", "lfs-batch", "lfs-put", "lfs-complete", "lfs-verify"}
    | {"commit", "comment", "edit-comment", "status", "merge"}
)


@dataclass(slots=True)
class Request:
    """One request, which is also its entry in the log."""

    kind: str
    method: str
    # The path and query as they were sent.
    target: str
    query: Any
    headers: Any
    repo: str | None = None
    revision: str | None = None
    file: str | None = None
    num: str | None = None
    body: bytes = b""
    account: Account | None = None
    status: int | None = None
    sent: int = 0

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ") or None

    @property
    def is_write(self):
        return self.kind in WRITES


@dataclass(slots=True)
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    """Ends a route early with this reply."""

    def __init__(self, reply):
        self.reply = reply


def json_reply(value, status=200, headers=None):
    headers = {"Content-Type": "application/json; charset=utf-8", **(headers or {})}
    return Reply(status, json.dumps(value).encode(), headers)


def error_reply(status, message, code=None, headers=None):
    named = {"X-Error-Code": code} if code else {}
    shown = message.encode("ascii", "replace").decode()
    headers = {"X-Error-Message": shown, **named, **(headers or {})}
    return json_reply({"error": message}, status, headers)


def refuse(status, message, code=None, headers=None):
    return Refusal(error_reply(status, message, code, headers))


def date(seconds):
    whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{whole}.{int(seconds % 1 * 1000):03d}Z"


def belongs(account, repo):
    if account is None:
        return False
    return repo.owner.lower() in map(str.lower, (account.name, *account.orgs))


def is_visible(account, repo):
    return not repo.private or belongs(account, repo)


def find_repo(hub, request):
    typed = request.repo
    repo = hub.repos.get(typed.lower()) or hub.former_names.get(typed.lower())
    if repo is None or not is_visible(request.account, repo):
        if request.account is None:
            raise refuse(401, "Invalid username or password.")
        raise refuse(404, "Repository not found", "RepoNotFound")
    renamed = typed.lower() != repo.name.lower()
    if renamed or (typed != repo.name and hub.switches.redirect_other_case):
        location = request.target.replace(f"/{typed}", f"/{repo.name}", 1)
        raise Refusal(Reply(hub.switches.redirect_status, headers={"Location": location}))
    if repo.disabled:
        raise refuse(403, "Access to this resource is disabled.")
    return repo


def find_commit(hub, request, repo):
    if hub.switches.mirror and (request.revision or "").startswith("refs/"):
        raise Refusal(Reply(403))
    if (commit := repo.at(request.revision)) is None:
        raise refuse(404, f"Invalid rev id: {quote(request.revision)}", "RevisionNotFound")
    return commit


def page_of(hub, request, items, size):
    """One page of items, and the header that leads to the next."""
    start = int(bytes.fromhex(request.query.get("cursor", "30")))
    if start + size >= len(items):
        return items[start:], {}
    query = [pair for pair in request.query.items() if pair[0] != "cursor"]
    query.append(("cursor", str(start + size).encode().hex()))
    url = f"{hub.switches.link_origin or hub.endpoint}{request.path}?{urlencode(query)}"
    return items[start : start + size], {"Link": f'<{url}>; rel="next"'}

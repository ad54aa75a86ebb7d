"""The route that lists commits."""

from tests.loopback.protocol import find_commit, find_repo, json_reply, page_of

PAGE_SIZE = 50


def commits(hub, request):
    """Newest first. A pull request's own commits come before those of main up to its base."""
    repo = find_repo(hub, request)
    head = find_commit(hub, request, repo)
    own = []
    for pr in repo.prs:
        if pr.head is head:
            own = [(event.oid, event.text) for event in pr.events if event.type == "commit"]
            head = pr.base
    shas = [commit.sha for commit in repo.commits]
    on_main = shas[: shas.index(head.sha) + 1] if head.sha in shas else [head.sha]
    history = [*((sha, "A commit") for sha in on_main), *own]
    items = [{"id": sha, "title": title} for sha, title in reversed(history)]
    page, headers = page_of(hub, request, items, PAGE_SIZE)
    return json_reply(page, headers=headers)

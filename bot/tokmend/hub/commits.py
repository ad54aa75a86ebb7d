"""List the commits of a branch or a pull request."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from urllib.parse import quote

from msgspec import Struct
from yarl import URL

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.discussions import read_thread
from tokmend.hub.threads import Thread
from tokmend.hub.transport import Transport

_MOST_PAGES = 20
# A caller spends a request on each.
_MOST_BETWEEN = 20


class Commit(Struct, frozen=True):
    id: str
    title: str = ""


async def list_commits(
    transport: Transport, repo: str, revision: str
) -> AsyncGenerator[Commit, None]:
    """Yield the commits that lead to `revision`, newest first, for at most 20 pages.

    A page is fetched only when it is reached. Mirrors refuse the request: NotCheckedError.
    """
    url: URL | None = transport.url(f"/api/models/{quote(repo)}/commits/{quote(revision, safe='')}")
    for _ in range(_MOST_PAGES):
        if url is None:
            return
        commits, url = await transport.get_json(url, list[Commit], lenient=True)
        for commit in commits:
            yield commit


async def commits_between(
    transport: Transport, repo: str, start: str, end: str, pulls: Sequence[int]
) -> list[tuple[str, int | None]]:
    """List the commits after `start` up to `end`, oldest first, each with the pull that it merges.

    Only `pulls` are looked for. If the history is long or cannot be had, the list is only an
    outline: those merges, and `end`.
    """
    merged = [
        pull for number in pulls if (pull := await _merged_as_written(transport, repo, number))
    ]
    merges = {pull.merge_commit: pull.number for pull in merged if pull.merge_commit}
    newest_first: list[str] = []
    with suppress(NotCheckedError):
        async with aclosing(list_commits(transport, repo, end)) as commits:
            async for commit in commits:
                if commit.id == start:
                    return [(sha, merges.get(sha)) for sha in reversed(newest_first)]
                if len(newest_first) == _MOST_BETWEEN:
                    break
                newest_first.append(commit.id)
    outline: dict[str, int | None] = dict(merges)
    if merged and (first := merged[0]).merge_commit and (tip := _last_commit(first)):
        # Its merge also holds whatever reached the branch before. Its own last commit does not.
        outline = {tip: first.number} | outline | {first.merge_commit: None}
    return list((outline | {end: outline.get(end)}).items())


async def _merged_as_written(transport: Transport, repo: str, number: int) -> Thread | None:
    """Read a pull request, if it is merged and nobody but its author has added to it."""
    try:
        pull = await read_thread(transport, repo, number)
    except NotCheckedError as error:
        if error.status is Status.ERROR:
            raise
        return None
    if not (pull and pull.merge_commit):
        return None
    authors = {event.author for event in pull.events if event.kind == "commit"}
    return pull if authors <= {pull.author} else None


def _last_commit(pull: Thread) -> str | None:
    return next((event.commit for event in reversed(pull.events) if event.commit), None)

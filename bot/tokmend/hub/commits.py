"""List the commits of a branch or a pull request."""

from collections.abc import AsyncIterator
from urllib.parse import quote

from msgspec import Struct
from yarl import URL

from tokmend.hub.transport import Transport

_MOST_PAGES = 20


class Commit(Struct, frozen=True):
    id: str
    title: str = ""


async def list_commits(transport: Transport, repo: str, revision: str) -> AsyncIterator[Commit]:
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

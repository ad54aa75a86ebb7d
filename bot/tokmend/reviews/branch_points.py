"""Find what a pull request started from, so that it is not blamed for what main did since."""

from msgspec import Struct

from tokmend.core.changes import commit_name
from tokmend.core.findings import Status
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.commits import list_commits
from tokmend.hub.manifest import Manifest
from tokmend.hub.reader import HubReader
from tokmend.hub.refusals import HubRefusalError
from tokmend.hub.threads import Thread

# How far back a pull request's history is read, beyond the commits that its thread shows.
_FURTHER_COMMITS = 30


class Version(Struct, frozen=True):
    """A repo at one commit, before any file is fetched."""

    info: RepoInfo
    manifest: Manifest


async def version_at(reader: HubReader, repo: str, revision: str) -> Version:
    info, manifest = await reader.describe(repo, revision)
    return Version(info, manifest or await reader.list_files(info))


async def branch_point(reader: HubReader, thread: Thread, head: Version) -> Version:
    """Return the latest commit that the pull request shares with its branch."""
    repo = head.info.name
    try:
        commit = await _shared_commit(reader, repo, thread)
    except HubRefusalError as refused:
        # A server may not list commits. The branch's head then serves, if it is provably as good.
        branch = await version_at(reader, repo, thread.base)
        if _differs_only_by(thread, branch, head):
            return branch
        reason = f"cannot learn where it branched from {thread.base}: {refused}"
        raise NotCheckedError(Status.ERROR, reason) from None
    try:
        return await version_at(reader, repo, commit)
    except NotCheckedError as error:
        raise NotCheckedError(Status.ERROR, f"cannot read {commit_name(commit)}: {error}") from None


async def _shared_commit(reader: HubReader, repo: str, thread: Thread) -> str:
    own = {event.commit for event in thread.events if event.kind == "commit"}
    earlier: list[str] = []
    async for commit in list_commits(reader.transport, repo, f"refs/pr/{thread.number}"):
        earlier.append(commit.id)
        if len(earlier) >= len(own) + _FURTHER_COMMITS:
            break
    async for commit in list_commits(reader.transport, repo, thread.base):
        if commit.id in earlier and (thread.is_live or commit.id not in own):
            return commit.id
    # The branch's history was rewritten, or has gone far ahead.
    parent = next((sha for sha in earlier if sha not in own), None)
    if parent and parent != earlier[0]:
        return parent
    raise NotCheckedError(Status.ERROR, f"it shares no commit with {thread.base}")


def _differs_only_by(thread: Thread, branch: Version, head: Version) -> bool:
    """Whether the pull request's diff accounts for every difference that a check could see."""
    was, now = branch.manifest.files, head.manifest.files
    differing = {path for path in {*was, *now} if was.get(path) != now.get(path)}
    return bool(was or now) and not thread.conflicted and differing <= set(thread.changed_paths)

"""Read repos from the Hub, at a pinned commit and with as few requests as possible."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from urllib.parse import quote

from yarl import URL

from tokmend.core.containers import is_model_file
from tokmend.core.findings import Status
from tokmend.core.folders import (
    MODEL_CONFIG,
    UNKNOWN_SIZE,
    FileRef,
    Folder,
    FolderPlan,
    is_excluded,
    is_unread_format,
)
from tokmend.core.limits import oversize_reason
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import HubTarget
from tokmend.core.tasks import gather_or_cancel
from tokmend.hub import listing
from tokmend.hub.downloads import BlobStore, Downloads
from tokmend.hub.manifest import Manifest, RemoteFile, path_in, tokenizer_folders, wanted_paths
from tokmend.hub.payloads import Model, TreeEntry
from tokmend.hub.quota import DEFAULT_RESERVE, Quota
from tokmend.hub.refusals import HubRefusalError
from tokmend.hub.transport import Transport
from tokmend.tokenizer.layout import is_tokenizer_file, model_files_among

DEFAULT_CONCURRENCY = 32
_TREE_PAGE = 1000
_MAX_TREE_PAGES = 500


class HubReader:
    """Takes the endpoint and the token from the environment. Close its `transport` after use.

    A repo that cannot be read raises NotCheckedError. Any other TokmendError, such as a
    rejected token, would befall every repo.
    """

    def __init__(
        self,
        cache: BlobStore,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        reserve: float = DEFAULT_RESERVE,
    ) -> None:
        self.quota = Quota(reserve)
        self._cache = cache
        self.transport = Transport(self.quota, concurrency)
        self.downloads = Downloads(self.transport, cache)
        self._trees_awaited = 0

    def pages(self, query: listing.Query, cursor: str | None = None) -> AsyncIterator[listing.Page]:
        return listing.pages(self.transport, query, cursor)

    async def repo_info(self, name: str, revision: str | None = None) -> RepoInfo:
        return (await self.describe(name, revision))[0]

    async def describe(
        self, name: str, revision: str | None, *, attempts: int | None = None
    ) -> tuple[RepoInfo, Manifest | None]:
        """Fetch a repo's metadata, and its files' list if the server gives it in that answer."""
        # Some mirrors answer only when a revision is named.
        path = f"/api/models/{quote(name)}/revision/{quote(revision or 'main', safe='')}"
        url = self.transport.url(path, [("blobs", "true")])
        model, _ = await self.transport.get_json(url, Model, lenient=True, attempts=attempts)
        return model.info(name), model.manifest()

    async def read_range(
        self, repo: str, revision: str, path: str, start: int, length: int
    ) -> bytes:
        """Never reads more than `length` bytes; the result is short at the end of the file."""
        if length <= 0:
            return b""
        url = self.transport.file_url(repo, revision, path)
        return await self.downloads.read_range(url, start, length)

    @asynccontextmanager
    async def checkout(
        self, info: RepoInfo, manifest: Manifest | None, target: HubTarget | None = None
    ) -> AsyncIterator[tuple[Snapshot, Manifest]]:
        """Fetch what the cache lacks, and keep the files from eviction inside the block."""
        target = target or HubTarget(info.name)
        _require_readable(info)
        manifest = manifest or await self.list_files(info)
        plans = _covered(manifest, target)
        model_files = [path for path in model_files_among(manifest.paths) if covers(target, path)]
        if info.gated and (plans or model_files):
            # The cache may hold the same files from another repo, which is no leave to read these.
            await self.downloads.identify(self._url(info, [*model_files, *wanted_paths(plans)][-1]))
        with ExitStack() as held:
            local = await self._fetch(info, manifest, plans, held)
            snapshot = Snapshot(
                folders=tuple(_folder(plan, local, info.name) for plan in plans),
                repo=info.name,
                revision=info.revision,
                only_file=target.path if target.path in (*local, *model_files) else None,
                model_files={path: _remote_ref(manifest.files.get(path)) for path in model_files},
                foreign=next(filter(is_unread_format, manifest.paths), None),
            )
            files = {path: RemoteFile(file.content_id, file.size) for path, file in local.items()}
            files |= {path: manifest.files[path] for path in model_files if path in manifest.files}
            yield snapshot, Manifest(manifest.paths, files)

    async def identify(self, repo: str, revision: str, path: str) -> FileRef:
        """Return the size and the id of a file that the manifest lacks, without its bytes."""
        file, _ = await self.downloads.identify(self.transport.file_url(repo, revision, path))
        return _remote_ref(file)

    async def require_access(self, info: RepoInfo) -> None:
        """Raise unless the repo's files may be read, even those that the cache holds."""
        _require_readable(info)
        if info.gated:
            probe = [*wanted_paths(tokenizer_folders(info.paths or ())), MODEL_CONFIG][0]
            await self.downloads.identify(self._url(info, probe))

    async def fetch_folder(
        self,
        info: RepoInfo,
        manifest: Manifest,
        plan: FolderPlan,
        earlier: Folder | None,
        held: ExitStack,
    ) -> Folder:
        """Fetch one folder, after `require_access`. An `earlier` result spares requests."""
        if earlier:
            known = {
                path_in(plan, n): RemoteFile(f.content_id, f.size) for n, f in earlier.files.items()
            }
            manifest = Manifest(manifest.paths, known)
        return _folder(plan, await self._fetch(info, manifest, [plan], held), info.name)

    async def list_files(self, info: RepoInfo) -> Manifest:
        # Most gated repos refuse their files, which would waste the tree.
        if info.paths and (info.gated or self._resolvers_are_sooner(info.paths)):
            return Manifest(info.paths, {})
        self._trees_awaited += 1
        try:
            if len(info.paths or ()) > _TREE_PAGE:
                _, manifest = await self.describe(info.name, info.revision)
                return manifest or await self._tree(info)
            return await self._tree(info)
        except HubRefusalError as refused:
            # Not every server has trees; the files' own answers then tell.
            if not info.paths or refused.http_status not in (403, 404, 405):
                raise
            return Manifest(info.paths, {})
        finally:
            self._trees_awaited -= 1

    def _resolvers_are_sooner(self, paths: tuple[str, ...]) -> bool:
        """Whether to learn the ids from a HEAD a file, since a tree would have to wait."""
        if self.quota.api.spare >= 1:
            return False
        needed = len(wanted_paths(tokenizer_folders(paths))) + 2 * (self._trees_awaited + 1)
        return self.quota.resolvers.spare >= needed

    async def _tree(self, info: RepoInfo) -> Manifest:
        path = f"/api/models/{quote(info.name)}/tree/{quote(info.revision or '', safe='')}"
        url: URL | None = self.transport.url(path, [("recursive", "true")])
        files: dict[str, RemoteFile] = {}
        for _ in range(_MAX_TREE_PAGES):
            assert url
            entries, url = await self.transport.get_json(url, list[TreeEntry], lenient=True)
            files.update((entry.path, entry.file()) for entry in entries if entry.type == "file")
            if url is None:
                return Manifest.of(files)
        raise NotCheckedError(Status.TOO_LARGE, f"the file list has over {_MAX_TREE_PAGES} pages")

    async def _fetch(
        self, info: RepoInfo, manifest: Manifest, plans: list[FolderPlan], held: ExitStack
    ) -> dict[str, FileRef]:
        paths = wanted_paths(plans)
        files, urls = dict(manifest.files), {}

        async def identify(path: str) -> None:
            with _fetching(path):
                files[path], urls[path] = await self.downloads.identify(self._url(info, path))

        async def download(path: str) -> None:
            url = urls.get(path) or self._url(info, path)
            with _fetching(path):
                local[path] = await self.downloads.fetch(files[path], url)
            held.callback(self._cache.hold([local[path].content_id]))

        await gather_or_cancel([identify(path) for path in paths if path not in files])
        for plan in plans:
            sizes = {path: files[path].size or 0 for path in wanted_paths([plan])}
            if reason := oversize_reason(sizes):
                raise NotCheckedError(Status.TOO_LARGE, reason)
        held.callback(self._cache.hold(files[path].content_id for path in paths))
        local = {path: ref for path in paths if (ref := self._cache.find(files[path].content_id))}
        await gather_or_cancel([download(path) for path in paths if path not in local])
        return local

    def _url(self, info: RepoInfo, path: str) -> URL:
        return self.transport.file_url(info.name, info.revision or "", path)


def _require_readable(info: RepoInfo) -> None:
    if info.disabled:
        raise NotCheckedError(Status.DENIED, "the repo is disabled")
    if not info.revision:
        raise NotCheckedError(Status.ERROR, "the Hub names no commit for this repo")


def _covered(manifest: Manifest, target: HubTarget) -> list[FolderPlan]:
    inside = f"{target.path}/"
    if target.path and not any(f"{path}/".startswith(inside) for path in manifest.paths):
        raise NotCheckedError(Status.NOT_FOUND, f"the repo has no {target.path}")
    return [plan for plan in tokenizer_folders(manifest.paths) if covers(target, plan.prefix)]


def covers(target: HubTarget, prefix: str) -> bool:
    """Whether the tokenizer in this folder or model file is among those that the target names."""
    if is_excluded(prefix, target.excluded):
        return False
    parent, _, name = target.path.rpartition("/")
    if is_tokenizer_file(name) or is_model_file(name):
        return prefix in (parent, target.path)
    return not target.path or f"{prefix}/".startswith(f"{target.path}/")


def _remote_ref(file: RemoteFile | None) -> FileRef:
    file = file or RemoteFile()
    return FileRef("", UNKNOWN_SIZE if file.size is None else file.size, file.content_id)


def _folder(plan: FolderPlan, local: dict[str, FileRef], repo: str) -> Folder:
    files = {name: local[path_in(plan, name)] for name in plan.wanted}
    return Folder(prefix=plan.prefix, files=files, others=plan.others, repo=repo)


@contextmanager
def _fetching(path: str) -> Iterator[None]:
    try:
        yield
    except NotCheckedError as error:
        if error.status is Status.DENIED:
            raise
        # The repo was there a moment ago, so a 404 is a failed fetch.
        gone = error.status is Status.NOT_FOUND
        reason = "the Hub lists it but does not serve it" if gone else error
        raise NotCheckedError(Status.ERROR, f"cannot fetch {path}: {reason}") from None

"""Routes that describe repos: the listing, info, tree and paths-info."""

from urllib.parse import parse_qs

from tests.loopback.protocol import (
    Reply,
    date,
    find_commit,
    find_repo,
    is_visible,
    json_reply,
    page_of,
    refuse,
)

_SORTS = {
    "lastModified": "last_modified",
    "createdAt": "created_at",
    "downloads": "downloads",
    "likes": "likes",
    "trendingScore": "likes",
}


def _base_models(repo, commit):
    models = [{"_id": "0" * 24, "id": repo.base_model}]
    return {"relation": repo.base_relation, "models": models} if repo.base_model else None


_FIELDS = {
    "author": lambda repo, commit: repo.owner,
    "sha": lambda repo, commit: commit.sha,
    "siblings": lambda repo, commit: [{"rfilename": path} for path in sorted(commit.tree)],
    "gated": lambda repo, commit: "auto" if repo.gated is True else repo.gated,
    "disabled": lambda repo, commit: repo.disabled,
    "private": lambda repo, commit: repo.private,
    "lastModified": lambda repo, commit: date(repo.last_modified),
    "createdAt": lambda repo, commit: date(repo.created_at),
    "tags": lambda repo, commit: repo.all_tags,
    "library_name": lambda repo, commit: repo.library_name,
    "downloads": lambda repo, commit: repo.downloads,
    "likes": lambda repo, commit: repo.likes,
    "trendingScore": lambda repo, commit: repo.likes,
    "cardData": lambda repo, commit: {"base_model": repo.base_model} if repo.base_model else {},
    "config": lambda repo, commit: {},
    "pipeline_tag": lambda repo, commit: None,
    "baseModels": _base_models,
}
_LISTED = ("likes", "private", "downloads", "tags", "library_name", "createdAt")
_DESCRIBED = (*_LISTED, "author", "sha", "lastModified", "gated", "disabled", "cardData")


def listing(hub, request):
    query = request.query
    if set(_expanded(request)) & set(hub.switches.refused_fields):
        raise refuse(400, "Invalid option in expand")
    key = (request.token, *(pair for pair in query.items() if pair[0] != "cursor"))
    # Later pages keep the order of the first, and spare sorting every repo again.
    if "cursor" not in query or key not in hub.listings:
        hub.listings[key] = _select(hub, request)
    size = min(int(query.get("limit", 1000)), hub.switches.page_size)
    repos, headers = page_of(hub, request, hub.listings[key], size)
    fields = _expanded(request) or _LISTED
    return json_reply([_describe(repo, repo.head, fields) for repo in repos], headers=headers)


def _select(hub, request):
    query = request.query
    author, search = query.get("author", "").lower(), query.get("search", "").lower()
    tags = set(query.getall("filter", ()))
    repos = [
        repo
        for name, repo in list(hub.repos.items())
        if (not author or name.startswith(author + "/"))
        and search in name
        and (not tags or tags.issubset(repo.all_tags))
        and is_visible(request.account, repo)
    ]
    if sort := query.get("sort"):
        if sort not in _SORTS:
            raise refuse(400, "Invalid sort parameter")
        repos.sort(key=lambda repo: getattr(repo, _SORTS[sort]), reverse=True)
    return repos


def _expanded(request):
    fields = request.query.getall("expand", []) + request.query.getall("expand[]", [])
    if not _FIELDS.keys() >= set(fields):
        raise refuse(400, "Invalid option in expand")
    return fields


def _describe(repo, commit, fields):
    item = {"_id": repo.hub_id, "id": repo.name}
    for name in fields:
        if (value := _FIELDS[name](repo, commit)) is not None:
            item[name] = value
    return item


def info(hub, request):
    repo = find_repo(hub, request)
    commit = find_commit(hub, request, repo)
    mirror = hub.switches.mirror
    if not mirror and (fields := _expanded(request)):
        return json_reply(_describe(repo, commit, fields))
    blobs = not mirror and request.query.get("blobs", "").lower() in ("true", "1")
    siblings = [
        {"rfilename": path, **(_blob_fields(hub, repo, blob, "blobId", "sha256") if blobs else {})}
        for path, blob in sorted(commit.tree.items())
        if not (mirror and path.startswith("."))
    ]
    return json_reply({**_describe(repo, commit, _DESCRIBED), "siblings": siblings})


def _blob_fields(hub, repo, blob, id_key, hash_key):
    fields = {"size": len(blob.content), id_key: blob.oid}
    if blob.lfs:
        digest = "*" * 64 if repo.gated and hub.switches.mask_gated_lfs else blob.sha256
        fields["lfs"] = {hash_key: digest, "size": fields["size"], "pointerSize": len(blob.pointer)}
    return fields


def _entries(hub, repo, commit):
    entries = {}
    for path, blob in sorted(commit.tree.items()):
        parent = path
        while parent := parent.rpartition("/")[0]:
            entries[parent] = {"type": "directory", "path": parent, "size": 0, "oid": commit.sha}
        entries[path] = {"type": "file", "path": path} | _blob_fields(hub, repo, blob, "oid", "oid")
        if blob.lfs and not hub.switches.mirror:
            entries[path]["xetHash"] = blob.xet_hash
    return entries


def tree(hub, request):
    repo = find_repo(hub, request)
    entries = _entries(hub, repo, find_commit(hub, request, repo))
    folder = (request.file or "").strip("/")
    if folder and folder not in entries:
        raise refuse(404, "Entry not found", "EntryNotFound")
    prefix = folder and folder + "/"
    recursive = request.query.get("recursive", "").lower() in ("true", "1")
    below = [
        entry
        for path, entry in entries.items()
        if path.startswith(prefix) and (recursive or "/" not in path[len(prefix) :])
    ]
    expanded = request.query.get("expand", "").lower() in ("true", "1")
    size = min(hub.switches.tree_page_size, 100 if expanded else 1000)
    page, headers = page_of(hub, request, below, size)
    return json_reply(page, headers=headers)


def paths_info(hub, request):
    if hub.switches.mirror:
        return Reply(405)
    repo = find_repo(hub, request)
    entries = _entries(hub, repo, find_commit(hub, request, repo))
    paths = parse_qs(request.body.decode()).get("paths", [])
    return json_reply([entries[path] for path in paths if path in entries])

"""Routes that serve files."""

import gzip
import re
from functools import lru_cache
from urllib.parse import quote

from tests.loopback.protocol import Refusal, Reply, belongs, find_commit, find_repo, refuse


def resolve(hub, request):
    repo, commit, blob = _find_file(hub, request)
    headers = {"X-Repo-Commit": commit.sha}
    etag = f'"{blob.content_id}"'
    if hub.switches.mirror:
        headers = {**headers, "ETag": etag} if request.method == "HEAD" else {}
        return _content(hub, request, blob, headers)
    if blob.lfs:
        headers["Location"] = f"{hub.cdn_endpoint}/cdn/{blob.sha256}?Signature=loopback"
        headers |= {"X-Linked-Size": str(len(blob.content)), "X-Xet-Hash": blob.xet_hash}
        return Reply(302, b"Found. Redirecting", {**headers, "X-Linked-Etag": etag})
    if hub.switches.direct_files or request.kind == "resolve-cache":
        return _content(hub, request, blob, {**headers, "ETag": etag}, text=True)
    cached = f"/api/resolve-cache/models/{repo.name}/{commit.sha}/{quote(request.file)}"
    headers |= {"Location": f"{cached}?etag={quote(etag)}", "X-Linked-Etag": etag}
    return Reply(307, b"Temporary Redirect. Redirecting", headers)


def cdn(hub, request):
    blob = hub.lfs_store.get(request.file)
    if blob is None or "Signature" not in request.query:
        return Reply(403)
    return _content(hub, request, blob, {"ETag": f'"{blob.xet_hash}"'})


def _find_file(hub, request):
    repo = find_repo(hub, request)
    account = request.account
    if repo.gated and not (belongs(account, repo) or (account and account.name in repo.granted)):
        raise refuse(403 if account else 401, f"Access to {repo.name} is restricted.", "GatedRepo")
    commit = find_commit(hub, request, repo)
    if (blob := commit.tree.get(request.file)) is not None:
        return repo, commit, blob
    if hub.switches.mirror:
        raise Refusal(Reply(404))
    raise refuse(404, "Entry not found", "EntryNotFound", {"X-Repo-Commit": commit.sha})


def _content(hub, request, blob, headers, *, text=False):
    content = blob.content
    headers["Accept-Ranges"] = "bytes"
    if "ETag" in headers and request.headers.get("If-None-Match") == headers["ETag"]:
        return Reply(304, headers=headers)
    asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
    if asked and not hub.switches.ignore_range:
        start, last = int(asked[1]), min(int(asked[2] or len(content)), len(content) - 1)
        if start > last:
            return Reply(416, headers={"Content-Range": f"bytes */{len(content)}"})
        headers["Content-Range"] = f"bytes {start}-{last}/{len(content)}"
        return Reply(206, content[start : last + 1], headers)
    if text and hub.switches.gzip and "gzip" in request.headers.get("Accept-Encoding", ""):
        headers |= {"Content-Encoding": "gzip", "ETag": "W/" + headers["ETag"]}
        return Reply(200, _gzipped(content), headers)
    return Reply(200, content, headers)


@lru_cache(maxsize=256)
def _gzipped(content):
    return gzip.compress(content, 1)

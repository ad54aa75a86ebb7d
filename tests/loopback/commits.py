"""Routes that upload files and commit them."""

import base64
import hashlib
import json

from tests.loopback.discussions import find_pr, need_discussions, writing_account
from tests.loopback.protocol import Reply, belongs, find_commit, find_repo, json_reply, refuse


def _branch(hub, request):
    """The repo and the commit that a write builds on, once the account may write there."""
    repo = find_repo(hub, request)
    account = writing_account(request)
    if request.revision != "main" and not request.revision.startswith("refs/pr/"):
        raise refuse(404, "Invalid rev id", "RevisionNotFound")
    if request.revision == "main" and not _creates_pr(request) and not belongs(account, repo):
        raise refuse(403, "Forbidden: pass `create_pr=1` as a query parameter")
    return repo, find_commit(hub, request, repo)


def _creates_pr(request):
    return request.query.get("create_pr") in ("1", "true")


def preupload(hub, request):
    _, commit = _branch(hub, request)
    answers = []
    for file in json.loads(request.body)["files"]:
        path = file["path"]
        mode = "lfs" if hub.needs_lfs(path, file["size"], commit.tree) else "regular"
        known = {"oid": commit.tree[path].content_id} if path in commit.tree else {}
        answers.append({"path": path, "uploadMode": mode, "shouldIgnore": False, **known})
    return json_reply({"files": answers})


def lfs_batch(hub, request):
    repo = find_repo(hub, request)
    writing_account(request)
    objects = json.loads(request.body)["objects"]
    for item in objects:
        if item["oid"] not in hub.lfs_store:
            verify = {"href": f"{hub.endpoint}/{repo.name}.git/info/lfs/objects/verify"}
            item["actions"] = {"upload": _upload_action(hub, **item), "verify": verify}
    return json_reply({"objects": objects})


def _upload_action(hub, oid, size):
    href = f"{hub.cdn_endpoint}/upload/{oid}"
    if not (chunk := hub.switches.multipart_chunk):
        return {"href": href}
    parts = {str(n): f"{href}?part={n}" for n in range(1, -(-size // chunk) + 1)}
    return {"href": href, "header": {"chunk_size": str(chunk), **parts}}


def lfs_put(hub, request):
    if "part" not in request.query:
        return _store(hub, request.file, request.body)
    etag = hashlib.sha256(request.body).hexdigest()
    hub.upload_parts[etag] = request.body
    return Reply(headers={"ETag": etag})


def lfs_complete(hub, request):
    parts = sorted(json.loads(request.body)["parts"], key=lambda part: part["partNumber"])
    return _store(hub, request.file, b"".join(hub.upload_parts[part["etag"]] for part in parts))


def _store(hub, oid, content):
    return Reply(200 if hub.blob(content, lfs=True).sha256 == oid else 400)


def lfs_verify(hub, request):
    writing_account(request)
    return Reply(200 if json.loads(request.body)["oid"] in hub.lfs_store else 404)


def commit(hub, request):
    repo, branch = _branch(hub, request)
    header, *operations = map(json.loads, request.body.splitlines())
    header, author = header["value"], request.account.name
    title, parent = header["summary"], header.get("parentCommit")
    files = _changed_files(hub, operations, branch.tree)
    url = None
    if _creates_pr(request):
        need_discussions(repo)
        description = header.get("description", "")
        if not 3 <= len(title) <= 200 or len(description) > 65_536:
            raise refuse(400, "The title or the description has an invalid length")
        if repo.at(parent) is None:
            raise refuse(404, "Invalid parent commit", "RevisionNotFound")
        pr = hub.open_pr(
            repo.name, files, author=author, title=title, description=description, parent=parent
        )
        oid, url = pr.head.sha, f"{hub.endpoint}/{repo.name}/discussions/{pr.num}"
    elif parent and not branch.sha.startswith(parent):
        raise refuse(412, "A commit has happened since. Please refresh and try again.")
    elif request.revision == "main":
        oid = hub.push(repo.name, files)
    else:
        num = find_pr(repo, request.revision.rpartition("/")[2]).num
        oid = hub.commit_to_pr(repo.name, num, files, author=author, subject=title).oid
    commit_url = f"{hub.endpoint}/{repo.name}/commit/{oid}"
    return json_reply({"commitOid": oid, "commitUrl": commit_url, "pullRequestUrl": url})


def _changed_files(hub, operations, tree):
    files = {}
    attributes = tree[".gitattributes"].content if ".gitattributes" in tree else b""
    for operation in operations:
        value = operation["value"]
        path = value["path"]
        if operation["key"] == "deletedFile":
            files[path] = None
        elif operation["key"] == "file":
            files[path] = base64.b64decode(value["content"])
            if len(files[path]) >= hub.switches.lfs_threshold:
                raise refuse(400, "Files of this size must be uploaded with LFS")
        elif value["oid"] not in hub.lfs_store:
            raise refuse(422, "An LFS pointer points to a file that does not exist")
        else:
            files[path] = hub.lfs_store[value["oid"]]
            if not hub.needs_lfs(path, 0, tree):
                attributes += f"{path} filter=lfs diff=lfs merge=lfs -text\n".encode()
                files[".gitattributes"] = attributes
    return files

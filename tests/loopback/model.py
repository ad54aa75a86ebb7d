"""What the loopback Hub holds, and what owners do to it. Nothing here speaks HTTP."""

import hashlib
import itertools
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

LFS_SUFFIXES = (".model", ".safetensors", ".bin", ".onnx", ".gguf")


@dataclass
class Switches:
    """Behaviour that differs between servers, or that nobody has confirmed on the real Hub."""

    mirror: bool = False
    latency: float = 0.0
    page_size: int = 1000
    tree_page_size: int = 1000
    discussion_page_size: int = 50
    # The origin that `Link` headers name; None stands for this server.
    link_origin: str | None = None
    # The values of `expand` that a listing refuses.
    refused_fields: tuple[str, ...] = ()
    direct_files: bool = False
    gzip: bool = False
    ignore_range: bool = False
    sha256_ids: bool = False
    mask_gated_lfs: bool = False
    redirect_status: int = 307
    redirect_other_case: bool = True
    # Requests a window by bucket ("api", "resolvers", "commits"); other buckets have no limit.
    quotas: dict[str, int] = field(default_factory=dict)
    window: float = 300.0
    charge_both_hops: bool = True
    lfs_threshold: int = 10_000_000
    multipart_chunk: int | None = None
    new_pr_status: str = "open"
    description_is_comment: bool = True
    closed_includes_merged: bool = True
    unlisted_conflicts: bool = False
    # Whether an event says if its author is the owner or a member.
    author_roles: bool = True
    # Seconds of the Hub's clock for which a new PR is missing from the listing.
    listing_lag: float = 0.0


class Blob:
    def __init__(self, content, lfs, algorithm):
        self.content, self.lfs, self.algorithm = content, lfs, algorithm

    @cached_property
    def sha256(self):
        return hashlib.sha256(self.content).hexdigest()

    @cached_property
    def pointer(self):
        version = "version https://git-lfs.github.com/spec/v1"
        return f"{version}\noid sha256:{self.sha256}\nsize {len(self.content)}\n".encode()

    @cached_property
    def oid(self):
        stored = self.pointer if self.lfs else self.content
        return hashlib.new(self.algorithm, b"blob %d\0%s" % (len(stored), stored)).hexdigest()

    @property
    def content_id(self):
        return self.sha256 if self.lfs else self.oid

    @property
    def xet_hash(self):
        return self.sha256[::-1]


class _Zeros:
    """Stands for the bytes of a large file: a head, and then zeros."""

    def __init__(self, head, size):
        self.head, self.size = head, size

    def __len__(self):
        return self.size

    def __getitem__(self, span):
        return self.head[span].ljust(span.stop - span.start, b"\0")


@dataclass(slots=True)
class Commit:
    sha: str
    tree: dict[str, Blob]


@dataclass
class Account:
    name: str
    orgs: tuple[str, ...] = ()
    role: str = "write"
    fine_grained: dict | None = None
    org_role: str = "write"


@dataclass(slots=True)
class Event:
    type: str
    author: str
    at: float
    # A comment's text, a commit's subject or the new status.
    text: str
    oid: str = ""
    edited: bool = False
    hidden: bool = False


@dataclass
class PullRequest:
    num: int
    title: str
    author: str
    status: str
    created_at: float
    listed_at: float
    base: Commit
    head: Commit
    events: list[Event] = field(default_factory=list)
    merge_commit: str | None = None
    locked: bool = False

    @property
    def is_live(self):
        return self.status in ("open", "draft")

    @property
    def comments(self):
        return [event.text for event in self.events if event.type == "comment"]

    @property
    def description(self):
        return self.comments[0]

    @property
    def changed(self):
        paths = self.base.tree.keys() | self.head.tree.keys()
        return sorted(p for p in paths if self.base.tree.get(p) is not self.head.tree.get(p))

    def conflicts(self, main):
        """Paths that both sides changed, and not in the same way."""
        return [
            path
            for path in self.changed
            if main.tree.get(path) not in (self.base.tree.get(path), self.head.tree.get(path))
        ]


@dataclass(slots=True)
class Repo:
    name: str
    hub_id: str
    commits: list[Commit]
    created_at: float
    last_modified: float
    private: bool = False
    gated: bool | str = False
    granted: tuple[str, ...] = ()
    disabled: bool = False
    discussions_off: bool = False
    downloads: int = 0
    likes: int = 0
    tags: tuple[str, ...] = ()
    base_model: str | None = None
    base_relation: str = "finetune"
    library_name: str | None = None
    # Branches and tags other than main: name to commit id.
    refs: dict[str, str] | None = None
    prs: list[PullRequest] = field(default_factory=list)

    @property
    def head(self):
        return self.commits[-1]

    @property
    def sha(self):
        return self.head.sha

    @property
    def owner(self):
        return self.name.partition("/")[0]

    @property
    def all_tags(self):
        if not self.base_model:
            return self.tags
        base = self.base_model
        return (*self.tags, f"base_model:{base}", f"base_model:{self.base_relation}:{base}")

    def at(self, revision):
        if revision in (None, "main", "refs/heads/main"):
            return self.head
        heads = {f"refs/pr/{pr.num}": pr.head for pr in self.prs}
        if revision in heads:
            return heads[revision]
        sha = (self.refs or {}).get(revision, revision)
        known = (*self.commits, *heads.values())
        return next((c for c in known if len(sha) >= 7 and c.sha.startswith(sha)), None)


class HubState:
    def __init__(self, *, clock=time.time, **switches):
        self.clock = clock
        self.switches = Switches(**switches)
        self.accounts = {}
        self.repos = {}
        self.former_names = {}
        self.lfs_store = {}
        self.upload_parts = {}
        # Sorted listings, kept until something changes.
        self.listings = {}
        self._blobs = {}
        self._serial = itertools.count(1)

    def add_account(self, name, *, orgs=(), role="write", fine_grained=None, org_role="write"):
        """Returns the account's token."""
        token = f"hf_loopback{next(self._serial):024d}"
        self.accounts[token] = Account(name, tuple(orgs), role, fine_grained, org_role)
        return token

    def add_repo(self, name, files=None, *, lfs=(), **attributes):
        now = self.clock()
        commit = self.commit_on({}, files or {}, lfs)
        attributes = {"created_at": now, "last_modified": now, **attributes}
        repo = Repo(name, f"{next(self._serial):024x}", [commit], **attributes)
        self.repos[name.lower()] = repo
        self.former_names.pop(name.lower(), None)
        self.listings.clear()
        return repo

    def repo(self, name):
        return self.repos.get(name.lower()) or self.former_names[name.lower()]

    def files(self, name, revision=None):
        return {path: blob.content for path, blob in self.repo(name).at(revision).tree.items()}

    def prs(self, name=None):
        repos = [self.repo(name)] if name else list(self.repos.values())
        return [pr for repo in repos for pr in repo.prs]

    def push(self, name, files, *, lfs=()):
        """Commit to main; a content of None deletes the file. Returns the commit id."""
        repo = self.repo(name)
        return self.advance(repo, self.commit_on(repo.head.tree, files, lfs))

    def rename(self, old, new):
        repo = self.repos.pop(old.lower())
        repo.name = new
        self.former_names[old.lower()] = self.repos[new.lower()] = repo
        self.former_names.pop(new.lower(), None)
        self.listings.clear()

    def delete(self, name):
        repo = self.repos.pop(name.lower())
        self.former_names = {k: v for k, v in self.former_names.items() if v is not repo}
        self.listings.clear()

    def open_pr(self, name, files, *, author, title="A change", description="", parent=None):
        repo, now = self.repo(name), self.clock()
        base = repo.at(parent)
        head = self.commit_on(base.tree, files)
        status, listed_at = self.switches.new_pr_status, now + self.switches.listing_lag
        pr = PullRequest(len(repo.prs) + 1, title, author, status, now, listed_at, base, head)
        pr.events += [
            Event("comment", author, now, description),
            Event("commit", author, now, title, head.sha),
        ]
        if not self.switches.description_is_comment:
            del pr.events[0]
        repo.prs.append(pr)
        return pr

    def commit_to_pr(self, name, num, files, *, author=None, subject="Adjust"):
        pr = self.repo(name).prs[num - 1]
        pr.head = self.commit_on(pr.head.tree, files)
        return self._event(name, num, "commit", author, subject, pr.head.sha)

    def comment(self, name, num, text, *, author=None):
        return self._event(name, num, "comment", author, text)

    def close(self, name, num, comment=None, *, author=None):
        return self.set_status(name, num, "closed", comment, author=author)

    def set_status(self, name, num, status, comment=None, *, author=None):
        if comment:
            self.comment(name, num, comment, author=author)
        self.repo(name).prs[num - 1].status = status
        return self._event(name, num, "status-change", author, status)

    def merge(self, name, num, *, author=None):
        repo = self.repo(name)
        pr = repo.prs[num - 1]
        if not pr.is_live or pr.conflicts(repo.head):
            raise ValueError(f"{name}#{num} cannot be merged")
        changes = {path: pr.head.tree.get(path) for path in pr.changed}
        pr.merge_commit = self.advance(repo, self.commit_on(repo.head.tree, changes))
        return self.set_status(name, num, "merged", author=author)

    def advance(self, repo, commit):
        repo.commits.append(commit)
        repo.last_modified = self.clock()
        self.listings.clear()
        return commit.sha

    def commit_on(self, tree, files, lfs=()):
        if isinstance(files, Path):
            found = (path for path in sorted(files.rglob("*")) if path.is_file())
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in found}
        tree = dict(tree)
        for path, content in files.items():
            if content is None:
                tree.pop(path, None)
            elif isinstance(content, Blob):
                tree[path] = content
            else:
                content = content.encode() if isinstance(content, str) else content
                large = path in lfs or self.needs_lfs(path, len(content), tree)
                tree[path] = self.blob(content, lfs=large)
        sha = hashlib.new(self._algorithm, b"commit %d" % next(self._serial)).hexdigest()
        return Commit(sha, tree)

    def needs_lfs(self, path, size, tree):
        tracked = path.endswith(LFS_SUFFIXES) or (path in tree and tree[path].lfs)
        return tracked or size >= self.switches.lfs_threshold

    def blob(self, content, *, lfs):
        key = (content, lfs, self._algorithm)
        if (blob := self._blobs.get(key)) is None:
            blob = self._blobs[key] = Blob(*key)
            if lfs:
                self.lfs_store[blob.sha256] = blob
        return blob

    def large_file(self, head, size):
        """An LFS file that takes no more memory than its head, and can be read only by ranges."""
        blob = Blob(_Zeros(head, size), True, self._algorithm)
        blob.sha256 = hashlib.sha256(b"%d %s" % (size, head)).hexdigest()
        self.lfs_store[blob.sha256] = blob
        return blob

    @property
    def _algorithm(self):
        return "sha256" if self.switches.sha256_ids else "sha1"

    def _event(self, name, num, kind, author, text, oid=""):
        repo = self.repo(name)
        event = Event(kind, author or repo.owner, self.clock(), text, oid)
        repo.prs[num - 1].events.append(event)
        return event

"""One tokenizer's files, read lazily, with a record of what each reader looked at.

A rule's result depends on nothing but what it read through its Bundle. The record lets the result
be reused for another repo that gives the same answers, such as a fine-tune with its own config.
"""

import hashlib
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

import msgspec
from msgspec.structs import replace

from tokmend.core import folders
from tokmend.core.embeddings import Embeddings
from tokmend.core.findings import Status
from tokmend.core.folders import Base, Folder, blob_id
from tokmend.core.neighbours import is_borrowed
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError
from tokmend.jsonedit.parsing import ParsedJson, parse_json
from tokmend.jsonedit.pointers import follow
from tokmend.tokenizer import parse_cache

T = TypeVar("T")
P = ParamSpec("P")

# The kind of question, the file it is about, and for a value its path.
Read = tuple[str, str, tuple[str | int, ...]]

# These differ between repos that are otherwise alike, so they are recorded key by key.
_CONFIGS = frozenset(
    {
        folders.ADAPTER_CONFIG,
        folders.MODEL_CONFIG,
        folders.GENERATION_CONFIG,
        folders.SENTENCE_CONFIG,
        *folders.PROCESSOR_CONFIGS,
        folders.TOKENIZER_CONFIG,
    }
)
BASE_READ: Read = ("base", "", ())
_ABOUT_A_FILE = frozenset({"has", "content", "health", "keys", "value"})
_ABSENT = ("absent",)

_alive: "WeakSet[Bundle]" = WeakSet()


class UnreadableError(Exception):
    """Something that a rule needs is broken. The rule is recorded as skipped, not as passed."""


class Bundle:
    def __init__(
        self,
        folder: Folder,
        options: LintOptions | None = None,
        changed: Mapping[str, bytes] | None = None,
    ) -> None:
        _alive.add(self)
        self.folder = folder
        self.options = options or LintOptions()
        # Files as edited so far; they stand in for those on disk.
        self.changed = dict(changed or {})
        self._names = sorted({*folder.files, *self.changed})
        self._base: Bundle | None = None
        self._earlier: Bundle | None = None
        # For messages about the files of another bundle's base.
        self.whose = ""
        self._contents = dict(self.changed)
        self._ids = {
            name: ref.content_id
            for name, ref in folder.files.items()
            if ref.content_id and name not in self.changed
        }
        self._facts: dict[str, dict[Hashable, Any]] = {}
        self._derived: dict[Hashable, tuple[Any, Exception | None, set[Read]]] = {}
        self._answers: dict[Read, str] = {}
        self._reads: set[Read] = set()
        self.tokenizer = self.json(folders.TOKENIZER)
        self.tokenizer_config = self.json(folders.TOKENIZER_CONFIG)
        self.special_tokens_map = self.json(folders.SPECIAL_TOKENS_MAP)
        self.added_tokens = self.json(folders.ADDED_TOKENS)
        self.config = self.json(folders.MODEL_CONFIG)
        self.generation_config = self.json(folders.GENERATION_CONFIG)
        self.sentence_config = self.json(folders.SENTENCE_CONFIG)

    def with_files(self, contents: Mapping[str, bytes]) -> "Bundle":
        edited = Bundle(self.folder, self.options, {**self.changed, **contents})
        edited._base, edited._earlier = self._base, self._earlier
        for name in self._ids.keys() - contents.keys():
            edited._ids[name] = self._ids[name]
        for name in self._facts.keys() - contents.keys():
            edited._facts[name] = self._facts[name]
        return edited

    def without(self, name: str) -> "Bundle":
        """Return the bundle without one file. That counts as reading all the others."""
        self._reads.update(("content", other, ()) for other in self.names())
        files = {other: ref for other, ref in self.folder.files.items() if other != name}
        changed = {other: content for other, content in self.changed.items() if other != name}
        return Bundle(replace(self.folder, files=files), self.options, changed)

    def names(self) -> list[str]:
        """The folder's own files."""
        self._reads.add(("names", "", ()))
        return [name for name in self._names if not is_borrowed(name)]

    def borrowed(self, name: str) -> "JsonFile | None":
        """The file of this name in the folder of the model that this one belongs to."""
        self._reads.add(("borrowed", "", ()))
        found = (path for path in self._names if is_borrowed(path) and path.endswith(f"/{name}"))
        return next(map(self.json, found), None)

    def owns(self, name: str) -> bool:
        """Whether a file is this tokenizer's to report on and edit: its own, or its encoder's."""
        return not is_borrowed(name) or (name.count("/") > 1 and bool(self._ask(("inner", "", ()))))

    @property
    def origin(self) -> Base | None:
        """What is known of the base. The read covers all of it, since descendants share it."""
        self._reads.add(BASE_READ)
        return self.folder.base

    @property
    def base(self) -> "Bundle | None":
        """The base's files, if there is a base and it could be read."""
        if (origin := self.origin) and origin.folder and not self._base:
            self._base = Bundle(origin.folder, self.options)
            self._base.whose = "the base's "
        return self._base

    @property
    def is_converted(self) -> bool:
        """Whether the model is a quant or an export of its base, and was trained no further."""
        return bool(self._ask(("converted", "", ())))

    @property
    def earlier(self) -> "Bundle | None":
        """The tokenizer before a change, if a change is being judged."""
        self._reads.add(("earlier", "", ()))
        if self.folder.earlier and not self._earlier:
            self._earlier = Bundle(self.folder.earlier.folder, self.options)
        return self._earlier

    def has(self, name: str) -> bool:
        self._reads.add(("has", name, ()))
        return name in self._names

    def has_other(self, pattern: str) -> bool:
        """Whether a file that is never read, such as `bpe.codes`, lies in the folder."""
        return bool(self._ask(("other", pattern, ())))

    def is_repo(self, pattern: str) -> bool:
        """Whether it is in a Hub repo whose name, in lower case, fits a pattern."""
        return bool(self._ask(("repo", pattern, ())))

    @property
    def unread_format(self) -> str:
        """The name of a file that holds a tokenizer in a format that is never read, if any."""
        return self._ask(("unread", "", ()))

    @property
    def container(self) -> str:
        """The kind of model file that the tokenizer was taken out of; empty for a folder."""
        return self._ask(("container", "", ()))

    @property
    def is_lone_file(self) -> bool:
        """One file is being checked, so nothing can be said about what is missing beside it."""
        return bool(self._ask(("lone", "", ())))

    @property
    def is_lone_template(self) -> bool:
        """A chat template is being checked without any tokenizer."""
        return self.is_lone_file and any(map(folders.is_template, self.names()))

    @property
    def embeddings(self) -> Embeddings | None:
        self._reads.add(("embeddings", "", ()))
        return self.folder.embeddings

    def json(self, name: str) -> "JsonFile":
        return JsonFile(self, name)

    def content_id(self, name: str) -> str:
        self._reads.add(("content", name, ()))
        return self._id(name)

    def content(self, name: str) -> bytes:
        self._reads.add(("content", name, ()))
        return self._bytes(name)

    def text(self, name: str) -> str:
        try:
            return self.content(name).decode()
        except UnicodeDecodeError:
            raise UnreadableError(f"{name} is not UTF-8") from None

    def fact(self, name: str, key: Hashable, work_out: Callable[[], T]) -> T:
        """A value that depends on one file alone. Other repos share it: never change it."""
        self._reads.add(("content", name, ()))
        return self._fact(name, key, work_out)

    @contextmanager
    def recording(self) -> Iterator[set[Read]]:
        outer, self._reads = self._reads, set()
        try:
            yield self._reads
        finally:
            outer |= self._reads
            self._reads = outer

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For reads that a `view` already stands for."""
        outer, self._reads = self._reads, set()
        try:
            yield
        finally:
            self._reads = outer

    def answer(self, read: Read) -> str:
        """A short text that differs whenever what this read sees differs."""
        if read not in self._answers:
            # As `unrecorded` does. A fine-tune's check is little else than this, so it is inlined.
            outer, self._reads = self._reads, set()
            try:
                self._answers[read] = self._work_out_answer(*read)
            finally:
                self._reads = outer
        return self._answers[read]

    def agrees(self, answers: Mapping[Read, str]) -> bool:
        """Whether reads give these answers. If so, they count as made."""
        given = self._answers
        for read, known in answers.items():
            if given.get(read) != known and self.answer(read) != known:
                return False
        self._reads.update(answers)
        return True

    def _ask(self, read: Read) -> str:
        self._reads.add(read)
        return self.answer(read)

    def _about_folder(self, kind: str, name: str) -> str:
        match kind:
            case "names":
                return _digest(repr(self._names))
            case "borrowed":
                return _digest(repr(list(filter(is_borrowed, self._names))))
            case "inner":
                return "1" if self.folder.prefix else ""
            case "base" | "earlier":
                return self._base_digest() if kind == "base" else self._earlier_digest()
            case "converted":
                origin = self.folder.base
                return "1" if origin and origin.relation in ("quantized", "copy") else ""
            case "other":
                return "1" if any(fnmatchcase(other, name) for other in self.folder.others) else ""
            case "repo":
                return "1" if fnmatchcase(self.folder.repo.lower(), name) else ""
            case "unread":
                return next(filter(folders.is_unread_format, self.folder.others), "")
            case "container":
                return self.folder.container
            case "lone":
                return "1" if self.folder.alias else ""
            case "embeddings":
                return _digest(repr(msgspec.to_builtins(self.folder.embeddings)))
        raise ValueError(kind)

    def _work_out_answer(self, kind: str, name: str, path: tuple[str | int, ...]) -> str:
        if kind == "view":
            return str(resolve_name(name).__wrapped__(self, *path))
        if kind not in _ABOUT_A_FILE:
            return self._about_folder(kind, name)
        if name not in self._names:
            return ""
        if kind == "has":
            return "1"
        if kind == "content":
            return self._id(name)
        parsed = self._parsed(name)
        if kind == "health":
            sound = isinstance(parsed.data, dict) and not (parsed.flaw or parsed.repeated)
            return "sound" if sound else self._id(name)
        if kind == "keys":
            return _digest(repr(_keys(parsed.data, path)))
        return self._fact(name, path, lambda: _digest(repr(follow(parsed.data, path, _ABSENT))))

    def _base_digest(self) -> str:
        origin, base = self.folder.base, self.base
        ids = [(name, base._id(name)) for name in base._names] if base else ()
        return _digest(
            repr(
                (
                    origin and replace(origin, folder=None, root=None, revision=None),
                    ids,
                    base and base.folder.others,
                )
            )
        )

    def _earlier_digest(self) -> str:
        if not (self.folder.earlier and (earlier := self.earlier)):
            return ""
        ids = [(name, earlier._id(name)) for name in earlier._names]
        described = self.folder.earlier.name, ids, earlier.folder.others, earlier._base_digest()
        return _digest(repr(described))

    def _id(self, name: str) -> str:
        if name not in self._ids:
            self._ids[name] = blob_id(self._bytes(name))
        return self._ids[name]

    def _bytes(self, name: str) -> bytes:
        if name not in self._contents:
            try:
                self._contents[name] = Path(self.folder.files[name].path).read_bytes()
            except OSError as error:
                reason = f"cannot read {self.folder.path_of(name)}: {error.strerror}"
                raise NotCheckedError(Status.ERROR, reason) from None
        return self._contents[name]

    def _fact(self, name: str, key: Hashable, work_out: Callable[[], T]) -> T:
        if name not in self._facts:
            size = len(self.changed[name]) if name in self.changed else self.folder.files[name].size
            self._facts[name] = parse_cache.facts_of(self._id(name), size)
        facts = self._facts[name]
        if (name, key) not in facts:
            facts[name, key] = work_out()
        return facts[name, key]  # type: ignore[no-any-return]

    def _parsed(self, name: str) -> ParsedJson:
        return self._fact(name, parse_json, lambda: parse_json(self._bytes(name)))


class JsonFile:
    """A JSON object in a file that may be absent or broken. Never change what it returns."""

    def __init__(self, bundle: Bundle, name: str) -> None:
        self.bundle = bundle
        self.name = name
        self._by_key = name.rpartition("/")[2] in _CONFIGS

    @property
    def exists(self) -> bool:
        return self.bundle.has(self.name)

    @property
    def flawless(self) -> bool:
        """Whether it exists and has nothing at all for `invalid-json` to look into."""
        if self._by_key:
            return self.bundle._ask(("health", self.name, ())) == "sound"
        return self.exists and self.readable and not (self.parsed.flaw or self.parsed.repeated)

    @property
    def readable(self) -> bool:
        """Whether it exists and its usual reader gets an object out of it."""
        return self.exists and self._object() is not None

    @property
    def parsed(self) -> ParsedJson:
        self.bundle.content_id(self.name)
        return self.bundle._parsed(self.name)

    @property
    def data(self) -> dict[str, Any]:
        """The whole object; empty if the file is absent. `get` lets more results be reused."""
        self.bundle._reads.add(("content", self.name, ()))
        return self._required()

    def get(self, *path: str | int, default: Any = None) -> Any:
        """The value at a path, or `default` if it or the file is absent."""
        self.bundle._reads.add(
            ("value", self.name, path) if self._by_key else ("content", self.name, ())
        )
        return follow(self._required(), path, default)

    def has(self, *path: str | int) -> bool:
        return self.get(*path, default=_ABSENT) is not _ABSENT

    def keys(self, *path: str | int, matching: str = ".*") -> list[str]:
        """Those of the object at a path. A narrow pattern lets more results be reused."""
        asked = (*path, matching)
        read = ("keys", self.name, asked) if self._by_key else ("content", self.name, ())
        self.bundle._reads.add(read)
        return _keys(self._required(), asked)

    def _required(self) -> dict[str, Any]:
        if not self.exists:
            return {}
        if (data := self._object()) is None:
            raise UnreadableError(f"{self.bundle.whose}{self.name} is not a valid JSON object")
        return data

    def _object(self) -> dict[str, Any] | None:
        self.bundle._reads.add(("health" if self._by_key else "content", self.name, ()))
        parsed = self.bundle._parsed(self.name)
        # tokenizer.json is read by Rust; the other files by Python, which accepts more.
        if parsed.flaw and self.name == folders.TOKENIZER:
            return None
        return parsed.data if isinstance(parsed.data, dict) else None


def release_bundles() -> None:
    """End every bundle. Each is a cycle, and would hold its files until the next collection."""
    for bundle in list(_alive):
        vars(bundle).clear()
    _alive.clear()


def derived(function: Callable[Concatenate[Bundle, P], T]) -> Callable[Concatenate[Bundle, P], T]:
    """Work a value out once for each bundle; every caller is charged with its reads."""

    @wraps(function)
    def cached(bundle: Bundle, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (function, args, tuple(kwargs.items()))
        if key not in bundle._derived:
            with bundle.recording() as reads:
                try:
                    bundle._derived[key] = (function(bundle, *args, **kwargs), None, reads)
                except UnreadableError as error:
                    bundle._derived[key] = (None, error, reads)
        value, failure, reads = bundle._derived[key]
        bundle._reads |= reads
        if failure:
            raise failure
        return value  # type: ignore[no-any-return]

    return cached


def view(function: Callable[[Bundle, str], str]) -> Callable[[Bundle, str], str]:
    """Charge callers with the function's answer alone, and not with what it reads.

    Their results are then reused for all files that give this answer, however else they differ.
    """
    name = f"{function.__module__}:{function.__name__}"
    return wraps(function)(lambda bundle, argument: bundle._ask(("view", name, (argument,))))


def _keys(data: Any, asked: tuple[str | int, ...]) -> list[str]:
    """`asked` is a path, and then the pattern of the keys."""
    found, pattern = follow(data, asked[:-1], None), re.compile(str(asked[-1]), re.S)
    return list(filter(pattern.fullmatch, found)) if isinstance(found, dict) else []


def _digest(text: str) -> str:
    if len(text) <= 24 and text.isascii():
        return text
    return hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=12).hexdigest()

"""Targets as people type them: paths, repo ids, Hub URLs and hf:// paths."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from tokmend.core.arguments import StrPath
from tokmend.core.errors import TokmendError

_NAME = re.compile(r"\w([\w.-]{0,94}\w)?", re.ASCII)
_HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
_FILE_VIEWS = ("tree", "blob", "resolve", "raw", "commit", "commits", "blame")


class HubTarget(Struct, frozen=True):
    """`name` is `owner/name`, or one word: an owner, or an old id such as `gpt2`."""

    name: str
    revision: str | None = None
    # A folder or file within the repo, from a URL or an hf:// path.
    path: str = ""
    # Patterns of folders to pass over.
    excluded: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """Its name in the database. A revision has its own, so main's findings are left alone."""
        return f"{self.name}@{self.revision}" if self.revision else self.name


def parse_target(typed: StrPath) -> Path | HubTarget:
    """Tell a local path from a Hub target.

    What is on disk wins; what can be neither stays a path, which is then not found.
    """
    if not isinstance(typed, str):
        return Path(typed)
    for text in (typed, typed.strip()):
        if text and os.path.lexists(path := os.path.expanduser(text)):  # noqa: PTH111
            return Path(path)
    text = typed.strip()
    if not text:
        raise TokmendError("the target is empty; give a folder, a file or owner/name")
    if _is_url(text):
        return parse_hub_target(text)
    if not text.startswith(("/", ".", "~")) and not text.endswith((".json", ".jinja")):
        try:
            return parse_hub_target(text)
        except TokmendError:
            pass
    return Path(text)


def parse_hub_target(typed: str) -> HubTarget:
    text = typed.strip()
    if text.lower().startswith("hf://"):
        target = _from_hf_path(text[5:])
    elif _is_url(text):
        target = _from_url(text)
    else:
        name, _, revision = text.partition("@")
        target = HubTarget(name.rstrip("/"), unquote(revision) or None)
    parts = target.name.split("/")
    if parts[0] in ("datasets", "spaces"):
        raise TokmendError(f"'{typed}' is not a model repo; tokmend reads model repos only")
    if len(parts) > 2 or not all(map(_NAME.fullmatch, parts)):
        raise TokmendError(f"'{typed}' is not an owner or a repo; write owner or owner/name")
    return target


def _is_url(text: str) -> bool:
    lowered = text.lower()
    return "://" in lowered or lowered.partition("/")[0] in _HUB_HOSTS


def _from_hf_path(text: str) -> HubTarget:
    text = text.removeprefix("models/").strip("/")
    if "@" in text:
        name, _, rest = text.partition("@")
        special = re.match(r"refs/(pr|convert)/[^/]+", rest)
        revision = special[0] if special else rest.partition("/")[0]
        return HubTarget(name, unquote(revision) or None, rest[len(revision) :].strip("/"))
    parts = text.split("/")
    return HubTarget("/".join(parts[:2]), None, "/".join(parts[2:]))


def _from_url(text: str) -> HubTarget:
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        endpoint = urlsplit(os.environ.get("HF_ENDPOINT", ""))
    except ValueError as error:
        raise TokmendError(f"'{text}' is not a valid URL: {error}") from None
    path = url.path
    if url.netloc and url.netloc.lower() == endpoint.netloc.lower():
        path = path.removeprefix(endpoint.path.rstrip("/"))
    elif url.hostname not in _HUB_HOSTS:
        raise TokmendError(f"{url.hostname} is not the Hub; set HF_ENDPOINT to use another server")
    parts = [unquote(part) for part in path.split("/") if part]
    # An old id has one word: gpt2/tree/main.
    views = (*_FILE_VIEWS, "discussions")
    words = 1 if len(parts) > 2 and parts[1] in views and parts[2] not in views else 2
    name, _, revision = "/".join(parts[:words]).removesuffix(".git").partition("@")
    match parts[words:]:
        case [view, "refs", kind, number, *rest] if view in _FILE_VIEWS:
            return HubTarget(name, f"refs/{kind}/{number}", "/".join(rest))
        case [view, revision, *rest] if view in _FILE_VIEWS:
            return HubTarget(name, revision, "/".join(rest))
        case ["discussions", number, *_] if number.isdecimal():
            return HubTarget(name, f"refs/pr/{number}")
    return HubTarget(name, revision or None)

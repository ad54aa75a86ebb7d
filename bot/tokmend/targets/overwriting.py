"""Decide which existing files an output may replace. Nobody's work is ever among them."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tokmend.core import folders
from tokmend.core.arguments import StrPath, option
from tokmend.core.errors import RefusedError
from tokmend.core.paths import results_dir
from tokmend.core.weight_files import is_weights
from tokmend.tokenizer.layout import defines_tokenizer, is_tokenizer_file

_SQLITE_HEADER = b"SQLite format 3\0"
_CACHED_REPOS = ("models--", "datasets--", "spaces--")


def in_hub_cache(directory: Path) -> bool:
    resolved = Path(os.path.realpath(directory))
    return any(
        folder.name in ("snapshots", "blobs", "refs")
        and folder.parent.name.startswith(_CACHED_REPOS)
        for folder in (resolved, *resolved.parents)
    )


def require_outside_hub_cache(directory: Path) -> None:
    if in_hub_cache(directory):
        raise RefusedError(
            f"{directory} is in a Hugging Face cache, whose files must match their commit. "
            f"Give {option('output')} a place outside it."
        )


def require_report_may_replace(path: Path, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse to put a report in place of a model's file, a database or one of the `inputs`."""
    if not path.is_file():
        return
    names = {path.name, path.resolve().name}
    if any(os.path.exists(given) and path.samefile(given) for given in inputs):  # noqa: PTH110
        kind = "an input of this command"
    elif any(is_tokenizer_file(n) or folders.is_template(n) or is_weights(n) for n in names):
        kind = "a model's file"
    elif _starts_with(path, _SQLITE_HEADER):
        kind = "a database"
    else:
        return
    raise RefusedError(f"{path} is {kind}; give {option('output')} another name")


class Copy:
    """A changed copy of a target, in a folder that may hold other files already.

    It may replace an empty file, a file that it equals, and what an earlier copy of the same
    target left there. Where no weights lie, it may also replace a copy of the original file.
    """

    def __init__(self, source: str, folder: Path) -> None:
        # `source` is a repo's id or an absolute path.
        self._source, self._folder = source, folder

    def require_harmless(
        self, contents: Mapping[str, object], originals: Mapping[str, Path]
    ) -> None:
        """Raise RefusedError if writing would lose a file. Both maps are by relative path."""
        for name, content in contents.items():
            path = self._folder / name
            if not path.is_file() or not path.stat().st_size or self._receipt(path).exists():
                continue
            if isinstance(content, bytes) and _holds(path, content):
                continue
            beside_weights = any(is_weights(other.name) for other in path.parent.iterdir())
            if (
                name in originals
                and not beside_weights
                and _holds(path, originals[name].read_bytes())
            ):
                continue
            raise RefusedError(
                f"{path} exists and would be lost, so nothing was written. "
                f"Delete it, or give {option('output')} another place."
            )

    def require_alone(self, prefixes: Iterable[str], names: Iterable[str]) -> None:
        """Refuse another tokenizer's files in these subfolders: loaders would read the mix."""
        own = {self._folder / name for name in names}
        for folder in (self._folder / prefix for prefix in prefixes):
            present = (*folder.glob("*"), *(folder / folders.NAMED_TEMPLATES_DIR).glob("*.jinja"))
            for path in sorted(set(present) - own):
                is_read = defines_tokenizer(path.name) or path.name == folders.ADDED_TOKENS
                is_template = path.name in (folders.CHAT_TEMPLATE, folders.CHAT_TEMPLATE_JSON)
                if is_read or is_template or path.parent != folder:
                    raise RefusedError(
                        f"{folder} holds another tokenizer's {path.relative_to(folder)}; "
                        f"choose an empty folder for {option('output')}"
                    )

    def note_written(self, names: Iterable[str]) -> None:
        """Remember the files in the cache. If that is lost, a later copy is merely refused."""
        with suppress(OSError):
            for receipt in (self._receipt(self._folder / name) for name in names):
                receipt.parent.mkdir(parents=True, exist_ok=True)
                receipt.touch()

    def _receipt(self, path: Path) -> Path:
        """Name the note for a file as it is now. Saving the file again changes that name."""
        seen = path.stat()
        facts = self._source, path.resolve(), seen.st_ino, seen.st_size, seen.st_ctime_ns
        name = hashlib.sha256(ascii(facts).encode()).hexdigest()[:40]
        return results_dir() / name[:2] / name


def _holds(path: Path, content: bytes) -> bool:
    return path.stat().st_size == len(content) and path.read_bytes() == content


def _starts_with(path: Path, header: bytes) -> bool:
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(len(header)) == header
    return False

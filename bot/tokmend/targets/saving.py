"""Put a verified change on disk."""

from collections.abc import Mapping
from pathlib import Path

from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG, defines_tokenizer
from tokmend.core.paths import write_files
from tokmend.core.snapshots import Snapshot


def require_destination(snapshot: Snapshot, output: Path | None) -> Path:
    """Where a change will go. Call this before the work, so that wrong use fails at once."""
    if output is not None:
        if output.exists() and not output.is_dir():
            raise TokmendError(f"--output must be a folder, and {output} is a file")
        destination = output
    elif snapshot.root is None:
        raise TokmendError(
            f"{snapshot.repo} is on the Hub, so it cannot be changed in place. "
            "Use --diff to see the change, or --output DIR to save a changed copy."
        )
    else:
        destination = Path(snapshot.root)
    for folder in snapshot.folders:
        if _in_hub_cache(destination / folder.prefix):
            raise RefusedError(
                f"{destination / folder.prefix} is in a Hugging Face cache, whose files must match "
                "their commit. Use --output DIR to save a changed copy."
            )
    if output is not None:
        _require_no_other_tokenizer(snapshot, output)
    return destination


def _require_no_other_tokenizer(snapshot: Snapshot, output: Path) -> None:
    """Loaders would read what is left of it, and that mix was never verified."""
    for folder in snapshot.folders:
        present = (path.name for path in (output / folder.prefix).glob("*"))
        # A fix may create these two, so an earlier run's output can hold them.
        ours = {*folder.files, TOKENIZER, TOKENIZER_CONFIG}
        others = sorted(name for name in present if defines_tokenizer(name) and name not in ours)
        if others and not folder.alias:
            raise RefusedError(
                f"{output / folder.prefix} holds another tokenizer's {others[0]}; "
                "choose an empty folder for --output"
            )


def _in_hub_cache(directory: Path) -> bool:
    resolved = directory.resolve()
    return any(
        each.name in ("snapshots", "blobs") and each.parent.name.startswith("models--")
        for each in (resolved, *resolved.parents)
    )


def original_files(snapshot: Snapshot) -> dict[str, Path]:
    """Every file that was read, by its path relative to the target."""
    return {
        folder.path_of(name): Path(file.path)
        for folder in snapshot.folders
        for name, file in folder.files.items()
    }


def save(snapshot: Snapshot, changed: Mapping[str, bytes], output: Path | None) -> tuple[str, ...]:
    """Write the changed files in place or, into `output`, all of the tokenizers' files."""
    destination = require_destination(snapshot, output)
    contents = dict(changed)
    if snapshot.root is None or destination.resolve() != Path(snapshot.root).resolve():
        unchanged = {name: p for name, p in original_files(snapshot).items() if name not in changed}
        contents |= {name: path.read_bytes() for name, path in unchanged.items()}
    write_files({destination / name: content for name, content in contents.items()})
    return tuple(str(destination / name) for name in sorted(contents))

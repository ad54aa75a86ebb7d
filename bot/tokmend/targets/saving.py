"""Put a verified change on disk."""

import os
from collections.abc import Mapping
from pathlib import Path

from tokmend.core.arguments import option
from tokmend.core.containers import MODEL_FILE_SUFFIXES
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.neighbours import is_borrowed
from tokmend.core.snapshots import Snapshot
from tokmend.targets.containers.saving import repacked_files
from tokmend.targets.live import lasting_name
from tokmend.targets.local import file_ref
from tokmend.targets.overwriting import Copy, require_outside_hub_cache
from tokmend.targets.writing import STDOUT, Content, is_stream, write_files, write_output


def require_destination(snapshot: Snapshot, output: Path | None) -> Path:
    """Where a change will go. Call this before the work, so that wrong use fails at once."""
    if output is not None:
        if _file_to_copy(snapshot, output):
            if not is_stream(output):
                require_outside_hub_cache(output.parent)
            return output
        if str(output) == STDOUT or (output.exists() and not output.is_dir()):
            raise TokmendError(f"{option('output')} must be a folder for this target, not {output}")
        destination = output
    elif snapshot.root is None:
        raise TokmendError(
            f"{snapshot.repo} is on the Hub, so it cannot be changed in place. "
            f"Use {option('dry_run')} to see the change, or {option('output')} for a copy."
        )
    else:
        destination = Path(snapshot.root)
    for folder in snapshot.folders:
        require_outside_hub_cache(destination / folder.prefix)
    return destination


def original_files(snapshot: Snapshot) -> dict[str, Path]:
    """Return every file of the target that was read, by its path relative to the target."""
    return {
        folder.path_of(name): Path(file.path)
        for folder in snapshot.folders
        for name, file in folder.files.items()
        if not is_borrowed(folder.path_of(name))
    }


def save(snapshot: Snapshot, changed: Mapping[str, bytes], output: Path | None) -> tuple[str, ...]:
    """Write the changed files in place or, into `output`, all of the tokenizers' files."""
    destination = require_destination(snapshot, output)
    if output and (name := _file_to_copy(snapshot, output)):
        if others := sorted(changed.keys() - {name}):
            raise RefusedError(
                f"{others[0]} has to change too, so {option('output')} must be a folder"
            )
        content: Content = changed.get(name) or original_files(snapshot)[name].read_bytes()
        if isinstance(content, bytes) and name in snapshot.model_files:
            content = repacked_files(snapshot, {name: content}, output)[name]
        _save_one_file(snapshot, name, content, output)
        return (str(output),)
    contents = {**changed, **repacked_files(snapshot, changed, destination)}
    if snapshot.root is None or destination.resolve() != Path(snapshot.root).resolve():
        # A model file that needs no change is too large to copy for nothing.
        known = original_files(snapshot).items()
        unchanged = {name: p for name, p in known if name not in (*changed, *snapshot.model_files)}
        contents |= {name: path.read_bytes() for name, path in unchanged.items()}
        _save_copy(snapshot, destination, contents)
    elif contents:
        created = [destination / name for name in changed.keys() - original_files(snapshot).keys()]
        write_files(destination, contents, lambda: _require_unchanged(snapshot, created))
    return tuple(str(destination / name) for name in sorted(contents))


def _save_one_file(snapshot: Snapshot, name: str, content: Content, output: Path) -> None:
    if is_stream(output):
        _require_unchanged(snapshot, [])
        write_output(output, content)
        return
    copy, contents = Copy(f"{_source(snapshot)}/{name}", output.parent), {output.name: content}
    originals = (
        {} if name in snapshot.model_files else {output.name: original_files(snapshot)[name]}
    )
    if output.parent.resolve() / output.name != Path(_source(snapshot), name):
        copy.require_harmless(contents, originals)
    write_files(output.parent, contents, lambda: _require_unchanged(snapshot, []))
    copy.note_written(contents)


def _save_copy(snapshot: Snapshot, output: Path, contents: Mapping[str, Content]) -> None:
    copy = Copy(_source(snapshot), output)

    def require_safe() -> None:
        _require_unchanged(snapshot, [])
        copy.require_alone((f.prefix for f in snapshot.folders if not f.alias), contents)
        copy.require_harmless(contents, original_files(snapshot))

    if contents:
        # A model file takes long to stage, so look both before that and after it.
        require_safe()
        write_files(output, contents, require_safe)
        copy.note_written(contents)


def _source(snapshot: Snapshot) -> str:
    return snapshot.repo or lasting_name(Path(snapshot.root or "").resolve())


def _file_to_copy(snapshot: Snapshot, output: Path) -> str | None:
    """Return the target's name, if the target is one file and `output` names a file too."""
    lone = (folder.alias for folder in snapshot.folders if folder.alias not in snapshot.model_files)
    name = snapshot.only_file or next(lone, None)
    if not name or output.is_dir():
        return None
    suffixes = MODEL_FILE_SUFFIXES if name in snapshot.model_files else Path(name).suffixes[-1:]
    is_file = output.exists() or str(output) == STDOUT or output.suffix in suffixes
    return name if is_file else None


def _require_unchanged(snapshot: Snapshot, created: list[Path]) -> None:
    """Refuse to write if a file has changed since the patch was verified on it."""
    read = [file for folder in snapshot.folders for file in folder.files.values() if file.stamp]
    read += (file for file in snapshot.model_files.values() if file.stamp)
    touched = [path for path in created if os.path.lexists(path)]
    for file in read:
        if not (path := Path(file.path)).exists() or file_ref(path).stamp != file.stamp:
            touched.append(path)
    if touched:
        raise RefusedError(
            f"{touched[0]} was changed by someone else meanwhile, so nothing was written. "
            "Run this again."
        )

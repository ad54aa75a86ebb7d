"""Convert a tokenizer in another format to a folder with a tokenizer.json."""

from collections.abc import Iterable
from os import fspath
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tokmend.analysis.converting import ConvertRequest, convert_folder
from tokmend.core.arguments import StrPath, on_command_line, option
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.findings import Status
from tokmend.core.folders import MERGES_TXT, TOKENIZER, VERSIONED, VOCAB_JSON, Folder, unprefixed
from tokmend.core.neighbours import is_borrowed
from tokmend.core.options import require_loaders
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.text import listed, printable
from tokmend.lint.selection import LintPlan
from tokmend.settings import settings_for
from tokmend.targets.live import Target, as_target, name_of
from tokmend.targets.overwriting import Copy, require_outside_hub_cache
from tokmend.targets.session import open_session
from tokmend.targets.writing import STDOUT, write_files
from tokmend.tokenizer.layout import holds_vocabulary


class ConvertResult(Struct, frozen=True, kw_only=True):
    target: str
    # The file that was converted, relative to the target.
    source: str
    # What was established, a sentence each.
    proof: tuple[str, ...]
    # What is left for the owner to look at.
    notes: tuple[str, ...]
    written: tuple[str, ...]


def convert(
    target: Target,
    output: StrPath,
    *,
    pattern: str | None = None,
    runtimes: Iterable[str] | None = None,
    config: StrPath | None = None,
) -> ConvertResult:
    """Write a folder with a tokenizer.json that has the ids of the target's tokenizer.

    `pattern` is the regular expression that splits a text, which a tiktoken table lacks.
    Raises RefusedError if the result cannot be proved, and NotCheckedError if the target cannot
    be read.
    """
    target = as_target(target)
    destination = Path(output).expanduser()
    if fspath(output) in ("", STDOUT) or (destination.exists() and not destination.is_dir()):
        raise TokmendError(f"{option('output')} must be a folder, not '{fspath(output)}'")
    split_pattern = "" if pattern is None else _clean_pattern(pattern)
    require_outside_hub_cache(destination)
    settings = settings_for(target, config)
    plan = LintPlan.resolve(settings, runtimes=runtimes)
    options = replace(plan.options, split_pattern=split_pattern, corpus=None)
    with open_session(settings) as session:
        snapshot = session.read(target)
        folder = _source_folder(snapshot)
        # transformers opens the result even where it cannot open the source.
        require_loaders(options, [Folder(files={})])
        request = ConvertRequest(options, on_command_line.get())
        (converted,) = session.map(convert_folder, [folder], request)
        contents = _kept_files(folder) | converted.files
    source = snapshot.repo or str(Path(snapshot.root or "").resolve())
    _write(Copy(f"{source}/{converted.source}", destination), destination, contents)
    return ConvertResult(
        target=name_of(target),
        source=converted.source,
        proof=converted.proof,
        notes=converted.notes,
        written=tuple(str(destination / name) for name in sorted(contents)),
    )


def _clean_pattern(typed: str) -> str:
    """Drop the BOM and line end that come along from a file, and would disable an alternative."""
    pattern = typed.removeprefix("\ufeff").rstrip("\r\n")
    if not pattern.strip():
        raise TokmendError(f"{option('pattern')} is empty")
    try:
        pattern.encode()
    except UnicodeEncodeError:
        raise TokmendError(f"{option('pattern')} is not UTF-8; save its file as UTF-8") from None
    return pattern


def _source_folder(snapshot: Snapshot) -> Folder:
    """Pick the one tokenizer that is meant, or raise an error that says how to name it."""
    if not snapshot.folders:
        raise NotCheckedError(Status.NO_TOKENIZER, "there is no tokenizer that tokmend reads")
    named = snapshot.only_file and snapshot.only_file.rpartition("/")[2]
    if named and named != TOKENIZER and holds_vocabulary(named):
        return _with_only(snapshot.folders[0], named)
    lacking = [folder for folder in snapshot.folders if TOKENIZER not in folder.files]
    if not lacking:
        raise RefusedError(
            f"there is a {TOKENIZER} already; to make it anew, name the file to convert"
        )
    if lacking[1:] and lacking[0].prefix:
        places = listed([printable(folder.prefix) for folder in lacking])
        raise TokmendError(f"the target has several tokenizers; name one of {places}")
    return lacking[0]


def _with_only(folder: Folder, vocabulary: str) -> Folder:
    """Leave out the other vocabularies, which loaders may prefer to the one that was named."""
    pair = (VOCAB_JSON, MERGES_TXT)

    def is_kept(name: str) -> bool:
        is_partner = unprefixed(name) in pair and unprefixed(vocabulary) in pair
        is_rival = holds_vocabulary(name) or VERSIONED.fullmatch(name)
        return name == vocabulary or is_partner or not is_rival

    return replace(folder, files={name: ref for name, ref in folder.files.items() if is_kept(name)})


def _kept_files(folder: Folder) -> dict[str, bytes]:
    """Read the files that go into the output unchanged: all but a model file and code."""
    return {
        name: Path(file.path).read_bytes()
        for name, file in folder.files.items()
        if not (folder.container or is_borrowed(name) or name.endswith(".py"))
    }


def _write(copy: Copy, destination: Path, contents: dict[str, bytes]) -> None:
    def require_safe() -> None:
        copy.require_alone([""], contents)
        copy.require_harmless(contents, {})

    require_safe()
    write_files(destination, contents, require_safe)
    copy.note_written(contents)

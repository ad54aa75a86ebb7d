"""Say in a line what a change did to a tokenizer, as a job for a limited worker."""

from tokmend.compare.differences import DiffRequest, compare
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import Change
from tokmend.core.text import counted, listed, printable, shorten


def summarise_change(folder: Folder, options: LintOptions) -> str:
    """Compare a folder with its `earlier` one. Raises NotCheckedError if one cannot be read."""
    assert folder.earlier
    sides = ("before", "after")
    request = DiffRequest(
        before=folder.earlier.folder, after=folder, targets=sides, options=options
    )
    diff = compare(folder, request)
    tokens = {"added": diff.added, "removed": diff.removed, "renumbered": diff.renumbered}
    parts = [f"{counted(len(found), 'token')} {verb}" for verb, found in tokens.items() if found]
    settings = dict.fromkeys(map(_subject, diff.changes))
    if parts:
        settings.pop("added_tokens", None)
        settings.pop("added_tokens_decoder", None)
    if settings:
        parts.append(f"{listed(list(settings))} changed")
    return printable(shorten(", ".join(parts), 300)) or "saved again"


def _subject(change: Change) -> str:
    """Name the top-level key that changed, or else the file."""
    return change.pointer.split("/")[1] if change.pointer else change.file

"""Make the edits that a user asks for in one folder, as a job for a limited worker."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from tokmend.analysis.diagnose import diagnose, with_every_rule
from tokmend.analysis.recheck import new_causes, prove_operation
from tokmend.changes.operations.edits import Edits
from tokmend.changes.operations.resizing import Resize, resize_needed
from tokmend.changes.verify import load_failure, refusing
from tokmend.core.arguments import on_command_line
from tokmend.core.containers import MODEL_FILE_SUFFIXES
from tokmend.core.errors import RefusedError
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.core.text import printable
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.templates import all_templates
from tokmend.tokenizer.tokens import token_table

# Files that may repeat a name or a setting, and that no operation changes.
_NEVER_EDITED = (
    "tokenization_*.py",
    *(f"*{suffix}" for suffix in MODEL_FILE_SUFFIXES),
)


class EditRequest(Struct, frozen=True):
    edits: Edits
    options: LintOptions
    # A refusal names options as the caller knows them.
    on_command_line: bool = False


class RenamedToken(Struct, frozen=True):
    old: str
    new: str
    id: int
    # Relative to the target; empty for its root.
    folder: str = ""


class FolderEdit(Struct, frozen=True):
    patch: Patch
    # The tokens that the edits name and this folder lacks. It is then left alone.
    absent: tuple[str, ...] = ()
    renamed: tuple[RenamedToken, ...] = ()
    resize: Resize | None = None
    # A feature was asked for, and the folder has no chat template to add it to.
    lacks_template: bool = False


def edit_folder(folder: Folder, request: EditRequest) -> FolderEdit:
    """Make every edit, or raise RefusedError if one cannot be proved."""
    on_command_line.set(request.on_command_line)
    try:
        with refusing("operations"):
            return _edit(Bundle(folder, with_every_rule(request.options)), request.edits)
    except RefusedError as error:
        raise RefusedError(f"in {folder.prefix}: {error}") if folder.prefix else error from None


def _edit(original: Bundle, edits: Edits) -> FolderEdit:
    if failure := load_failure(original):
        raise RefusedError(f"the tokenizer does not load ({failure}); run `tokmend check` first")
    if absent := edits.absent_from(original):
        return FolderEdit(Patch(), absent)
    if edits.support and not (edits.chat_template or all_templates(original)):
        return FolderEdit(Patch(), lacks_template=True)
    first = last = diagnose(original)
    done = []
    for planner in edits.planners():
        if operation := planner(last.bundle):
            last, result = prove_operation(last, operation)
            done.append(result.verified)
    if not done:
        return FolderEdit(Patch())
    # A later operation may settle what an earlier one left, so only the end result is told.
    folder = original.folder
    caused = [
        f"{new.problem.message}; see `tokmend rules {new.rule}`" for new in new_causes(first, last)
    ]
    done[-1] = replace(done[-1], notes=(*caused, *done[-1].notes, *_unedited_copies(folder)))
    files = {folder.path_of(name): content for name, content in last.bundle.changed.items()}
    renamed = (
        RenamedToken(old, new, token_table(original).all_ids()[old], folder.prefix)
        for old, new in edits.renames
    )
    resize = resize_needed(original, last.bundle) if edits.will_resize else None
    return FolderEdit(Patch(files=files, requested=tuple(done)), (), tuple(renamed), resize)


def _unedited_copies(folder: Folder) -> Iterator[str]:
    for name in folder.others:
        if any(fnmatchcase(name, pattern) for pattern in _NEVER_EDITED):
            path = printable(folder.path_of(name))
            yield f"{path} was not read, and may hold an old name or setting"

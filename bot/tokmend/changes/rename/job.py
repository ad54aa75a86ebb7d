"""Renaming as a job for a limited worker."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from msgspec import Struct

from tokmend.changes.rename.edits import text_edits
from tokmend.changes.rename.models import model_edits
from tokmend.changes.rename.plan import Pair, Plan, make_plan
from tokmend.changes.rename.proof import Proof
from tokmend.changes.rename.templates import prove_templates
from tokmend.changes.verify import State, load_failure, require_no_new_findings, with_every_rule
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.findings import Finding, Safety, Severity
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import AppliedFix, Patch
from tokmend.core.text import printable, quote
from tokmend.processes.guard import StepError, guarded, renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.patching import apply_edits, describe_edits
from tokmend.tokenizer.tokens import token_table

# Files that may name tokens, and that tokmend never reads.
_UNREAD = ("processor_config.json", "tokenization_*.py", "*.gguf", "*.tiktoken", "*.model.v*")
_STOP_RULE = "turn-end-not-stop-token"


class RenameRequest(Struct, frozen=True):
    pairs: tuple[Pair, ...]
    options: LintOptions


class RenamedToken(Struct, frozen=True):
    old: str
    new: str
    id: int
    # Relative to the target; empty for its root.
    folder: str = ""


class FolderRename(Struct, frozen=True):
    """Empty for a folder that has none of the tokens."""

    tokens: tuple[RenamedToken, ...] = ()
    patch: Patch = Patch()
    notes: tuple[str, ...] = ()


def rename_tokens(folder: Folder, request: RenameRequest) -> FolderRename:
    """Raises RefusedError unless the rename is proved."""
    try:
        with guarded("rename"):
            return _rename(Bundle(folder, with_every_rule(request.options)), request.pairs)
    except StepError as error:
        cause = error.__cause__
        if isinstance(cause, TokmendError) and not isinstance(cause, RefusedError):
            raise cause from None
        is_explained = isinstance(cause, RefusedError | UnreadableError)
        reason = str(error) if is_explained else f"the rename cannot be verified: {error}"
        raise RefusedError(f"in {folder.prefix}: {reason}" if folder.prefix else reason) from None


def _rename(before: Bundle, pairs: tuple[Pair, ...]) -> FolderRename:
    if (plan := make_plan(before, pairs)) is None:
        return FolderRename()
    edits, models = list(text_edits(before, plan)), list(model_edits(before, plan))
    after = apply_edits(before, [*edits, *(edit for edit, _ in models)])
    if failure := load_failure(after):
        raise RefusedError(f"the result would not load: {failure}")
    renew_allowance()
    proof = Proof(before, after, plan)
    sentences = [
        proof.tables(),
        *proof.on_built_in_loaders(),
        *prove_templates(before, after, plan),
    ]
    revealed = _require_no_new_findings(before, after, plan)
    folder = before.folder
    tokens = tuple(RenamedToken(old, new, plan.ids[old], folder.prefix) for old, new in pairs)
    summary = "; ".join(f"{quote(t.old)} becomes {quote(t.new)} at id {t.id}" for t in tokens)
    applied = AppliedFix(
        # A pull request is described fix by fix, and this is the heading of its one section.
        finding=Finding(
            rule="rename",
            severity=Severity.NOTE,
            file=folder.path_of(token_table(before).base.file),
            pointer="",
            message=summary,
        ),
        safety=Safety.UNSAFE,
        summary=f"{summary}.",
        changes=(*describe_edits(before, edits), *(c for _, changes in models for c in changes)),
        proof=(*map(printable, sentences), "The rename causes no new error or warning."),
        loaders=tuple(proof.on_runtimes()),
    )
    files = {folder.path_of(name): content for name, content in after.changed.items()}
    notes = (*revealed, *_special_words(plan), *_unread_files(folder))
    return FolderRename(tokens, Patch(files=files, applied=(applied,)), notes)


def _require_no_new_findings(before: Bundle, after: Bundle, plan: Plan) -> list[str]:
    """Returns what the rename only brings to light."""
    old, new = State.of(before), State.of(after)
    # A template that wrote the new name all along never had a stop token for it.
    chats = "".join(chat_probe_texts(before))
    awaited = any(name in chats for name in plan.names.values() if name not in plan.names)
    reported = new.diagnosis.reported
    revealed = [each for each in reported if awaited and each.finding.rule == _STOP_RULE]
    caused = [each for each in reported if each not in revealed]
    require_no_new_findings(old, replace(new, diagnosis=replace(new.diagnosis, reported=caused)))
    return [f"{each.finding.message}; see `tokmend rules {_STOP_RULE}`" for each in revealed]


def _special_words(plan: Plan) -> Iterator[str]:
    for old, new in plan.names.items():
        if old in plan.unregistered and new.isalnum():
            yield (
                f"{quote(new)} is now a special token: it also matches inside longer words, "
                "and `skip_special_tokens` drops it"
            )


def _unread_files(folder: Folder) -> Iterator[str]:
    for name in folder.others:
        if any(fnmatchcase(name, pattern) for pattern in _UNREAD):
            yield f"{printable(folder.path_of(name))} was not read, and may hold an old name"

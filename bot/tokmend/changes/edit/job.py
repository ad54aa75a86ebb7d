"""Editing as a job for a limited worker."""

from dataclasses import replace
from functools import partial

from msgspec import Struct

from tokmend.changes.edit.add_stop_token import add_stop_token
from tokmend.changes.edit.add_token import add_token
from tokmend.changes.edit.chat_template import replace_template
from tokmend.changes.edit.remove_token import remove_token
from tokmend.changes.edit.set_role import set_role
from tokmend.changes.requested import Planner, carry_out
from tokmend.changes.tables import require_usable_name
from tokmend.core.arguments import on_command_line
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Severity
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.core.text import quote
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Operation
from tokmend.tokenizer.tokens import token_table


class Edits(Struct, frozen=True, kw_only=True):
    """What a user asks for. The operations are made in this order."""

    add_tokens: tuple[str, ...] = ()
    # By role, such as `pad`.
    roles: dict[str, str] = {}
    add_stop_tokens: tuple[str, ...] = ()
    chat_template: str | None = None
    remove_tokens: tuple[str, ...] = ()
    will_resize: bool = False

    def require_usable(self) -> None:
        """Check what can be told without the files."""
        if self == Edits(will_resize=self.will_resize):
            raise TokmendError("name an edit: a token to add or remove, a role, or a template")
        for token in (*self.add_tokens, *self.needed):
            require_usable_name(token)
        kept = {*self.add_tokens, *self.roles.values(), *self.add_stop_tokens}
        if both := sorted(kept.intersection(self.remove_tokens)):
            raise TokmendError(f"{quote(both[0])} cannot be both used and removed")
        if self.chat_template is not None and not self.chat_template.strip():
            raise TokmendError("the chat template is empty")

    @property
    def needed(self) -> list[str]:
        """The tokens that a tokenizer must have already."""
        named = (*self.roles.values(), *self.add_stop_tokens, *self.remove_tokens)
        return [token for token in named if token not in self.add_tokens]


class EditRequest(Struct, frozen=True):
    edits: Edits
    options: LintOptions
    # A refusal names options as the caller knows them.
    on_command_line: bool = False


class FolderEdit(Struct, frozen=True):
    patch: Patch
    # The tokens that the edits name and this folder lacks. It is then left alone.
    absent: tuple[str, ...] = ()


def edit_folder(folder: Folder, request: EditRequest) -> FolderEdit:
    """Raises RefusedError unless every edit is proved."""
    on_command_line.set(request.on_command_line)
    edits, absent = request.edits, list[str]()

    def look_up(bundle: Bundle) -> None:
        ids = token_table(bundle).all_ids() if edits.needed else {}
        usable = (t for t in ids.keys() & edits.needed if _is_usable(bundle, t, edits))
        absent.extend(sorted(set(edits.needed) - set(usable), key=edits.needed.index))

    def remove_last(bundle: Bundle) -> Operation | None:
        ids = token_table(bundle).all_ids()
        return remove_token(max(ids.keys() & edits.remove_tokens, key=ids.__getitem__), bundle)

    planners: list[Planner] = [
        *(partial(add_token, t, will_resize=edits.will_resize) for t in edits.add_tokens),
        *(partial(set_role, role, token) for role, token in edits.roles.items()),
        *(partial(add_stop_token, token) for token in edits.add_stop_tokens),
        *([partial(replace_template, edits.chat_template)] if edits.chat_template else []),
        *[remove_last] * len(edits.remove_tokens),
    ]

    def lenient(plan: Planner, bundle: Bundle) -> Operation | None:
        """What the user asks for may well deserve a warning, and is made all the same."""
        operation = None if absent else plan(bundle)
        return operation and replace(operation, refused_from=Severity.ERROR)

    patch = carry_out(folder, request.options, [look_up, *(partial(lenient, p) for p in planners)])
    return FolderEdit(patch, tuple(absent))


def _is_usable(bundle: Bundle, token: str, edits: Edits) -> bool:
    """A token that only gets an id on loading can be removed, and nothing else."""
    return token in edits.remove_tokens or token_table(bundle).id_of(token) is not None

"""The edits that a user asks for, and the operations that make them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from msgspec import Struct

from tokmend.changes.operations.add_stop_token import add_stop_token
from tokmend.changes.operations.add_token import add_token
from tokmend.changes.operations.chat_template import replace_template
from tokmend.changes.operations.remove_token import remove_token
from tokmend.changes.operations.rename.operation import rename_tokens
from tokmend.changes.operations.rename.plan import Pair
from tokmend.changes.operations.set_role import set_role
from tokmend.changes.operations.support import add_support
from tokmend.changes.operations.tables import require_usable_name
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Severity
from tokmend.core.text import quote
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.conversations import Feature
from tokmend.tokenizer.operation import Operation
from tokmend.tokenizer.tokens import token_table

# Gives the operation for these files, or None if there is nothing to do. Raises RefusedError.
Planner = Callable[[Bundle], Operation | None]
# A template and its stop token change one after the other, so these are told and never refuse.
_STOP_RULES = ("turn-end-not-stop-token", "turn-without-stop-token")


class Edits(Struct, frozen=True, kw_only=True):
    """What a user asks for. The operations are made in the order of these fields."""

    # Each as its old and its new name.
    renames: tuple[Pair, ...] = ()
    add_tokens: tuple[str, ...] = ()
    # By role, such as `pad`.
    roles: dict[str, str] = {}
    add_stop_tokens: tuple[str, ...] = ()
    chat_template: str | None = None
    # Features to add to the chat template.
    support: tuple[Feature, ...] = ()
    remove_tokens: tuple[str, ...] = ()
    will_resize: bool = False

    def require_usable(self) -> None:
        """Raise TokmendError for a request that is wrong whatever the files hold."""
        if self == Edits(will_resize=self.will_resize):
            raise TokmendError(
                "name an edit: a token to add or remove, a role, a template or its feature"
            )
        for token in (*self.add_tokens, *self._needed):
            require_usable_name(token)
        kept = {*self.add_tokens, *self.roles.values(), *self.add_stop_tokens}
        if both := sorted(kept.intersection(self.remove_tokens)):
            raise TokmendError(f"{quote(both[0])} cannot be both used and removed")
        if self.chat_template is not None and not self.chat_template.strip():
            raise TokmendError("the chat template is empty")

    def absent_from(self, bundle: Bundle) -> tuple[str, ...]:
        """Return the tokens that the edits need and this tokenizer lacks."""

        def is_present(token: str) -> bool:
            table = token_table(bundle)
            # A token that only gets an id on loading can be removed, and nothing else.
            if token in self.remove_tokens:
                return token in table.all_ids()
            return table.id_of(token) is not None

        return tuple(token for token in self._needed if not is_present(token))

    def planners(self) -> Iterator[Planner]:
        """Yield one for each operation. Each is to be given the result of the one before."""
        if self.renames:
            yield partial(rename_tokens, self.renames)
        for token in self.add_tokens:
            yield _allowing_warnings(partial(add_token, token, will_resize=self.will_resize))
        for role, token in self.roles.items():
            yield _allowing_warnings(partial(set_role, role, token))
        for token in self.add_stop_tokens:
            yield _allowing_warnings(partial(add_stop_token, token))
        if self.chat_template:
            yield _allowing_warnings(partial(replace_template, self.chat_template))
        for feature in self.support:
            yield _allowing_warnings(partial(add_support, feature))
        for _ in self.remove_tokens:
            yield _allowing_warnings(self._remove_highest)

    @property
    def only_adds_support(self) -> bool:
        """Whether the edits change nothing but the text of templates that are there."""
        return self == Edits(support=self.support, will_resize=self.will_resize)

    @property
    def _needed(self) -> list[str]:
        """The tokens that a tokenizer must have already."""
        named = (*self.roles.values(), *self.add_stop_tokens, *self.remove_tokens)
        return [token for token in dict.fromkeys(named) if token not in self.add_tokens]

    def _remove_highest(self, bundle: Bundle) -> Operation | None:
        """Only the last token can go without shifting the ids of others."""
        ids = token_table(bundle).all_ids()
        return remove_token(max(ids.keys() & self.remove_tokens, key=ids.__getitem__), bundle)


def _allowing_warnings(planner: Planner) -> Planner:
    """What the user asks for may well deserve a warning, and is made all the same."""

    def plan(bundle: Bundle) -> Operation | None:
        if not (operation := planner(bundle)):
            return None
        reveals = (*operation.reveals, *_STOP_RULES)
        return replace(operation, refused_from=Severity.ERROR, reveals=reveals)

    return plan

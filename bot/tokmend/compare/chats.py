"""Compare how two tokenizers render ordinary chats."""

from contextlib import suppress

from msgspec import Struct

from tokmend.core.findings import Evidence
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.chat.conversations import CONVERSATIONS, Feature
from tokmend.tokenizer.chat.rendering import default_chat
from tokmend.tokenizer.chat.sandbox import Failure


class ChatChange(Struct, frozen=True):
    # Completes "a chat with ...".
    chat: str
    before: str
    # None if it no longer renders; `error` then says why.
    after: str | None
    error: str | None = None

    def shown(self) -> Evidence:
        """Give the two renderings as evidence, the earlier one first."""
        after = f"fails: {self.error}" if self.after is None else self.after
        return Evidence(f"a chat with {self.chat}", self.before, after)


def chat_changes(old: Bundle, new: Bundle) -> tuple[ChatChange, ...]:
    """List the chats of plain text that `old` renders, and `new` does not render alike."""
    changes = []
    with suppress(UnreadableError):
        old_renderings, new_renderings = _renderings(old), _renderings(new)
        for name, before in old_renderings.items():
            after = new_renderings.get(name)
            if isinstance(before, Failure) or after == before:
                continue
            if isinstance(after, str):
                changes.append(ChatChange(name, before, after))
            else:
                error = after.reason if after else "there is no chat template"
                changes.append(ChatChange(name, before, None, error))
    return tuple(changes)


def _renderings(bundle: Bundle) -> dict[str, str | Failure]:
    if not (chat := default_chat(bundle)):
        return {}
    ordinary = (sample for sample in CONVERSATIONS if sample.feature is Feature.TEXT)
    return {
        sample.name: chat.renderer.chat(sample.turns, prompt=sample.prompt)
        for sample in sorted(ordinary, key=lambda sample: len(sample.turns))
    }

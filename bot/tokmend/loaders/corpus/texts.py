"""The texts of a corpus as one tokenizer gets them: in batches, with chats rendered."""

import gc
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tokmend.core.corpus import Corpus
from tokmend.core.corpus_files import stamp_of
from tokmend.core.corpus_lines import Chat, read_records
from tokmend.core.errors import TokmendError
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.chat.rendering import default_chat, tool_chat
from tokmend.tokenizer.chat.sandbox import Failure, program

NO_TEMPLATE = "there is no chat template"

_BATCH_TEXTS, _BATCH_CHARACTERS = 2000, 250_000
_ROLES = ("system", "developer", "user", "assistant", "tool")
# The strings in a chat that say what its parts are, and nothing about what was said.
_STRUCTURAL = frozenset({*_ROLES, "text", "image", "image_url", "video", "audio", "function"})


class Batch(NamedTuple):
    texts: list[str]
    # The places in `texts` of rendered chats, around which no loader puts special tokens.
    rendered: set[int]


class Texts:
    """Iterate to read the corpus once. Afterwards it says how the chats fared."""

    def __init__(self, bundle: Bundle, corpus: Corpus) -> None:
        self.corpus = corpus
        self.unrendered = 0
        self.chat_failure: str | None = None
        # For chats without tools and with them: the template, and its special tokens.
        self._templates: list[tuple[str, dict[str, str]] | None] = [None, None]
        with suppress(UnreadableError):
            chats = (default_chat(bundle), tool_chat(bundle)) if corpus.chats else (None, None)
            self._templates = [
                (chat.template.text, chat.renderer.tokens) if chat else None for chat in chats
            ]
        # Equal for folders that get the same texts.
        self.key = corpus.file.content_id, corpus.is_json_lines, repr(self._templates)

    def __iter__(self) -> Iterator[Batch]:
        self.unrendered, batch, size = 0, Batch([], set()), 0
        for record in self._records():
            if isinstance(record, str):
                text = record
            elif (rendered := self._render(record)) is None:
                text = _contents(record)
            else:
                text = rendered
                batch.rendered.add(len(batch.texts))
            batch.texts.append(text)
            size += len(text)
            if size >= _BATCH_CHARACTERS or len(batch.texts) == _BATCH_TEXTS:
                renew_allowance()
                yield batch
                # A worker collects only between jobs, and rendering leaves cycles behind.
                gc.collect(0)
                batch, size = Batch([], set()), 0
        if batch.texts:
            yield batch
        renew_allowance()

    def _records(self) -> Iterator[str | Chat]:
        file = self.corpus.file
        yield from read_records(Path(file.path), file.path, is_json_lines=self.corpus.is_json_lines)
        if file.stamp and stamp_of(Path(file.path)) != file.stamp:
            raise TokmendError(f"{file.path} was changed while it was being read. Run this again.")

    def _render(self, chat: Chat) -> str | None:
        outcome = self._outcome(chat)
        if isinstance(outcome, str):
            return outcome
        self.unrendered += 1
        if self.chat_failure is None:
            # A template may quote a message in its error, so take the error of a blanked chat.
            blanked = self._outcome(Chat(*map(_blanked, chat)))
            if isinstance(blanked, Failure):
                self.chat_failure = blanked.reason
            else:
                self.chat_failure = "it fails on what a message says" if outcome else NO_TEMPLATE
        return None

    def _outcome(self, chat: Chat) -> str | Failure | None:
        if not (template := self._templates[bool(chat.tools)]):
            return None
        text, tokens = template
        variables = {
            **tokens,
            "messages": chat.messages,
            "tools": chat.tools or None,
            "documents": None,
            "add_generation_prompt": chat.messages[-1].get("role") != "assistant",
        }
        return program(text).render(variables)


def _contents(chat: Chat) -> str:
    """Join what the messages say, so that a chat is measured even if it does not render."""
    said = []
    for content in (message.get("content") for message in chat.messages):
        parts = content if isinstance(content, list) else [content]
        said += [part.get("text") if isinstance(part, dict) else part for part in parts]
    joined = "\n".join(text for text in said if isinstance(text, str))
    return joined.encode(errors="replace").decode()


def _blanked(value: Any, depth: int = 8) -> Any:
    """Keep a chat's shape, and none of its words or numbers."""
    if isinstance(value, list):
        return [_blanked(item, depth - 1) for item in value] if depth else []
    if isinstance(value, dict):
        free_form = ("arguments", "parameters", "metadata")
        return {
            key: {} if key in free_form and isinstance(item, dict) else _blanked(item, depth - 1)
            for key, item in (value.items() if depth else ())
        }
    if isinstance(value, str):
        return value if value in _STRUCTURAL or not value else "x"
    return value if value is None or isinstance(value, bool) else 0

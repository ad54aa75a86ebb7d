"""An operation on a tokenizer: its edits, and what they may and must do."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto

from tokmend.core.findings import Severity
from tokmend.jsonedit.edits import Edit
from tokmend.tokenizer.bundle import Bundle


class Aspect(Flag):
    """What an operation may change. Any other change refuses it."""

    NOTHING = 0
    # The ids of a text, without the post-processor's tokens.
    IDS = auto()
    # What the post-processor adds: its tokens and type ids.
    FRAMING = auto()
    # The text that the same ids decode to.
    DECODED = auto()
    # The number of tokens, with or without the added ones.
    SIZE = auto()
    # The saved padding and truncation.
    LENGTH = auto()
    # The text that a chat renders to.
    CHAT = auto()
    # The ids of roles, and a loader's other settings.
    SETTINGS = auto()
    # How tokens are spelt in decoded text, chats and padding.
    SPELLING = auto()


@dataclass(frozen=True, kw_only=True)
class Operation:
    # What changes, as a sentence. It says what behaves differently afterwards.
    summary: str
    # The effect in a few words, in the imperative, if the summary is too long for a title.
    title: str = ""
    # Edits that are costly to work out come from a function, which may raise RefusedError.
    edits: Sequence[Edit] | Callable[[], Iterable[Edit]]
    may_change: Aspect = Aspect.NOTHING
    # Narrows IDS and DECODED to the probe texts that it accepts.
    only_texts: Callable[[str], bool] | None = None
    # Narrows IDS to the encodings that, afterwards, hold one of these ids.
    only_ids: Container[int] | None = None
    # Tokens that text must match whole afterwards: always, or wherever the given name did.
    matches: Mapping[str, str | None] = field(default_factory=dict)
    # Those tokens need not match inside a longer word.
    whole_words: bool = False
    # Traits, such as `eos_token_id`, with the value that each loader that has one must give.
    traits: Mapping[str, str] = field(default_factory=dict)
    # Texts that exercise the edits.
    probes: Sequence[str] | Callable[[], Iterable[str]] = ()
    # The operation's own proof on the edited bundle: it yields sentences or raises RefusedError.
    prove: Callable[[Bundle], Iterable[str]] = lambda edited: ()
    # A new finding refuses it from this severity on, unless the edits only bring its rule to
    # light. Either way it becomes a note.
    refused_from: Severity = Severity.WARNING
    reveals: Sequence[str] = ()
    notes: Sequence[str] = ()
    # The old values are private, so descriptions of the change leave them out.
    conceal: bool = False
    # Whether `may_change` holds for every loader, and not just for tokenizer.json itself.
    on_every_loader: bool = True

    def list_edits(self) -> list[Edit]:
        return list(self.edits() if callable(self.edits) else self.edits)

    def list_probes(self) -> list[str]:
        return list(self.probes() if callable(self.probes) else self.probes)

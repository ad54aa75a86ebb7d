"""The questions that every loader is asked, and its answers as plain data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

Part = Literal["tokens", "spans", "decoded", "round_trip"]
Ids = tuple[int, ...]
# A template's text, and its variables.
RenderRequest = tuple[str, dict[str, Any]]
# Stands for the ids of a loader that has dropout.
VARYING = "ids that vary from call to call"


class NotApplicableError(Exception):
    """The loader was not run on these files. That is neither a failure nor a pass."""

    def __init__(self, reason: str, *, matters: bool = False) -> None:
        super().__init__(reason)
        # People can load the repo this way, so something is left unchecked.
        self.matters = matters


class LoaderError(Exception):
    """The files made the loader raise an exception of class `kind`, or ended its process."""

    def __init__(self, reason: str, kind: str = "", details: dict[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.kind, self.details = kind, details or {}


class Identity(Struct, frozen=True):
    """What a library made of the files."""

    # The class that the library chose.
    name: str = ""
    # Whether the tokenizers library does the work.
    fast: bool = False
    unknown_id: int | None = None
    # It came with dropout, which was then switched off.
    random: bool = False


class Encoded(Struct, frozen=True):
    """One text. Of the fields after `bare`, only the parts that were asked for are filled."""

    # With the special tokens that the loader adds. None if encoding failed.
    ids: Ids | None = None
    error: str | None = None
    # Without those special tokens.
    bare: Ids = ()
    tokens: tuple[str, ...] = ()
    # In characters. Slow tokenizers and tokenizers 1.0 give none.
    spans: tuple[tuple[int, int], ...] | None = None
    # What `ids` decode to: with special tokens, and without.
    decoded: tuple[str, ...] = ()
    # What `bare` decodes to.
    round_trip: str | None = None

    @property
    def shown(self) -> Ids | str:
        """The ids, or else the error."""
        return str(self.error) if self.ids is None else self.ids


class Rendered(Struct, frozen=True):
    """A chat as a template engine writes it, or its error."""

    text: str | None = None
    error: str | None = None


class Usage(Struct, frozen=True, kw_only=True):
    """What a loader offers besides the ids of single texts. A field is empty if it has none."""

    # The methods that its class adds for users to call, such as `get_sentinel_token_ids`.
    methods: tuple[str, ...] = ()
    # The keys of what a call returns, such as `attention_mask`.
    model_inputs: tuple[str, ...] = ()
    # Where truncation cuts a text.
    max_length: int | None = None
    padding_side: str | None = None
    pad_id: int | None = None
    # The lengths of the rows in a batch of two short texts and a long one, or why it fails.
    batch: tuple[int, ...] = ()
    batch_error: str | None = None
    # The ids of a pair of texts with the special tokens around them and without, and its type ids.
    pair: Ids = ()
    bare_pair: Ids = ()
    pair_types: Ids = ()
    # The ids of a chat of three turns that ends in the prompt for an answer.
    chat: Ids = ()
    # The tokens that it matches whole, with those that its class adds and no file shows.
    added_tokens: dict[str, int] = {}


class Loader(ABC):
    """A tokenizer that some library has open. It encodes without padding, truncation or dropout."""

    identity: Identity

    @abstractmethod
    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]: ...

    @abstractmethod
    def traits(self) -> dict[str, str]:
        """Return sizes, role ids, a rendered chat and the like, by a name for people to read."""

    def usage(self) -> Usage | None:
        return None

    def export(self) -> str:
        """Return the tokenizer.json of what the library has built, if it builds one."""
        return ""

    def require_servable(self) -> None:  # noqa: B027
        """Make the calls with which servers start on this library. Raises LoaderError."""


class Observation(Struct, frozen=True, kw_only=True):
    """Everything that one loader shows of a tokenizer."""

    # Why the loader does not apply to these files, if it does not.
    skipped: str | None = None
    # How it fails on them, if it does.
    failure: str | None = None
    # By text.
    encoded: dict[str, Encoded] = {}
    # Such as `vocab_size`, `len(tokenizer)` and `eos_token_id`. One that raises is left out.
    traits: dict[str, str] = {}
    # As in `Identity`: its users do not always get these ids.
    random: bool = False
    # Only if it was asked for, and the loader can say.
    usage: Usage | None = None

    @classmethod
    def of(
        cls,
        loader: Loader,
        texts: Sequence[str],
        *parts: Part,
        traits: bool = False,
        usage: bool = False,
    ) -> "Observation":
        encoded = dict(zip(texts, loader.encode(texts, *parts), strict=True))
        return cls(
            encoded=encoded,
            traits=loader.traits() if traits else {},
            random=loader.identity.random,
            usage=loader.usage() if usage else None,
        )

    @property
    def works(self) -> bool:
        return self.skipped is None and self.failure is None

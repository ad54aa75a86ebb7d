"""The tokenizer that llama.cpp makes of a GGUF's keys, with its defaults and special cases."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any

from tokmend.core.text import quote
from tokmend.tokenizer.formats.gguf.header import Value
from tokmend.tokenizer.formats.gguf.pretokenizers import DEFAULT, PRE_TOKENIZERS, PreTokenizer

PREFIX = "tokenizer.ggml."
MODEL = f"{PREFIX}model"
PRE = f"{PREFIX}pre"
TOKENS = f"{PREFIX}tokens"
TOKEN_TYPES = f"{PREFIX}token_type"
SCORES = f"{PREFIX}scores"
MERGES = f"{PREFIX}merges"
CHARSMAP = f"{PREFIX}precompiled_charsmap"
ADD_BOS = f"{PREFIX}add_bos_token"
ADD_EOS = f"{PREFIX}add_eos_token"
ADD_SPACE_PREFIX = f"{PREFIX}add_space_prefix"
REMOVE_SPACES = f"{PREFIX}remove_extra_whitespaces"
LOWERCASE = f"{PREFIX}normalizer.lowercase"
STRIP_ACCENTS = f"{PREFIX}normalizer.strip_accents"
NFC = f"{PREFIX}normalizer.nfc"
NFKC = f"{PREFIX}normalizer.nfkc"
PREPEND_SCHEME = f"{PREFIX}metaspace.prepend_scheme"
CHAT_TEMPLATE = "tokenizer.chat_template"
NAME = "general.name"

# Each role's key. "seperator" is how the format spells it.
ROLE_KEYS = {
    role: f"{PREFIX}{spelling or role}_token_id"
    for role, spelling in {
        **dict.fromkeys(("bos", "eos", "eot", "eom", "mask"), ""),
        "unk": "unknown",
        "sep": "seperator",
        "pad": "padding",
        **dict.fromkeys(("fim_pre", "fim_suf", "fim_mid", "fim_pad", "fim_rep", "fim_sep"), ""),
    }.items()
}
_FLAGS = (ADD_BOS, ADD_EOS, ADD_SPACE_PREFIX, REMOVE_SPACES, LOWERCASE, STRIP_ACCENTS, NFC, NFKC)
# llama.cpp refuses a file in which one of these has another type.
KEY_TYPES = {
    **dict.fromkeys((MODEL, PRE, PREPEND_SCHEME, CHAT_TEMPLATE), ("string",)),
    **dict.fromkeys((TOKENS, MERGES), ("string[]",)),
    **dict.fromkeys(ROLE_KEYS.values(), ("u32",)),
    **dict.fromkeys((*_FLAGS, f"{PREFIX}add_sep_token"), ("bool",)),
    TOKEN_TYPES: ("i32[]",),
    SCORES: ("f32[]", "i32[]"),
    CHARSMAP: ("u8[]", "i8[]"),
}

BPE_MODELS = ("gpt2", "gemma4", "hybriddna", "whitespace")
MODELS = (*BPE_MODELS, "llama", "t5", "bert", "rwkv", "plamo2", "plamo3", "test")
_DEFAULT_IDS = {
    "gpt2": {"bos": 11, "eos": 11},
    "llama": {"bos": 1, "eos": 2, "unk": 0},
    "t5": {"eos": 1, "unk": 2, "pad": 0},
    "bert": {"bos": 101, "sep": 102, "unk": 100, "pad": 0, "mask": 103},
}

# Tokens that end generation by their text, whatever the keys say. Build 9222 lacks the last three.
STOP_TEXTS = frozenset(
    "<|eot_id|> <|eom_id|> <|im_end|> <|end|> <|endoftext|> <|end_of_text|> <end_of_turn> "  # noqa: SIM905
    "<end_of_utterance> </s> <eos> <EOT> _<EOT> [EOT] [EOS] <|return|> <|call|> <|calls|> "
    "<|flush|> <turn|> <|tool_response> <｜end▁of▁sentence｜> [e~[ <|eot|> <|ifm|im_end|>".split()
)
# Roles that are found by their text when they have no key.
ROLE_TEXTS = {
    "fim_pre": "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> "
    "<|code_prefix|> <|prefix|> <|plamo:fim_prefix|>",
    "fim_suf": "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> "
    "<|code_suffix|> <|suffix|> <|plamo:fim_suffix|>",
    "fim_mid": "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> "
    "<|code_middle|> <|middle|> <|plamo:fim_middle|>",
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|> <|plamo:file_separator|>",
}
_STOP_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
_ALWAYS_MATCHED = ("<|channel|>", "<|message|>", "<|start|>", "<|constrain|>")
# With one of these in `general.name`, special tokens take the whitespace after them.
STRIPPING_NAMES = ("phi-3", "phi3")
_NEVER_STRIP = ("<unk>", "<s>", "<|endoftext|>")


class TokenType(IntEnum):
    NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


_MATCHED_TYPES = frozenset({TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED})


def placeholder(token_id: int) -> str:
    """What converters write for an id that has no token."""
    return f"[PAD{token_id}]"


class Vocab:
    """Reads past whatever llama.cpp refuses, so that one defect hides no other."""

    def __init__(
        self, values: Mapping[str, Value], like: "Vocab | None" = None, *, file: str = ""
    ) -> None:
        self.values = values
        # The name of the GGUF file, for findings and edits.
        self.file: str = like.file if like else file
        self._decoded: dict[object, Any] = like._decoded if like else {}

    def changed(self, changes: Mapping[str, Any]) -> "Vocab":
        """The same with some keys set, for trying out a fix."""
        return Vocab({**self.values, **{k: Value.of(v) for k, v in changes.items()}}, self)

    def stored(self, key: str) -> Any:
        """A key's value, whatever its type; None if it is absent."""
        if (value := self.values.get(key)) is None:
            return None
        if value not in self._decoded:
            self._decoded[value] = value.decode()
        return self._decoded[value]

    def get(self, key: str, default: Any = None) -> Any:
        """A key's value, or `default` if it is absent or mistyped."""
        return default if key not in self.values or self.is_mistyped(key) else self.stored(key)

    def is_mistyped(self, key: str) -> bool:
        value = self.values.get(key)
        return bool(value and key in KEY_TYPES and value.type_name not in KEY_TYPES[key])

    @property
    def model(self) -> str:
        return str(self.get(MODEL, ""))

    @property
    def pre_name(self) -> str:
        return "gemma4" if self.model == "gemma4" else self.get(PRE) or DEFAULT

    @property
    def pre(self) -> PreTokenizer | None:
        """None for a name that is not known, and for models that are not BPE."""
        return PRE_TOKENIZERS.get(self.pre_name) if self.model in BPE_MODELS else None

    @cached_property
    def tokens(self) -> list[str]:
        listed: list[str] = self.get(TOKENS, [])
        return listed if all(listed) else [t or f"[EMPTY_{i}]" for i, t in enumerate(listed)]

    @cached_property
    def ids(self) -> dict[str, int]:
        return dict(zip(self.tokens, range(len(self.tokens)), strict=True))

    @cached_property
    def types(self) -> list[int]:
        return self._per_token(TOKEN_TYPES, TokenType.NORMAL)

    @cached_property
    def scores(self) -> list[float]:
        return self._per_token(SCORES, 0.0)

    @property
    def merge_ranks(self) -> dict[str, int]:
        """Each merge, as `left right`, with its first place in the list."""
        key = (self.values.get(MERGES), "ranks")
        if key not in self._decoded:
            merges = self.get(MERGES, [])
            self._decoded[key] = dict(zip(merges[::-1], range(len(merges))[::-1], strict=True))
        return self._decoded[key]  # type: ignore[no-any-return]

    def _per_token(self, key: str, default: Any) -> list[Any]:
        given = self.get(key, [])[: len(self.tokens)]
        return [*given, *[default] * (len(self.tokens) - len(given))]

    def declared_id(self, role: str) -> int | None:
        """The id in the role's key, if it is a token's. A wrong integer type is overlooked."""
        value = self.stored(ROLE_KEYS[role])
        return value if type(value) is int and 0 <= value < len(self.tokens) else None

    def role_id(self, role: str) -> int | None:
        """The id that llama.cpp uses for a role."""
        if (declared := self.declared_id(role)) is not None:
            return declared
        if role in ROLE_TEXTS:
            return next((self.ids[t] for t in ROLE_TEXTS[role].split() if t in self.ids), None)
        default = _DEFAULT_IDS.get(self.model, {}).get(role)
        return default if default is not None and default < len(self.tokens) else None

    @property
    def adds_bos(self) -> bool:
        if self.model == "bert" or (self.pre and self.pre_name == "gemma4"):
            return True
        return bool(self.get(ADD_BOS, self.model == "llama" or (self.pre and self.pre.adds_bos)))

    @property
    def adds_eos(self) -> bool:
        return self.model != "bert" and bool(self.get(ADD_EOS, self.model == "t5"))

    @cached_property
    def framing(self) -> tuple[tuple[int, ...], ...]:
        """The ids that go before a text, and those that go after it."""
        first = self.role_id("bos") if self.adds_bos else None
        last = self.role_id("eos") if self.adds_eos else None
        last = self.role_id("sep") if self.model == "bert" else last
        return tuple(() if side is None else (side,) for side in (first, last))

    @property
    def adds_space_prefix(self) -> bool:
        return bool(self.get(ADD_SPACE_PREFIX, self.model == "llama"))

    @property
    def strips_after_specials(self) -> bool:
        return any(name in str(self.get(NAME, "")).lower() for name in STRIPPING_NAMES)

    def strips_after(self, token: str) -> bool:
        """Whether a token that is matched whole takes the white space after it."""
        return self.strips_after_specials and token not in _NEVER_STRIP

    @cached_property
    def stop_ids(self) -> tuple[int, ...]:
        """The tokens that end generation."""
        stops = {self.ids[text] for text in STOP_TEXTS if text in self.ids}
        stops |= {found for found in map(self.role_id, _STOP_ROLES) if found is not None}
        if self.pre_name == "flint":
            stops |= {
                self.ids[text] for text in ("<|user|>", "<|observation|>") if text in self.ids
            }
        texts = {self.tokens[token_id] for token_id in stops}
        if texts & {"<|call|>", "<|calls|>"} and texts & {"<|return|>", "<|flush|>"}:
            stops.discard(self.ids.get("<|end|>", -1))
        if texts & {"<|tool_response>", "<|plamo:eos|>"} or '<rfl:parameter name="' in self.ids:
            stops.discard(self.ids.get("</s>", -1))
        return tuple(sorted(stops))

    def stopping_also_at(self, token_ids: Sequence[int]) -> dict[str, int] | None:
        """The keys to set so that these tokens end generation too; None if too few are free."""
        free = [ROLE_KEYS[role] for role in ("eot", "eom") if self.declared_id(role) is None]
        return dict(zip(free, token_ids, strict=False)) if len(token_ids) <= len(free) else None

    @cached_property
    def matched(self) -> dict[str, int]:
        """The tokens that are taken whole out of a text, by id order."""
        ids = {i for i, kind in enumerate(self.types) if kind in _MATCHED_TYPES}
        by_text = (role for role in ROLE_TEXTS if self.declared_id(role) is None)
        ids |= {found for found in map(self.role_id, by_text) if found is not None}
        ids |= {self.ids[text] for text in (*STOP_TEXTS, *_ALWAYS_MATCHED) if text in self.ids}
        if (end := self.ids.get("</s>")) is not None and end not in self.stop_ids:
            ids.discard(end)
        return {self.tokens[i]: i for i in sorted(ids)}

    @cached_property
    def templates(self) -> dict[str, str]:
        """The chat templates, by key."""
        keys = (key for key in self.values if f"{key}.".startswith(f"{CHAT_TEMPLATE}."))
        return {key: text for key in keys if isinstance(text := self.stored(key), str)}

    def refusals(self) -> Iterator[str]:
        """Why llama.cpp does not load this vocabulary, if it does not."""
        for key in filter(self.is_mistyped, self.values):
            yield f"{key} is {self.values[key].type_name}, not {KEY_TYPES[key][0]}"
        for key in (MODEL, TOKENS):
            if key not in self.values:
                yield f"{key} is missing"
        if self.model in BPE_MODELS and MERGES not in self.values and self.pre_name != "kimi-k2":
            yield f"{MERGES} is missing"
        for key in (TOKEN_TYPES, SCORES):
            if len(self.get(key, self.tokens)) < len(self.tokens):
                yield f"{key} is shorter than {TOKENS}"
        if len(self.ids) < len(self.tokens):
            twice = next(t for i, t in enumerate(self.tokens) if self.ids[t] != i)
            yield f"the token {quote(twice)} is there twice"

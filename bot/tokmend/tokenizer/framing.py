"""The tokens around a text: what the post-processor adds, and what the config's flags ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tokmend.core.folders import TOKENIZER
from tokmend.jsonedit.edits import AppendItem, Edit, SetValue
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.classes import GENERIC, TokenizerClass, effective_roles, resolved_class
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.steps import steps

TEXT = "a"

Token = tuple[str, int]


@dataclass(frozen=True)
class Framing:
    """The tokens before and after a text."""

    before: tuple[Token, ...]
    after: tuple[Token, ...]

    def around(self, ids: Sequence[int]) -> tuple[int, ...]:
        return (*(i for _, i in self.before), *ids, *(i for _, i in self.after))

    def template(
        self, between: tuple[Token, ...] | None = None, type_id: int = 1
    ) -> dict[str, Any]:
        """A post-processor. A pair's second text has `type_id`, and `between` for `before`."""

        def framed(before: tuple[Token, ...], name: str, type_id: int) -> list[dict[str, Any]]:
            pieces = [
                *(("SpecialToken", text) for text, _ in before),
                ("Sequence", name),
                *(("SpecialToken", text) for text, _ in self.after),
            ]
            return [{kind: {"id": piece, "type_id": type_id}} for kind, piece in pieces]

        single = framed(self.before, "A", 0)
        return {
            "type": "TemplateProcessing",
            "single": single,
            "pair": single + framed(self.before if between is None else between, "B", type_id),
            "special_tokens": {
                text: {"id": text, "ids": [token_id], "tokens": [text]}
                for text, token_id in self.before + self.after
            },
        }


def framing_template(first: Token, last: Token, *, bert: bool) -> dict[str, Any]:
    """BERT gives the second text of a pair its own type id; RoBERTa doubles the separator."""
    return Framing((first,), (last,)).template(() if bert else (last,), type_id=int(bert))


@dataclass(frozen=True)
class Conflict:
    # `bos` or `eos`.
    role: str
    # Whether the flag asks for the token.
    wanted: bool
    # False when the flag is only the class's default.
    written: bool
    # None if no token with an id has the role.
    token: Token | None

    @property
    def key(self) -> str:
        return f"add_{self.role}_token"


@derived
def framing(bundle: Bundle) -> Framing | None:
    """None without a tokenizer.json, or if the probe text vanishes in it."""
    if (loaded := pipeline(bundle)) is None:
        return None
    encoding = loaded.encoding(TEXT)
    tokens = tuple(zip(encoding.tokens, encoding.ids, strict=True))
    own = [index for index, added in enumerate(encoding.special_tokens_mask) if not added]
    return Framing(tokens[: own[0]], tokens[own[-1] + 1 :]) if own else None


def role_token(bundle: Bundle, role: str) -> Token | None:
    loaded, text = pipeline(bundle), effective_roles(bundle).get(f"{role}_token")
    token_id = loaded.id_of(text) if loaded and text else None
    return None if token_id is None or text is None else (text, token_id)


def flag_conflicts(bundle: Bundle) -> list[Conflict]:
    found = resolved_class(bundle, 4)
    conflicts = (_conflict(bundle, found, role) for role in ("bos", "eos"))
    return [conflict for conflict in conflicts if conflict]


def _conflict(bundle: Bundle, found: TokenizerClass | None, role: str) -> Conflict | None:
    key, obeyed = f"add_{role}_token", bool(found and found.obeys_flags)
    written = bundle.tokenizer_config.has(key)
    default = found.defaults.get(key) if found and obeyed else None
    wanted = bundle.tokenizer_config.get(key, default=default)
    if not isinstance(wanted, bool) or (current := framing(bundle)) is None:
        return None
    added = current.before if role == "bos" else current.after
    if wanted == bool(added):
        return None
    token = role_token(bundle, role)
    if not obeyed:
        # Other classes add tokens of their own, whatever a flag that they inherited says.
        if token is None or (found and found.name not in (GENERIC, "GPT2Tokenizer") and added):
            return None
        if added and token[0] not in dict(added):
            return None
    return Conflict(role, wanted, written, token)


def obeying(current: Framing, conflicts: Sequence[Conflict]) -> Framing:
    sides = {"bos": current.before, "eos": current.after}
    for conflict in conflicts:
        sides[conflict.role] = (conflict.token,) if conflict.wanted and conflict.token else ()
    return Framing(sides["bos"], sides["eos"])


def obeying_edits(bundle: Bundle, conflicts: Sequence[Conflict]) -> list[Edit]:
    """Make the post-processor follow the flags. Empty if that cannot be done."""
    if not conflicts or any(conflict.wanted and not conflict.token for conflict in conflicts):
        return []
    current = framing(bundle)
    assert current
    template = obeying(current, conflicts).template()
    present = steps(bundle, "post_processor")
    others = [(path, step) for path, step in present if step.get("type") != "ByteLevel"]
    if others:
        is_template = [step.get("type") for _, step in others] == ["TemplateProcessing"]
        return [SetValue(TOKENIZER, others[0][0], template)] if is_template else []
    if bundle.tokenizer.has("post_processor", "processors"):
        return [AppendItem(TOKENIZER, ("post_processor", "processors"), template)]
    # ByteLevel adds no tokens, but it does adjust offsets.
    both = {"type": "Sequence", "processors": [*(step for _, step in present), template]}
    return [SetValue(TOKENIZER, ("post_processor",), both if present else template)]

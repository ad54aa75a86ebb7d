import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokmend.core.folders import TOKENIZER
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import follow
from tokmend.processes.guard import StepError
from tokmend.rules import Aspect, Bundle, Evidence, Fix, FixLevel, Problem, Severity, quote, rule
from tokmend.rules.pipeline._byte_decoder import byte_aware_decoder
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import probe_texts
from tokmend.tokenizer.steps import is_byte_level, model_type, steps

Step = dict[str, Any]

_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": True,
    "trim_offsets": True,
    "use_regex": True,
}


@dataclass(frozen=True)
class _Marking:
    """A way in which tokens differ from the text that they stand for."""

    name: str
    # Tokens that hold the mark, and a pattern for what a decoder must make of them.
    sample: tuple[str, ...]
    decoded: str
    # Tells the tokens that hold the mark.
    mark: str


_BYTES = _Marking("byte fallback", ("<0xC3>", "<0xA9>"), "é", "^<0x..>$")


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def decoder_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """The decoder does not undo what encoding did, so marks such as `Ġ` show in the text.

    ## What it finds
    Byte-level symbols, a mark for spaces, a subword prefix or suffix, or byte fallback that the
    decoder leaves in the text, or spaces that it loses. A probe text confirms it. WordLevel models
    need no decoder, and a byte-level model with a word suffix, as in CLIP, is left to its class.

    ## Who is hurt
    Everyone who decodes with the fast tokenizer or reads tokenizer.json directly.

    ## Example
    A byte-level tokenizer is saved straight after training, with `"decoder": null`. The ids of
    "a b" decode to "a Ġb".

    ## Fix
    Recommended. Replace the decoder by the inverse of the pipeline. Only decoded text changes.
    """
    if model_type(bundle) == "WordLevel" or not (loaded := pipeline(bundle)):
        return
    markings = list(_markings(bundle))
    broken = [marking for marking in markings if not _undoes(loaded, marking)]
    if not broken:
        return
    # Where only the bytes are left out, the author's other steps stay.
    extended = byte_aware_decoder(bundle) if broken == [_BYTES] and loaded.native.decoder else None
    decoder = extended or _inverse(bundle, loaded)
    trial = loaded.with_component("decoder", decoder)
    if not (evidence := _evidence(bundle, loaded, trial, broken)):
        return
    names = " or ".join(marking.name for marking in broken)
    subject = "the decoder does not" if loaded.native.decoder else "there is no decoder to"
    fix = Fix(
        title="Decode ids to the text that they came from",
        summary="Use the decoder that inverts the pipeline; ids stay, and decoded text changes.",
        edits=[SetValue(TOKENIZER, ("decoder",), decoder)],
        may_change=Aspect.DECODED,
        level=FixLevel.RECOMMENDED,
    )
    yield Problem(
        TOKENIZER,
        ("decoder",),
        f"{subject} undo {names}",
        evidence=[evidence],
        fix=fix if all(_undoes(trial, marking) for marking in markings) else None,
        advice="Write a decoder that undoes each step of the pipeline.",
        explains=["spaces-lost", "runtime-output-differs"],
    )


def _markings(bundle: Bundle) -> Iterator[_Marking]:
    if is_byte_level(bundle):
        yield _Marking("the byte-level symbols", ("a", "Ġb", "Ã©"), "a bé", "[^ -~]")
    elif space := _space_mark(bundle):
        sample = (f"{space}a", f"{space}b", "c")
        yield _Marking(f"the space mark {quote(space)}", sample, " ?a bc", re.escape(space))
    elif suffix := _affix(bundle, "end_of_word_suffix"):
        sample = (f"a{suffix}", "b", f"c{suffix}")
        yield _Marking(f"the word suffix {quote(suffix)}", sample, "a bc ?", re.escape(suffix))
    if prefix := _affix(bundle, "continuing_subword_prefix"):
        name = f"the subword prefix {quote(prefix)}"
        yield _Marking(name, ("a", f"{prefix}b"), "ab", f"^{re.escape(prefix)}")
    if _falls_back(bundle):
        yield _BYTES


def _undoes(loaded: Pipeline, marking: _Marking) -> bool:
    try:
        return bool(re.fullmatch(marking.decoded, loaded.decode_tokens(list(marking.sample))))
    except StepError:
        return True  # A decoder that fails is another defect.


def _affix(bundle: Bundle, key: str) -> str | None:
    affix = bundle.tokenizer.get("model", key)
    return affix if isinstance(affix, str) else None


def _falls_back(bundle: Bundle) -> bool:
    return bundle.tokenizer.get("model", "byte_fallback") is True and not is_byte_level(bundle)


def _space_mark(bundle: Bundle) -> str | None:
    for _, step in steps(bundle, "pre_tokenizer"):
        if step.get("type") == "Metaspace" and step["replacement"] != " ":
            return str(step["replacement"])
    for _, step in steps(bundle, "normalizer"):
        if follow(step, ("pattern", "String")) == " " and step.get("content") == "▁":
            return "▁"
    return None


def _inverse(bundle: Bundle, loaded: Pipeline) -> Step:
    chain: list[Step] = []
    space = None if is_byte_level(bundle) else _space_mark(bundle)
    if prefix := _affix(bundle, "continuing_subword_prefix"):
        if space or is_byte_level(bundle):
            chain.append(_replace(prefix, ""))
        else:
            chain.append({"type": "WordPiece", "prefix": prefix, "cleanup": True})
    if is_byte_level(bundle):
        chain.append(_BYTE_LEVEL)
    elif space:
        chain += _space_steps(space, loaded.pieces("a")[:1] != ["a"], _falls_back(bundle))
    else:
        if suffix := _affix(bundle, "end_of_word_suffix"):
            chain.append({"type": "BPEDecoder", "suffix": suffix})
        if _falls_back(bundle):
            chain += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    return chain[0] if len(chain) == 1 else {"type": "Sequence", "decoders": chain}


def _space_steps(space: str, prepends: bool, falls_back: bool) -> list[Step]:
    if not falls_back:
        # Both dialects' keys, so that old and new releases of tokenizers load it.
        dialects = {"add_prefix_space": prepends, "prepend_scheme": ("never", "always")[prepends]}
        return [{"type": "Metaspace", "replacement": space, **dialects}]
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    decoders = [_replace(space, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    return [*decoders, strip] if prepends else decoders


def _replace(old: str, new: str) -> Step:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def _evidence(
    bundle: Bundle, loaded: Pipeline, trial: Pipeline, broken: list[_Marking]
) -> Evidence | None:
    marked = re.compile("|".join(marking.mark for marking in broken))
    for text in probe_texts(bundle):
        try:
            tokens = loaded.encoding(text, special=False).tokens
        except StepError:
            continue
        actual, expected = loaded.decode_tokens(tokens), trial.decode_tokens(tokens)
        if actual != expected and any(map(marked.search, tokens)):
            return Evidence(text, actual, expected)
    return None

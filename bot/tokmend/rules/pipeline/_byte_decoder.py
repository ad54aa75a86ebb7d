"""Make a decoder turn `<0xNN>` pieces back into text."""

from typing import Any

from tokmend.rules import Bundle
from tokmend.tokenizer.steps import steps

_BYTE_FALLBACK = {"type": "ByteFallback"}
_SENTENCEPIECE_STEPS = (
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
    _BYTE_FALLBACK,
    {"type": "Fuse"},
    {"type": "Strip", "content": " ", "start": 1, "stop": 0},
)


def byte_aware_decoder(bundle: Bundle) -> dict[str, Any] | None:
    """Return the decoder of tokenizer.json with a ByteFallback step; None if it has one already."""
    existing = [step for _, step in steps(bundle, "decoder")]
    if any(step.get("type") == "ByteFallback" for step in existing):
        return None
    if not existing:
        return {"type": "Sequence", "decoders": list(_SENTENCEPIECE_STEPS)}
    # It needs the pieces one by one, and Metaspace loses the spaces if they are fused first.
    later = (i for i, step in enumerate(existing) if step.get("type") != "Replace")
    at = next(later, len(existing))
    return {"type": "Sequence", "decoders": [*existing[:at], _BYTE_FALLBACK, *existing[at:]]}

"""What the rules on real loaders share."""

from tokmend.core import folders
from tokmend.loaders.survey import Verdict
from tokmend.rules import Bundle, Evidence


def evidence_of(verdict: Verdict) -> Evidence:
    if verdict.disagreement:
        return verdict.disagreement.evidence
    return Evidence("", str(verdict.failure), loader=verdict.spec)


def place(bundle: Bundle) -> str:
    """No one value is at fault. A place that does not move keeps the finding's history whole."""
    candidates = (folders.TOKENIZER, folders.TOKENIZER_CONFIG)
    return next(filter(bundle.has, candidates), None) or next(
        filter(folders.defines_tokenizer, bundle.names())
    )

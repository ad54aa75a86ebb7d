"""What the rules on real loaders share."""

from tokmend.core import folders
from tokmend.loaders.results import LoaderResult
from tokmend.rules import Bundle, Evidence


def evidence_of(result: LoaderResult) -> Evidence:
    if result.disagreement:
        return result.disagreement.evidence
    return Evidence("", str(result.failure), loader=result.spec)


def place(bundle: Bundle) -> str:
    """No one value is at fault. A place that does not move keeps the finding's history whole."""
    candidates = (folders.TOKENIZER, folders.TOKENIZER_CONFIG)
    return next(filter(bundle.has, candidates), None) or next(
        filter(folders.defines_tokenizer, bundle.names())
    )

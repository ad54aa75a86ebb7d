from collections.abc import Iterator

from tokmend.core.findings import Severity
from tokmend.loaders.survey import survey
from tokmend.rules.base import Problem, rule
from tokmend.rules.loaders._problems import disagreement_problems, require_coverage
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.pipeline import pipeline


@rule(Severity.WARNING)
def runtime_disagreement(bundle: Bundle) -> Iterator[Problem]:
    """A real loader gives other ids than tokenizer.json, and no other rule explains why.

    ## What it finds
    A probe text that one of the loaders given with `--runtime` encodes differently, shortened to
    what matters. Without a tokenizer.json, loaders are compared with the oldest transformers
    among them. Where another rule knows the cause, its finding lists the loader instead.

    It is a note when the libraries would differ so on any repo: on control characters and recent
    code points or, for slow tokenizers and sentencepiece, on decomposed accents and on spaces at
    the ends of a text or beside an added token.

    ## Who is hurt
    Everyone who serves the model with another loader than it was trained with. Nothing fails;
    the model just reads ids that it did not learn.

    ## Example
    A class of transformers 5 that drops the space at the end of a text, which the file keeps.

    ## Fix
    None. Only the author knows which ids the model learned.
    """
    if not (verdicts := survey(bundle)):
        return
    yield from disagreement_problems(bundle, verdicts)
    require_coverage(verdicts)
    # If tokenizer.json does not load, there was nothing to compare with: this raises.
    pipeline(bundle)

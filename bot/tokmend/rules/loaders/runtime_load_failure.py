from collections.abc import Iterator

from tokmend.core.findings import Severity
from tokmend.loaders.survey import survey
from tokmend.rules.base import Problem, rule
from tokmend.rules.loaders._problems import failure_problems, require_coverage
from tokmend.tokenizer.bundle import Bundle


@rule(Severity.WARNING)
def runtime_load_failure(bundle: Bundle) -> Iterator[Problem]:
    """A real loader fails on the files, and no other rule explains why.

    ## What it finds
    An error, a panic or a crash in one of the loaders given with `--runtime`; without any, the
    rule does nothing. Where another rule knows the cause, its finding lists the loader instead.
    A loader that does not apply, such as one that would need the repo's own code, has not failed.

    ## Who is hurt
    Everyone who uses the loaders that the finding lists.

    ## Example
    A config.json that transformers 5 finds invalid, which stops `AutoTokenizer` too.

    ## Fix
    None. The finding quotes each loader's error.
    """
    verdicts = survey(bundle)
    yield from failure_problems(bundle, verdicts)
    require_coverage(verdicts)

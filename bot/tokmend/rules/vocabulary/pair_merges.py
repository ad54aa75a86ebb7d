from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER
from tokmend.jsonedit.edits import SetValue
from tokmend.rules import Bundle, Fix, FixLevel, Loaders, Problem, Severity, rule
from tokmend.rules._oldest import supports_tokenizers_below
from tokmend.tokenizer.formats import working_pipeline
from tokmend.tokenizer.merges import joined_merges

_PATH = ("model", "merges")
_READS_PAIRS = (0, 20)
_OLD = Loaders("tokenizers", below=_READS_PAIRS)


@rule(Severity.WARNING, fix=FixLevel.SAFE)
def pair_merges(bundle: Bundle) -> Iterator[Problem]:
    """Merges are stored as pairs, which the oldest supported loader cannot read.

    ## What it finds
    Merges written as `["a", "b"]`, when the settings or `--runtime` name a version of tokenizers
    below 0.20 or of transformers below 4.45. Pairs are today's format, so nothing is reported
    otherwise. Only pairs can express a part that holds a space: such a file is reported only when
    a loader that is run needs upgrading.

    ## Who is hurt
    Users of tokenizers below 0.20, who get an error about `ModelWrapper`, and old converters.

    ## Example
    A model is tuned and saved with a current transformers, and served with 4.44.

    ## Fix
    Safe. Write each merge as `"a b"`, which every release reads.
    """
    is_run = any(map(_OLD.covers, bundle.options.runtimes))
    if not (is_run or supports_tokenizers_below(bundle.options, _READS_PAIRS)):
        return
    if not isinstance(bundle.tokenizer.get(*_PATH, 0), list):
        return
    if joined := joined_merges(bundle.tokenizer.get(*_PATH)):
        yield Problem(
            TOKENIZER,
            _PATH,
            "merges are stored as pairs, which tokenizers below 0.20 cannot load",
            count=len(joined),
            fix=Fix(
                title="Make tokenizer.json load in tokenizers below 0.20",
                summary="Write each merge as one string. Upgrading to tokenizers 0.20 also helps.",
                edits=[SetValue(TOKENIZER, _PATH, joined)],
                level=FixLevel.SAFE,
            ),
            breaks=[_OLD],
        )
    elif is_run and working_pipeline(bundle):
        yield Problem(
            TOKENIZER,
            _PATH,
            "merges hold spaces, so they have to be pairs, which need tokenizers 0.20 or later",
            advice="Upgrade to tokenizers 0.20 (transformers 4.45) or later; the file is sound.",
            breaks=[_OLD],
        )

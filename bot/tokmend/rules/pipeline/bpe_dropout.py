from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER
from tokmend.jsonedit.edits import SetValue
from tokmend.loaders.answers import VARYING
from tokmend.loaders.observing import random_loaders
from tokmend.rules import Bundle, Evidence, Fix, FixLevel, Loaders, Problem, Severity, rule
from tokmend.rules._oldest import supports_tokenizers_below
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.probes import PLAIN_TEXTS
from tokmend.tokenizer.steps import model_type

_PATH = ("model", "dropout")
_READS_ZERO = (0, 20)


@rule(Severity.WARNING, fix=FixLevel.SAFE)
def bpe_dropout(bundle: Bundle) -> Iterator[Problem]:
    """BPE dropout is saved in tokenizer.json, so encoding is random.

    ## What it finds
    `model.dropout` above 0. It is an aid to training that skips merges at random. A dropout of 0.0
    does nothing, but tokenizers below 0.20 refuse it; that is reported only if the settings name
    so old a version.

    ## Who is hurt
    Everyone who uses the fast tokenizer: the same text gets other ids on each call. tokenizers
    1.0 refuses the file.

    ## Example
    `"dropout": 0.1`, left over from training.

    ## Fix
    Set it to null. That is safe for 0.0, and recommended for a dropout above 0; further training
    must turn it on again.
    """
    dropout = bundle.tokenizer.get(*_PATH)
    if type(dropout) not in (int, float) or model_type(bundle) != "BPE":
        return
    edits = [SetValue(TOKENIZER, _PATH, None)]
    if 0 < dropout <= 1 and (loaded := pipeline(bundle)):
        text = PLAIN_TEXTS[0]
        loaders: list[str | None] = [*random_loaders(bundle)] or [None]
        yield Problem(
            TOKENIZER,
            _PATH,
            f"each merge is skipped with probability {dropout:g}, so encoding is random",
            evidence=[
                Evidence(text, VARYING, loaded.encode(text), spec, observed=bool(spec))
                for spec in loaders
            ],
            fix=Fix(
                title="Give a text the same ids on every call",
                summary="Turn dropout off; a text then always gets the same ids, in training too.",
                edits=edits,
                level=FixLevel.RECOMMENDED,
            ),
            breaks=[Loaders("tokenizers", since=(1,))],
        )
    elif dropout == 0 and supports_tokenizers_below(bundle.options, _READS_ZERO):
        yield Problem(
            TOKENIZER,
            _PATH,
            "tokenizers below 0.20 cannot load a dropout of 0.0",
            fix=Fix(
                title="Load in tokenizers below 0.20",
                summary="Write no dropout as null.",
                edits=edits,
                level=FixLevel.SAFE,
            ),
            breaks=[Loaders("tokenizers", below=_READS_ZERO)],
        )

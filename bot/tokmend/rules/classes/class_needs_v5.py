from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.loaders import TRANSFORMERS_4
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.rules import Bundle, Fix, FixLevel, Problem, Severity, quote, rule
from tokmend.tokenizer.classes import (
    GENERIC,
    V5_GENERIC_NAMES,
    architecture_needs_v5,
    class_name,
    class_place,
    is_known_class,
    supports_v4,
)
from tokmend.tokenizer.declaring import PLAIN_INPUTS, declare, keep_prefix_space
from tokmend.tokenizer.model_config import has_remote_tokenizer


@rule(Severity.WARNING, fix=FixLevel.SAFE)
def class_needs_v5(bundle: Bundle) -> Iterator[Problem]:
    """The declared class exists only in transformers 5.

    ## What it finds
    A `tokenizer_class` that transformers 4 lacks, most often `TokenizersBackend`. The rule is
    silent if the architecture needs transformers 5 anyway, or if that is the oldest version that
    the settings ask for.

    ## Who is hurt
    Users of transformers 4 and of every tool that pins it: the tokenizer does not load.

    ## Example
    `"tokenizer_class": "TokenizersBackend"`, which transformers 5 writes when it saves.

    ## Fix
    Safe. It declares `PreTrainedTokenizerFast`, the name that both versions know for that class.
    It also names the model's inputs, so that transformers 4 returns the same ones as 5. It needs a
    tokenizer.json.
    """
    name = class_name(bundle)
    if not name or is_known_class(name, 4) or not is_known_class(name, 5):
        return
    # Transformers 5 accepts `Fast` after any name; where 4 knows the rest, that is a misspelling.
    if is_known_class(name.removesuffix("Fast"), 4):
        return
    if has_remote_tokenizer(bundle) or not supports_v4(bundle) or architecture_needs_v5(bundle):
        return
    fix = Fix(
        title="Load in transformers 4",
        summary=f"Declare {GENERIC}, which is the same class and loads in transformers 4 too.",
        edits=lambda: _edits(bundle),
        level=FixLevel.SAFE,
    )
    yield Problem(
        *class_place(bundle),
        f"transformers 4 cannot load the tokenizer: it has no class {quote(name)}",
        fix=fix if name in V5_GENERIC_NAMES and bundle.has(TOKENIZER) else None,
        advice=f"Provide a tokenizer.json and declare {GENERIC}, or require transformers 5.",
        breaks=[TRANSFORMERS_4],
        predicted=True,
    )


def _edits(bundle: Bundle) -> Iterator[Edit]:
    yield from declare(bundle, GENERIC)
    yield from keep_prefix_space(bundle)
    if not bundle.tokenizer_config.has("model_input_names"):
        yield SetValue(TOKENIZER_CONFIG, ("model_input_names",), list(PLAIN_INPUTS))

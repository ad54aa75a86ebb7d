from collections.abc import Iterator

from tokmend.rules import (
    TOKENIZER,
    Bundle,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    SetValue,
    Severity,
    rule,
)
from tokmend.tokenizer.steps import steps

_EMPTY_PATTERNS = ({"String": ""}, {"Regex": ""})
_ANY_CHARACTER = {"Regex": r"[\s\S]"}


@rule(Severity.NOTE, fix=FixLevel.SAFE)
def empty_split_pattern(bundle: Bundle) -> Iterator[Problem]:
    r"""The pre-tokenizer splits on the empty string, which tokenizers 1.0 refuses.

    ## What it finds
    A `Split` whose pattern is empty. Before 1.0 that cuts a text into its characters, so it is
    the usual way to build a tokenizer for DNA, proteins or single characters.

    ## Who is hurt
    Everyone on tokenizers 1.0 or later, where the file does not load. transformers does not run on
    those releases yet, so this is a note unless one of them is among the runtimes.

    ## Example
    `Split("", "isolated")` fails with "an empty pattern matches everywhere".

    ## Fix
    Safe. Isolate each match of `[\s\S]`, which cuts a text in the same places in every release.
    """
    for path, step in steps(bundle, "pre_tokenizer"):
        if step.get("type") != "Split" or step.get("pattern") not in _EMPTY_PATTERNS:
            continue
        wanted = {"pattern": _ANY_CHARACTER, "behavior": "Isolated", "invert": False}
        fix = Fix(
            title="Load in tokenizers 1.0",
            summary="Split on a pattern that matches each character; the ids stay the same.",
            edits=[
                SetValue(TOKENIZER, (*path, key), value)
                for key, value in wanted.items()
                if step.get(key) != value
            ],
            level=FixLevel.SAFE,
        )
        # Every other behaviour gives single characters.
        drops_everything = step.get("behavior") == "Removed" and step.get("invert") is True
        yield Problem(
            TOKENIZER,
            (*path, "pattern"),
            "the text is split on an empty pattern, which tokenizers 1.0 refuses",
            fix=None if drops_everything else fix,
            advice="This step drops the whole text; write the pattern that was meant.",
            breaks=[Loaders("tokenizers", since=(1,))],
        )

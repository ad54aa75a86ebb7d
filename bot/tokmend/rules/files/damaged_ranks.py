from collections.abc import Iterator

from tokmend.rules import Bundle, Loaders, Problem, Severity, rule
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.formats import formats_in, main_format
from tokmend.tokenizer.formats.ranks import DamagedError


@rule(Severity.ERROR)
def damaged_ranks(bundle: Bundle) -> Iterator[Problem]:
    """A tiktoken table or a tekken.json cannot be used.

    ## What it finds
    A line that is not a token in base64 and a rank, a token or a rank that is there twice, and an
    empty table. In tekken.json also a missing or mistyped key, ranks out of order, and sizes that
    the tokens do not fill. More than 2,000,000 tokens, or one of more than 4,096 bytes, are past
    tokmend's limits.

    ## Who is hurt
    Everyone who loads the file, with tiktoken, mistral-common or transformers.

    ## Example
    A download that ended in the middle of a line.

    ## Fix
    None. Restore the file from its source.
    """
    for held in formats_in(bundle):
        if held.standalone or held.read_by_class:
            continue
        try:
            held.vocabulary()
        except DamagedError as error:
            is_main = held == main_format(bundle)
            yield Problem(
                held.file,
                error.path,
                f"the file is damaged: {error.fault}",
                advice="Restore the file from its source.",
                breaks=[Loaders(held.library), *([Loaders("transformers")] if is_main else [])],
                line=error.line,
            )
        except UnreadableError:
            continue  # `invalid-json`, `lfs-pointer` or `load-failure` reports it.

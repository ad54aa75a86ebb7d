from collections.abc import Iterator
from itertools import pairwise

from tokmend.rules import Bundle, Problem, Severity, counted, main_format, rule
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.tokens import config_added_tokens, legacy_added_tokens, pipeline_added_tokens


@rule(Severity.WARNING)
def vocab_holes(bundle: Bundle) -> Iterator[Problem]:
    """The vocabulary's ids skip some numbers.

    ## What it finds
    Ids below the highest that belong to no token, in `model.vocab` or vocab.json. An id that an
    added token declares is not a hole.

    ## Who is hurt
    Whoever adds a token or sizes an embedding table from `len(tokenizer)`: the count is lower than
    the highest id, so the new token gets a taken id. Saving warns that the vocabulary "contains
    holes".

    ## Example
    A token was deleted from the vocabulary by hand, and the later ids were kept.

    ## Fix
    None. Put back what was deleted, or a placeholder; never renumber a trained model's tokens.
    """
    vocabulary = base_vocabulary(bundle)
    if not vocabulary or vocabulary.listed is not None or vocabulary.max_id < vocabulary.id_count:
        return
    if main_format(bundle).standalone:
        added = pipeline_added_tokens(bundle)
    else:
        added = config_added_tokens(bundle) + legacy_added_tokens(bundle)
    used = {*vocabulary.ids.values(), *(entry.id or 0 for entry in added)}
    ids = [-1, *sorted(token_id for token_id in used if 0 <= token_id <= vocabulary.max_id)]
    if holes := [(low + 1, high) for low, high in pairwise(ids) if high > low + 1]:
        missing = sum(end - start for start, end in holes)
        after = vocabulary.tokens.get(holes[0][1])
        yield Problem(
            vocabulary.file,
            vocabulary.path if after is None else vocabulary.path_of(after),
            f"no token has id {holes[0][0]}; the vocabulary skips {counted(missing, 'id')} "
            f"below its highest, {vocabulary.max_id}",
            count=min(missing, 2**31 - 1),
            advice="Put the missing tokens back, or fill their ids with placeholders.",
        )

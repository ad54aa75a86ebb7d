from collections.abc import Iterator

from tokmend.core.folders import is_sentencepiece
from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Loaders, Problem, Severity, quote, rule
from tokmend.tokenizer.formats import formats_in, main_format
from tokmend.tokenizer.tokens import assigned_ids, pipeline_added_tokens
from tokmend.tokenizer.vocabulary import Vocabulary

_ADVICE = (
    "Give the copy that the model does not use a new, unused name. "
    "Do not delete it: in a list, that shifts every later id."
)


@rule(Severity.ERROR, formats=ANY_FORMAT)
def duplicate_token(bundle: Bundle) -> Iterator[Problem]:
    """A token is listed twice, or two tokens share an id.

    ## What it finds
    A repeated line in vocab.txt, piece in a Unigram model or key in a vocabulary; and one id given
    to two tokens, as happens to added tokens after a hole.

    ## Who is hurt
    Everyone. Loaders keep the last copy, so the first id can never be produced, and the size comes
    out too small, which gives the next added token a taken id. Of two tokens with one id, saving
    drops one.

    ## Example
    Lines 1,001 and 4,000 of vocab.txt both read `the`.

    ## Fix
    None. Only the author knows which id the model learnt.
    """
    # sentencepiece itself refuses a model with a repeated piece.
    tables = (
        source.vocabulary() for source in formats_in(bundle) if not is_sentencepiece(source.file)
    )
    for vocabulary in filter(None, tables):
        if found := _repeated(bundle, vocabulary) or _shared_id(bundle, vocabulary):
            yield found
            # The other files repeat the same vocabulary, and so the same defect.
            return


def _repeated(bundle: Bundle, vocabulary: Vocabulary) -> Problem | None:
    if vocabulary.listed is not None:
        return _repeated_item(vocabulary) if len(vocabulary.ids) < vocabulary.count else None
    repeated = bundle.json(vocabulary.file).parsed.repeated
    if not (keys := [key for key in repeated if key.path[:-1] == vocabulary.path]):
        return None
    token = str(keys[0].path[-1])
    return Problem(
        vocabulary.file,
        keys[0].path,
        f"{quote(token)} is repeated, and loads as id {vocabulary.ids[token]}{_more(len(keys))}",
        count=len(keys),
        advice=_ADVICE,
        explains=["vocab-holes"],
        offset=keys[0].offset,
    )


def _repeated_item(vocabulary: Vocabulary) -> Problem | None:
    listed = list(vocabulary.listed or ())
    while listed and not listed[-1]:  # Blank lines at the end shift nothing.
        listed.pop()
    lost = [i for i, token in enumerate(listed) if i != vocabulary.ids[token] < len(listed)]
    if not lost:
        return None
    token = listed[lost[0]]
    kept = vocabulary.ids[token]
    return Problem(
        vocabulary.file,
        vocabulary.path_of(token),
        f"{quote(token)} is listed as both id {lost[0]} and id {kept}{_more(len(lost))}",
        count=len(lost),
        advice=_ADVICE,
        explains=["vocab-holes"],
        breaks=[Loaders("llama.cpp")],
        line=None if vocabulary.path else kept + 1,
    )


def _shared_id(bundle: Bundle, vocabulary: Vocabulary) -> Problem | None:
    if vocabulary.id_count < len(vocabulary.ids):
        ids = vocabulary.ids.items()
        clashes = [(t, i, vocabulary.path_of(t)) for t, i in ids if vocabulary.tokens[i] != t]
    elif vocabulary.file == main_format(bundle).file and vocabulary.max_id >= vocabulary.count:
        assigned = assigned_ids(bundle)
        clashes = [
            (entry.content, entry.id, entry.path)
            for entry in pipeline_added_tokens(bundle)
            if entry.id is not None
            and assigned.get(entry.content) == entry.id
            and vocabulary.tokens.get(entry.id, entry.content) != entry.content
        ]
    else:
        return None
    if not clashes:
        return None
    token, token_id, path = clashes[0]
    other = vocabulary.tokens[token_id]
    return Problem(
        vocabulary.file,
        path,
        f"{quote(token)} and {quote(other)} share id {token_id}{_more(len(clashes))}",
        count=len(clashes),
        evidence=[Evidence(name, (token_id,)) for name in (token, other) if 0 <= token_id < 2**32],
        advice="Give the token that the model did not learn at this id an id of its own.",
        explains=["vocab-holes"],
    )


def _more(count: int) -> str:
    return f" (and {count - 1:,} more like it)" if count > 1 else ""

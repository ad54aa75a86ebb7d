"""Tell from a WordPiece vocabulary whether its text was lower-cased before training."""

import re

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.tokens import token_table

_MARKER = re.compile(r"\[.*\]|<.*>")
_ACCENTED = re.compile("[àáâãäåçèéêëìíîïñòóôõöùúûü]")
# Uncased vocabularies can hold a few capitals that were put in by hand, such as the alphabet.
_LEAST_CASED_SHARE = 0.01


def is_cased(bundle: Bundle) -> bool | None:
    """None when it has capitals, but too few to tell."""
    if (vocabulary := base_vocabulary(bundle)) is None:
        return None

    def work_out() -> bool | None:
        upper = (token for token in vocabulary.ids if token != token.lower())
        capitalised = [token for token in upper if not _MARKER.fullmatch(token)]
        # A file that was saved in the wrong encoding is full of capitals, but in no words.
        words = [token for token in capitalised if token.removeprefix("##").isalpha()]
        if len(words) > _LEAST_CASED_SHARE * vocabulary.count:
            return True
        return None if capitalised else False

    return bundle.fact(vocabulary.file, is_cased, work_out)


def inferred_casing(bundle: Bundle) -> dict[str, bool]:
    """Training lower-cases and strips accents before it counts, so the tokens show both."""
    if (cased := is_cased(bundle)) is not False:
        return {"do_lower_case": False} if cased else {}
    accented = any(map(_ACCENTED.search, token_table(bundle).base.ids))
    return {"do_lower_case": True} | ({"strip_accents": False} if accented else {})

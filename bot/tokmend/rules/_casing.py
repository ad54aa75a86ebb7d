"""Tell from a WordPiece vocabulary whether its text was lower-cased before training."""

import re

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.vocabulary import base_vocabulary

_MARKER = re.compile(r"\[.*\]|<.*>")
# Uncased vocabularies can hold a few capitals that were put in by hand, such as the alphabet.
_LEAST_CASED_SHARE = 0.01


def is_cased(bundle: Bundle) -> bool | None:
    """None when it has capitals, but too few to tell."""
    if (vocabulary := base_vocabulary(bundle)) is None:
        return None

    def work_out() -> bool | None:
        upper = (token for token in vocabulary.ids if token != token.lower())
        capitalised = [token for token in upper if not _MARKER.fullmatch(token)]
        if len(capitalised) > _LEAST_CASED_SHARE * vocabulary.count:
            return True
        return None if capitalised else False

    return bundle.fact(vocabulary.file, is_cased, work_out)

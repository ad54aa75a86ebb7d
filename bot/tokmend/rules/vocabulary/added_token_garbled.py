import re
from collections.abc import Iterator

from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Problem, Severity, quote, rule
from tokmend.tokenizer.byte_tokens import SYMBOLS
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.steps import step_types
from tokmend.tokenizer.tokens import pipeline_added_tokens

_ALPHABET = frozenset(SYMBOLS)
# A line feed is left out: "Ċ" in an added token is nearly always meant as one.
_DAMAGE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffd]")


@rule(Severity.WARNING, formats=ANY_FORMAT)
def added_token_garbled(bundle: Bundle) -> Iterator[Problem]:
    """The ByteLevel decoder turns the accented letters of an added token into junk.

    ## What it finds
    An added token whose characters all belong to the byte-level alphabet, some of them beyond
    ASCII. The decoder takes each for a byte. Decoding confirms it; a token that is written in that
    alphabet on purpose, and so decodes to ordinary text, is not reported.

    ## Who is hurt
    Everyone who reads what the model generates with the token.

    ## Example
    The added token "café" decodes to "caf" and a replacement character.

    ## Fix
    None. Leave such words to the model's merges, or train them into its vocabulary.
    """
    if "ByteLevel" not in step_types(bundle, "decoder"):
        return
    suspects = [
        entry
        for entry in pipeline_added_tokens(bundle)
        if not entry.content.isascii() and _ALPHABET.issuperset(entry.content)
    ]
    if not suspects or not (loaded := pipeline(bundle)):
        return
    decoded = ((entry, loaded.decode_tokens([entry.content])) for entry in suspects)
    garbled = [(entry, text) for entry, text in decoded if _DAMAGE.search(text) and text.strip()]
    if garbled:
        first, text = garbled[0]
        more = f" ({len(garbled):,} tokens do)" if len(garbled) > 1 else ""
        yield Problem(
            first.file,
            (*first.path, "content"),
            f"the added token {quote(first.content)} decodes wrongly{more}",
            count=len(garbled),
            evidence=[Evidence(first.content, text, first.content)],
            advice="Leave such words to the model's merges, or train them into its vocabulary.",
        )

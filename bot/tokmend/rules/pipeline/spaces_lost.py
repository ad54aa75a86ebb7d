from collections.abc import Iterator

from tokmend.rules import Bundle, Evidence, Problem, Severity, StepError, main_format, rule
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.pipeline import Pipeline

_TEXT = "the quick brown fox jumps over the lazy dog"


@rule(Severity.WARNING)
def spaces_lost(bundle: Bundle) -> Iterator[Problem]:
    """Text comes back from encoding and decoding with its words run together.

    ## What it finds
    A sentence that decodes to its own letters without any space. Either a step drops the spaces
    before the model sees them, or the vocabulary has no token for them. Where the ids keep the
    spaces and only the decoder loses them, `decoder-mismatch` reports it.

    ## Who is hurt
    Everyone who reads what the model generates. Where the ids lack the spaces, the model cannot
    tell "a part" from "apart" either.

    ## Example
    A `Whitespace` pre-tokenizer with a `ByteLevel` decoder: "the dog" decodes to "thedog".

    ## Fix
    None. Keeping the spaces changes every text's ids, so the model has to be trained again.
    """
    if not (loaded := pipeline(bundle)):
        return
    try:
        decoded = loaded.decode(loaded.encode(_TEXT, special=False))
    except StepError:
        return  # That is for `encode-failure` to report.
    if decoded.strip().lower() == _TEXT.replace(" ", ""):
        yield Problem(
            main_format(bundle).file,
            (_step_at_fault(loaded),),
            "every space is lost when a text is encoded and decoded",
            evidence=[Evidence(_TEXT, decoded, _TEXT)],
            advice="Use a pre-tokenizer that marks spaces, such as ByteLevel or Metaspace, with "
            "the decoder of the same name.",
            explains=["runtime-output-differs"],
        )


def _step_at_fault(loaded: Pipeline) -> str:
    if loaded.normalize("a b") == loaded.normalize("ab"):
        return "normalizer"
    if "".join(loaded.pieces("a b")) == "".join(loaded.pieces("ab")):
        return "pre_tokenizer"
    return "model" if loaded.encode("a  b") == loaded.encode("a b") else "decoder"

"""Encode a text, or a corpus, with each tokenizer of a target."""

from itertools import chain

from msgspec.structs import replace

from tokmend.compare.corpus import CorpusRequest, measure_corpus
from tokmend.compare.encodings import EncodeRequest, EncodeResult, encode_text
from tokmend.core.arguments import StrPath, option
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.options import LintOptions, loaders_not_run
from tokmend.core.snapshots import NotCheckedError
from tokmend.targets.live import name_of
from tokmend.targets.session import Session

MAX_TEXT_LENGTH = 100_000


def encode_target(
    session: Session, target: StrPath, text: str | None, options: LintOptions
) -> EncodeResult:
    """Encode the text or, for None, the corpus in `options`."""
    result = EncodeResult(target=name_of(target), text=text or "", status=Status.CHECKED)
    _require_text(result.text)
    try:
        if not (folders := session.read(target).folders):
            raise NotCheckedError(Status.NO_TOKENIZER, "there is no tokenizer")
        if text is None:
            measured = session.map(measure_corpus, folders, CorpusRequest(options))
            done = replace(result, corpus=tuple(chain.from_iterable(measured)))
        else:
            encoded = session.map(encode_text, folders, EncodeRequest(text, options.runtimes))
            done = replace(result, encodings=tuple(chain.from_iterable(encoded)))
        _require_a_loader([row.skipped for row in done.encodings or done.corpus])
    except NotCheckedError as error:
        return replace(result, status=error.status, reason=str(error))
    absent = loaders_not_run(options, folders)
    return replace(done, status=Status.ERROR, reason=absent) if absent else done


def _require_a_loader(skips: list[str | None]) -> None:
    if all(skips):
        advice = f". Try {option('runtimes', 'transformers-4-to-5')}" if len(skips) == 1 else ""
        raise NotCheckedError(Status.ERROR, f"no loader applies: {skips[-1]}{advice}")


def _require_text(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise TokmendError(
            f"the text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}"
        )
    try:
        text.encode()
    except UnicodeEncodeError:
        raise TokmendError("the text is not valid UTF-8") from None

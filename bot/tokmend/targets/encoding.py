"""Encode a text with each tokenizer of a target."""

from os import fspath

from tokmend.compare.encodings import EncodeRequest, EncodeResult, encode_text
from tokmend.core.arguments import StrPath, option
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.options import LintOptions, loaders_not_run
from tokmend.core.snapshots import NotCheckedError
from tokmend.targets.session import Session

MAX_TEXT_LENGTH = 100_000


def encode_target(
    session: Session, target: StrPath, text: str, options: LintOptions
) -> EncodeResult:
    typed = fspath(target)
    _require_text(text)
    try:
        folders = session.read(target).folders
        found = session.map(encode_text, folders, EncodeRequest(text, options.runtimes))
        encodings = tuple(encoding for encodings in found for encoding in encodings)
        if not found:
            raise NotCheckedError(Status.NO_TOKENIZER, "there is no tokenizer")
        if all(each.skipped for each in encodings):
            reason = f"no loader applies: {encodings[-1].skipped}"
            advice = f". Try {option('runtimes', 'transformers-4-to-5')}"
            raise NotCheckedError(Status.ERROR, reason + (advice if len(encodings) == 1 else ""))
    except NotCheckedError as error:
        return EncodeResult(target=typed, text=text, status=error.status, reason=str(error))
    absent = loaders_not_run(options, folders)
    status = Status.ERROR if absent else Status.CHECKED
    return EncodeResult(target=typed, text=text, status=status, reason=absent, encodings=encodings)


def _require_text(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise TokmendError(
            f"the text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}"
        )
    try:
        text.encode()
    except UnicodeEncodeError:
        raise TokmendError("the text is not valid UTF-8") from None

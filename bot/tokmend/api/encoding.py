"""Show how each loader encodes a text."""

import asyncio
from collections.abc import Iterable
from os import fspath

from tokmend.api.checking import resolve_plan
from tokmend.compare.encodings import EncodeRequest, EncodeResult, Encoding, encode_text
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError
from tokmend.targets.session import StrPath, open_session, run_to_end, settings_for

MAX_TEXT_LENGTH = 100_000


def encode(
    target: StrPath, text: str, *, runtimes: Iterable[str] = (), config: StrPath | None = None
) -> EncodeResult:
    """Encode a text with each tokenizer of a target: by its own file, and under each runtime.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    _require_text(text)
    settings = settings_for(target, config)
    request = EncodeRequest(text, resolve_plan(settings, runtimes=runtimes).options.runtimes)

    async def run() -> list[Encoding]:
        async with open_session(settings) as session:
            snapshot = await session.snapshot(target)
            jobs = [session.workers.submit(encode_text, f, request) for f in snapshot.folders]
            found = await asyncio.gather(*map(asyncio.wrap_future, jobs))
        if not found:
            raise NotCheckedError(Status.NO_TOKENIZER, "there is no tokenizer")
        return [encoding for encodings in found for encoding in encodings]

    try:
        encodings = run_to_end(run())
        _require_a_loader(encodings)
    except NotCheckedError as error:
        return EncodeResult(
            target=fspath(target), text=text, status=error.status, reason=str(error)
        )
    return EncodeResult(
        target=fspath(target), text=text, status=Status.CHECKED, encodings=tuple(encodings)
    )


def _require_text(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise TokmendError(
            f"the text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}"
        )
    try:
        text.encode()
    except UnicodeEncodeError:
        raise TokmendError("the text is not valid UTF-8") from None


def _require_a_loader(encodings: list[Encoding]) -> None:
    if all(each.skipped for each in encodings):
        reason = f"no loader applies: {encodings[-1].skipped}"
        advice = ". Try --runtime transformers-4-to-5" if len(encodings) == 1 else ""
        raise NotCheckedError(Status.ERROR, reason + advice)

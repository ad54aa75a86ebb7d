"""Mend a tokenizer.json that does not load, from the sentencepiece model beside it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel
from tokmend.core.folders import TOKENIZER
from tokmend.core.text import quote
from tokmend.loaders.generating import conversion_edits, plan_conversion, prove_conversion
from tokmend.processes.guard import StepError
from tokmend.rules.base import Fix
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.conversion import Conversion
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.formats.sentencepiece import SentencepieceFile, load_sentencepiece
from tokmend.tokenizer.formats.wrong_formats import LFS_POINTER, wrong_format
from tokmend.tokenizer.operation import Aspect
from tokmend.tokenizer.tokens import token_table

# These are found in the text, since the file may not parse. Tokens with escapes are passed over.
_ADDED_TOKEN = re.compile(r'"id":\s*(\d{1,9}),\s*"content":\s*"([^"\\]+)"')
_VOCABULARY_ENTRY = re.compile(r'"([^"\\]+)":\s*(\d{1,9})\s*,')
_LEAST_SHARED = 0.95


def regeneration_fix(bundle: Bundle) -> Fix | None:
    """Return the fix that makes the file anew, if it is broken and a sound model lies beside it."""
    # Behind a pointer lies the real file, which only has to be fetched.
    if not bundle.has(TOKENIZER) or wrong_format(bundle, TOKENIZER) == LFS_POINTER:
        return None
    if not SentencepieceFile.files(bundle) or working_pipeline(bundle):
        return None
    with suppress(UnreadableError, StepError):
        rest = bundle.without(TOKENIZER)
        if isinstance(model := main_format(rest), SentencepieceFile):
            load_sentencepiece(rest, model.file)
            if planned := plan_conversion(rest):
                return Fix(
                    title=f"Make {TOKENIZER} anew from {model.file}",
                    summary=f"Replace the broken file: write {planned.what}.",
                    edits=partial(conversion_edits, planned),
                    prove=partial(_prove, bundle, planned),
                    may_change=~Aspect.NOTHING,
                    reveals=planned.reveals,
                    level=FixLevel.RECOMMENDED,
                )
    return None


def _prove(broken: Bundle, planned: Conversion, after: Bundle) -> Iterator[str]:
    """What can still be read of the broken file must agree with the new one."""
    text, table = broken.content(TOKENIZER).decode(errors="replace"), token_table(after)
    for token_id, token in _ADDED_TOKEN.findall(text):
        if table.id_of(token) != int(token_id):
            reason = f"only the broken file gives {quote(token)} the id {token_id}"
            raise RefusedError(reason)
    entries = _VOCABULARY_ENTRY.findall(text.partition('"vocab"')[2])
    shared = sum(table.id_of(token) == int(token_id) for token, token_id in entries)
    is_larger = any(int(token_id) > table.max_id for _, token_id in entries)
    if is_larger or shared < _LEAST_SHARED * len(entries):
        raise RefusedError("the broken file has another vocabulary than the model beside it")
    yield from prove_conversion(planned, after)

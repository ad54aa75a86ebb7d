import codecs
import re
from collections.abc import Iterator
from typing import Any

from tokmend.core.folders import MERGES_TXT, VOCAB_JSON
from tokmend.jsonedit.edits import Splice
from tokmend.rules import (
    Aspect,
    Bundle,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    Severity,
    counted,
    main_format,
    quote,
    rule,
)
from tokmend.rules._recoding import recoding_fix
from tokmend.tokenizer.classes import resolved_class
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.formats.vocab_files import text_merges
from tokmend.tokenizer.formats.wrong_formats import wrong_format
from tokmend.tokenizer.merges import unmade_tokens

_HEADER = b"#version: 0.2"
# In transformers 4 these classes drop the first and the last line, whatever they hold.
_BY_POSITION = re.compile(r"(GPT2|Roberta|Bart|Longformer|CodeGen|LED|Mvp|Deberta)Tokenizer")
# A few tokens may have been put into a vocabulary by hand.
_LEAST_UNMADE_SHARE = 0.005
_ALL, _V4, _V5 = (
    Loaders("transformers"),
    Loaders("transformers", below=(5,)),
    Loaders("transformers", since=(5,)),
)


@rule(Severity.ERROR, fix=FixLevel.SAFE)
def damaged_merges(bundle: Bundle) -> Iterator[Problem]:
    """merges.txt is empty, cut short, or saved in a way that loaders do not read.

    ## What it finds
    In a byte-level folder without tokenizer.json: a merges.txt that lacks the merges for a part of
    the vocabulary, is not UTF-8, or has a byte order mark or a blank line. For the GPT-2 and
    RoBERTa families it also finds a missing `#version` line or final line break.

    ## Who is hurt
    With merges missing, every loader silently cuts words into smaller pieces. A blank line or
    UTF-16 stops transformers, and a byte order mark stops transformers 5. Transformers 4 drops the
    first and the last line, so without the header or the line break it loses a merge.

    ## Example
    An upload was interrupted, and merges.txt has 20,000 of its 50,000 lines.

    ## Fix
    Safe: recodes the file, and removes the mark and the blank lines. Adding the header or the
    line break is unsafe, as transformers 4 then uses one more merge. Lost merges have no fix.
    """
    main = main_format(bundle)
    if main.file != VOCAB_JSON or not main.byte_tokens() or wrong_format(bundle, MERGES_TXT):
        return
    content = bundle.content(MERGES_TXT)
    if problem := _unreadable(content) or _incomplete(bundle) or _misread(bundle, content):
        yield problem


def _unreadable(content: bytes) -> Problem | None:
    if fix := recoding_fix(MERGES_TXT, content, _tidy):
        return _problem("the file is UTF-16, which no loader reads", fix=fix, breaks=[_ALL])
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        return _problem("the file is not UTF-8, or is cut inside a character", line, breaks=[_ALL])
    return None


def _incomplete(bundle: Bundle) -> Problem | None:
    merges, table = text_merges(bundle), base_vocabulary(bundle)
    if not (merges and table):
        return None
    pairs = merges.pairs()
    unmade = unmade_tokens(pairs, table.ids)
    if len(unmade) <= _LEAST_UNMADE_SHARE * table.count:
        return None
    state = f"ends after {counted(len(pairs), 'merge')}" if pairs else "has no merges"
    message = (
        f"the file {state}, so {counted(len(unmade), 'token')} of {VOCAB_JSON} can never be "
        f"produced, such as {quote(unmade[0])}"
    )
    # Neither the last line, if it is cut, nor a tokenizer.json made from these is the cause.
    symptoms = ["invalid-merge", "missing-tokenizer-file"]
    line = max(1, len(merges.entries))
    return _problem(message, line, count=len(unmade), explains=symptoms, breaks=[_ALL])


def _misread(bundle: Bundle, content: bytes) -> Problem | None:
    found = resolved_class(bundle, 4)
    by_position = bool(found and _BY_POSITION.fullmatch(found.name))
    lines = content.splitlines()
    blank = next((number for number, line in enumerate(lines, 1) if not line.strip()), None)
    if blank or content.startswith(codecs.BOM_UTF8):
        fatal = bool(blank and by_position)
        fault = f"line {blank:,} is blank" if blank else "the file starts with a byte order mark"
        return _problem(
            f"{fault}, so transformers{'' if fatal else ' 5'} cannot load the tokenizer",
            blank or 1,
            fix=Fix(
                title="Make merges.txt load",
                summary="Remove what is not a merge from merges.txt.",
                edits=[Splice(MERGES_TXT, 0, len(content), _tidy(content))],
                level=FixLevel.SAFE,
            ),
            severity=None if fatal else Severity.WARNING,
            explains=["invalid-merge"],
            breaks=[_ALL if fatal else _V5],
        )
    if not (by_position and any(not line.startswith(b"#version") for line in lines)):
        return None
    newline, end = b"\r\n" if b"\r\n" in content else b"\n", len(content)
    edits = []
    if not content.startswith(b"#version"):
        edits.append(Splice(MERGES_TXT, 0, 0, _HEADER + newline))
    if not content.endswith(b"\n"):
        edits.append(Splice(MERGES_TXT, end, end, newline))
    if not edits:
        return None
    lacking, which = ("final line break", "last") if edits[0].start else ("#version line", "first")
    return _problem(
        f"the file has no {lacking}, so transformers 4 drops its {which} merge",
        len(lines) if edits[0].start else 1,
        fix=Fix(
            title="Make transformers 4 use every merge",
            summary=f"Add the {lacking} to merges.txt; transformers 4 then uses every merge.",
            edits=edits,
            may_change=Aspect.IDS,
            level=FixLevel.RECOMMENDED,
        ),
        severity=Severity.WARNING,
        alters=[_V4],
    )


def _tidy(content: bytes) -> bytes:
    lines = content.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    return b"".join(line for line in lines if line.strip())


def _problem(message: str, line: int = 1, **details: Any) -> Problem:
    advice = "Restore the file from its source."
    return Problem(MERGES_TXT, (), message, line=line, advice=advice, **details)

from collections.abc import Iterator

from tokmend.core.folders import VOCAB_JSON
from tokmend.jsonedit.edits import Splice
from tokmend.jsonedit.parsing import JsonFlaw, RepeatedKey
from tokmend.jsonedit.spans import line_and_column
from tokmend.rules import TOKENIZER, Bundle, Fix, FixLevel, Problem, Severity, quote, rule
from tokmend.rules.files._slips import slip_repair
from tokmend.rules.files._symptoms import broken_by, symptoms_of
from tokmend.tokenizer.bundle import JsonFile
from tokmend.tokenizer.formats.wrong_formats import wrong_format


@rule(Severity.ERROR, fix=FixLevel.SAFE)
def invalid_json(bundle: Bundle) -> Iterator[Problem]:
    """A file is not valid JSON.

    ## What it finds
    Syntax errors, a cut-off file, a byte order mark, an encoding other than UTF-8, and a document
    that is not an object. What mainstream loaders accept is only a warning: a repeated key, and
    `NaN` or `Infinity` outside tokenizer.json.

    ## Who is hurt
    Everyone, if the file does not parse. `Infinity` and repeated keys hurt only readers in other
    languages than Python, which reject the one and disagree on the other.

    ## Example
    ```json
    {"eos_token": "</s>", /* added by hand */ "pad_token": "<pad>",}
    ```

    ## Fix
    Safe: removes a byte order mark, comments and trailing commas, or recodes UTF-16, when that
    makes the file valid. It also mends Python's `True`, `False` and `None`, and a comma that is
    missing before a key on a new line. No value changes. Anything else needs the author.
    """
    for name in bundle.names():
        if not name.endswith(".json") or (file := bundle.json(name)).flawless:
            continue
        if wrong_format(bundle, name):
            continue
        parsed = file.parsed
        if parsed.flaw:
            yield _flawed(bundle, file, parsed.flaw)
        elif not file.readable and name != VOCAB_JSON:
            yield Problem(
                name,
                (),
                "the document is not a JSON object",
                advice="Restore the file from its source.",
                explains=symptoms_of(name),
                breaks=broken_by(name),
                offset=0,
            )
        elif repeated := [key for key in parsed.repeated if not _is_token(name, key)]:
            yield _repeated(bundle, name, repeated)


def _flawed(bundle: Bundle, file: JsonFile, flaw: JsonFlaw) -> Problem:
    name, fatal = file.name, not file.readable
    repair = flaw.repair or (slip_repair(bundle.content(name)) if fatal else ())
    fix = Fix(
        title=f"Make {name} valid JSON",
        summary="Remove what JSON does not allow; no value changes."
        if flaw.repair
        else "Spell the values as JSON does; no value changes.",
        level=FixLevel.SAFE,
        edits=[Splice(name, *replacement) for replacement in repair],
    )
    return Problem(
        name,
        (),
        f"the file {flaw.description}, {_place(bundle, name, flaw.offset)}",
        count=max(1, len(repair)),
        fix=fix if repair else None,
        advice="Correct the file, or restore it from its source."
        if fatal
        else "Python reads this value, but stricter parsers reject the file.",
        severity=Severity.ERROR if fatal else Severity.WARNING,
        explains=symptoms_of(name) if fatal else (),
        breaks=broken_by(name) if fatal else (),
        offset=flaw.offset,
    )


def _repeated(bundle: Bundle, name: str, repeated: list[RepeatedKey]) -> Problem:
    first = repeated[0]
    return Problem(
        name,
        first.path,
        f"the key {quote(first.path[-1])} is repeated, {_place(bundle, name, first.offset)}",
        count=len(repeated),
        advice="Delete the copy that is wrong; Python uses the last one.",
        severity=Severity.WARNING,
        offset=first.offset,
    )


def _is_token(name: str, key: RepeatedKey) -> bool:
    """A repeated token is for `duplicate-token` to report."""
    return (name, key.path[:-1]) in ((TOKENIZER, ("model", "vocab")), (VOCAB_JSON, ()))


def _place(bundle: Bundle, name: str, offset: int) -> str:
    line, column = line_and_column(bundle.content(name), offset)
    return f"at line {line}, column {column}"

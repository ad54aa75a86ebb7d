"""What an owner reads: a pull request's title and description, and a withdrawal's comment."""

import re
from collections.abc import Iterator, Sequence

from tokmend import __version__
from tokmend.core.evidence import evidence_lines
from tokmend.core.findings import Evidence, Safety
from tokmend.core.patches import AppliedFix, Change, LoaderEffect, Patch, Verified
from tokmend.core.text import counted, markdown_code, markdown_text, printable, shorten
from tokmend.publish import markers
from tokmend.publish.lifecycle import WITHDRAWAL_REASONS
from tokmend.publish.policy import OPT_OUT_FILE, OPT_OUT_TAG
from tokmend.store.pull_records import Withdrawal

MAX_TITLE = 200
# The Hub takes 65,536 characters, which it may count in UTF-16; bytes are never fewer.
_MAX_FIXES_BYTES = 55_000
_MAX_ROWS = 12
_MAX_EXAMPLES = 3
# Its finding is about a private path, so nothing that it removes is shown.
_PRIVATE_RULE = "local-path-leak"
_HOME_PATH = re.compile(
    r"(?i)(?:(?<![\w.])/(?:home|users|root)\b|[\w.:/-]*[\\/](?:home|users)(?=[\\/]))[\\/][^\"'`\n]*"
)
_LIVE_SYNTAX = re.compile(r"@(?=\w)|<(?=!--)")
_EFFECTS = {
    LoaderEffect.UNCHANGED: "unchanged",
    LoaderEffect.NOW_LOADS: "now loads",
    LoaderEffect.CHANGED: "changes as described",
    LoaderEffect.IGNORED: "**ignores the change**",
    LoaderEffect.STILL_FAILS: "still fails",
    LoaderEffect.BROKEN: "**no longer works**",
}
_HOW_TO_DECLINE = f"""\
## How to decline

Close this pull request, and these fixes will not be offered to this repo again. To get nothing \
more, reply with the line `tokmend stop` (this repo) or `tokmend stop all` (all your repos). A \
file named `{OPT_OUT_FILE}`, or the tag `{OPT_OUT_TAG}` in the model card, also opts a repo out."""
_SIGNATURE = f"Opened by a bot, tokmend {__version__}."


def rules_of(patch: Patch, safety: Safety | None = None) -> tuple[str, ...]:
    chosen = (fix for fix in patch.applied if safety in (None, fix.safety))
    return tuple(sorted({fix.finding.rule for fix in chosen}))


def title_of(patch: Patch) -> str:
    fixes = f"{markers.TITLE_PREFIX}: {', '.join(rules_of(patch))}"
    return shorten(printable(patch.requested[0].title) if patch.requested else fixes, MAX_TITLE)


def describe(patch: Patch) -> str:
    """The description, without its marker. It draws on this one repo's patch alone."""
    if patch.requested:
        closing = "To decline, close this pull request."
        return "\n\n".join([*_sections(patch.requested), closing, _SIGNATURE])
    effect = "Every loader that worked before gives the same ids, text and sizes."
    if rules_of(patch, Safety.UNSAFE):
        effect = "**This changes the tokenizer's behaviour**, as shown below."
    opening = f"This repairs {counted(len(patch.applied), 'defect')} in the tokenizer. {effect}"
    return "\n\n".join([opening, *_sections(patch.applied), _HOW_TO_DECLINE, _SIGNATURE])


def withdrawal_comment(why: Withdrawal, recalled: Sequence[str]) -> str:
    text = f"tokmend withdraws this pull request: {WITHDRAWAL_REASONS[why]}. Nothing needs doing."
    return f"{text}\n\n{markers.withdrawal_line(why, recalled)}"


def _sections(fixes: Sequence[Verified]) -> Iterator[str]:
    room = _MAX_FIXES_BYTES
    for index, fix in enumerate(fixes):
        section = "\n\n".join(_section(fix))
        if (room := room - len(section.encode())) < 0:
            yield f"The diff also has {counted(len(fixes) - index, 'fix', 'fixes')} not shown here."
            return
        yield section


def _section(fix: Verified) -> Iterator[str]:
    private = isinstance(fix, AppliedFix) and fix.finding.rule == _PRIVATE_RULE
    if isinstance(fix, AppliedFix):
        finding = fix.finding
        yield f"## {_code(finding.rule)} in {_code(finding.file)}"
        message = "A path on the author's machine is published." if private else finding.message
        yield f"**What is wrong** ({finding.severity}): {_text(message)}"
        if finding.evidence and not private:
            yield _examples(finding.evidence, "Gets", "Should get")
    yield f"**What changes**: {_text(fix.summary)}"
    if fix.changes:
        rows = [_change_row(change, private) for change in fix.changes]
        yield _table(("File", "JSON path", "Before", "After"), rows, _MAX_ROWS)
    if fix.differences:
        yield "Results that change:"
        yield _examples(fix.differences, "Before", "After")
    if fix.proof:
        yield "**How it was verified**"
        yield "\n".join(f"- {_text(sentence)}" for sentence in fix.proof[:_MAX_ROWS])
    if fix.loaders:
        rows = [
            (_cell(row.loader), _cell(row.before), _cell(row.after), _EFFECTS[row.effect])
            for row in fix.loaders
        ]
        yield _table(("Loader", "Before", "After", "Effect"), rows, len(rows))


def _change_row(change: Change, private: bool) -> tuple[str, ...]:
    more = f" and {change.count - 1:,} more" if change.count > 1 else ""
    place = _cell(change.pointer) if change.pointer else "the file"
    before = "not repeated here" if private else _cell(change.before)
    return _cell(change.file), place + more, before, _cell(change.after)


def _examples(evidence: Sequence[Evidence], actual: str, expected: str) -> str:
    cells = ([_cell(line.value) for line in evidence_lines(item)] for item in evidence)
    rows = [[*row, "", ""][:3] for row in cells]
    return _table(("Text", actual, expected), rows, _MAX_EXAMPLES)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], limit: int) -> str:
    shown = [header, ["---"] * len(header), *rows[:limit]]
    if len(rows) > limit:
        shown.append([f"and {len(rows) - limit:,} more", *[""] * (len(header) - 1)])
    return "\n".join(f"| {' | '.join(row)} |" for row in shown)


def _cell(value: str | None) -> str:
    return "absent" if value is None else markdown_code(_inert(value, 200), in_table=True)


def _code(value: str) -> str:
    return markdown_code(_inert(value, 200))


def _text(value: str) -> str:
    return markdown_text(_inert(value, 800))


def _inert(value: str, limit: int) -> str:
    """The Hub may look for mentions and comments in the raw text, code spans included."""
    value = _HOME_PATH.sub("(a local path)", shorten(value, limit))
    return _LIVE_SYNTAX.sub(lambda match: {"@": "＠", "<": "＜"}[match[0]], value)

"""What an owner reads: a pull request's title and description, and tokmend's comments."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokmend import __version__
from tokmend.core.evidence import evidence_lines
from tokmend.core.findings import Evidence, FixLevel, Severity
from tokmend.core.folders import NAMED_TEMPLATES_DIR
from tokmend.core.patches import AppliedFix, Change, LoaderEffect, LoaderOutcome, Patch, Verified
from tokmend.core.text import counted, listed, quote, shorten
from tokmend.publish import markers
from tokmend.publish.lifecycle import WITHDRAWAL_REASONS
from tokmend.publish.markdown import cell, code, inert, table, text
from tokmend.publish.policy import OPT_OUT_FILE, OPT_OUT_TAG
from tokmend.publish.snippet import snippet
from tokmend.rules.registry import all_rules
from tokmend.store.pull_records import Withdrawal

_LONGEST_EFFECT = 150
# The Hub takes 65,536 characters, which it may count in UTF-16; bytes are never fewer.
_MAX_FIXES_BYTES = 45_000
_MOST_SENTENCES = 12
# Its finding is about a private path, so nothing that it removes is shown.
_PRIVATE_RULE = "local-path-leak"
_WHO_IS_HURT = re.compile(r"^## Who is hurt\n(.*?)\n\n", re.M | re.S)
_EFFECTS = {
    LoaderEffect.UNCHANGED: "unchanged",
    LoaderEffect.NOW_LOADS: "now loads",
    LoaderEffect.CHANGED: "changes",
    LoaderEffect.IGNORED: "**ignores the change**",
    LoaderEffect.STILL_FAILS: "still fails",
    LoaderEffect.BROKEN: "**no longer works**",
}
_HOW_TO_DECLINE = f"""\
## How to decline

Close this pull request, and these fixes will not be offered to this repo again. To get nothing \
more, reply with the line `tokmend stop` (this repo) or `tokmend stop all` (all your repos). A \
file named `{OPT_OUT_FILE}`, or the tag `{OPT_OUT_TAG}` in the model card, also opts a repo out."""


class _Item(Struct):
    """One defect or edit, as it is in the first of the folders that share it."""

    fix: Verified
    folders: list[str]


def title_of(patch: Patch) -> str:
    if patch.requested:
        return effect_of(patch.requested, "change", "changes")
    return effect_of(patch.applied) + markers.TITLE_SUFFIX


def effect_of(fixes: Sequence[Verified], one: str = "fix", many: str = "fixes") -> str:
    """The effect of the weightiest change, and how many others there are."""
    titles = list(dict.fromkeys(item.fix.title or item.fix.summary for item in _items(fixes)))
    more = counted(len(titles) - 1, f"more {one}", f"more {many}")
    return shorten(inert(titles[0], 800), _LONGEST_EFFECT) + (f", and {more}" * (len(titles) > 1))


def describe(patch: Patch, repo: str) -> str:
    """The description, without its marker. It draws on this one repo's patch alone."""
    body = _body(patch.requested or patch.applied, repo, None)
    signature = f"Opened by a bot, tokmend {__version__}"
    if patch.requested:
        ending = f"To decline, close this pull request. {signature}, at its operator's request."
        return "\n\n".join([*body, ending])
    rules = sorted({code(fix.finding.rule) for fix in patch.applied})
    return "\n\n".join([*body, _HOW_TO_DECLINE, f"{signature}, for {listed(rules, 8)}."])


def describe_addition(added: Sequence[AppliedFix], repo: str, number: int) -> str:
    """The comment on a commit that was added to an open pull request."""
    opening = (
        f"tokmend has added a commit: **{text(effect_of(added))}**. It was verified together with "
        "what this pull request already had. Closing the pull request declines all of it."
    )
    return "\n\n".join([opening, *_body(added, repo, number)])


def withdrawal_comment(why: Withdrawal, recalled: Sequence[str]) -> str:
    said = f"tokmend withdraws this pull request: {WITHDRAWAL_REASONS[why]}. Nothing needs doing."
    return f"{said}\n\n{markers.withdrawal_line(why, recalled)}"


def _items(fixes: Sequence[Verified]) -> list[_Item]:
    """The distinct changes, the worst defect first. Checkpoints often hold the same one."""
    items: dict[object, _Item] = {}
    for fix in sorted(fixes, key=_severity, reverse=True):
        folder = _folder_of(fix)
        changes = (replace(each, file=posixpath.basename(each.file)) for each in fix.changes)
        item = items.setdefault((fix.title, fix.summary, *changes), _Item(fix, []))
        item.folders += [] if folder in item.folders else [folder]
    return list(items.values())


def _severity(fix: Verified) -> Severity:
    return fix.finding.severity if isinstance(fix, AppliedFix) else Severity.NOTE


def _folder_of(fix: Verified) -> str:
    files = [fix.finding.file] if isinstance(fix, AppliedFix) else [c.file for c in fix.changes]
    folder = posixpath.dirname(files[0]) if files else ""
    return folder.removesuffix(NAMED_TEMPLATES_DIR).removesuffix("/")


def _body(fixes: Sequence[Verified], repo: str, number: int | None) -> Iterator[str]:
    items, room = _items(fixes), _MAX_FIXES_BYTES
    for index, item in enumerate(items):
        heading = [f"## {index + 1}. {text(item.fix.title)}"] if len(items) > 1 else []
        section = "\n\n".join([*heading, *_section(item)])
        if (room := room - len(section.encode())) < 0:
            yield f"The diff also has {counted(len(items) - index, 'change')} not shown here."
            break
        yield section
    yield "## See it for yourself"
    yield snippet([(item.fix, item.folders[0]) for item in items], repo, number)


def _section(item: _Item) -> Iterator[str]:
    fix = item.fix
    private = isinstance(fix, AppliedFix) and fix.finding.rule == _PRIVATE_RULE
    if isinstance(fix, AppliedFix):
        yield from _defect(fix, private)
    yield f"**The change:** {text(fix.summary)}{_elsewhere(item.folders)}"
    if fix.changes:
        rows = [_change_row(change, private) for change in fix.changes]
        yield table(("File", "Place", "Before", "After"), rows)
    yield from _before_and_after(fix)
    if isinstance(fix, AppliedFix) and fix.level is FixLevel.UNSAFE:
        yield "**This changes the tokenizer's behaviour, and needs your decision.**"
    if fix.notes:
        yield "\n".join(f"- {text(_sentence(note))}" for note in fix.notes[:_MOST_SENTENCES])
    yield f"**What stays the same:** {_promise(fix)}"
    if fix.proof:
        yield "\n".join(f"- {text(sentence)}" for sentence in fix.proof[:_MOST_SENTENCES])


def _defect(fix: AppliedFix, private: bool) -> Iterator[str]:
    finding, rule = fix.finding, all_rules().get(fix.finding.rule)
    if hurt := rule and _WHO_IS_HURT.search(rule.docs):
        yield f"**Who is hurt today:** {' '.join(hurt[1].split())}"
    message = "a path on the author's machine is published" if private else finding.message
    seen_on = f" Seen on {listed([*map(code, finding.runtimes)])}." if finding.runtimes else ""
    yield f"**What is wrong:** In {code(finding.file)}, {text(message.rstrip('.'))}.{seen_on}"
    # What a loader was only expected to do is no claim to make to an owner.
    shown = [each for each in finding.evidence if each.observed or not each.loader]
    if shown and not private and not _shows_a_difference(fix):
        yield _examples(shown[:2], "Gets", "Should get")


def _shows_a_difference(fix: Verified) -> bool:
    examples = [row.example for row in fix.loaders if row.example]
    return bool(fix.differences) or any(each.actual != each.expected for each in examples)


def _elsewhere(folders: Sequence[str]) -> str:
    others = [code(folder or ".") for folder in folders[1:]]
    return f" The same change is made in {listed(others)}." if others else ""


def _before_and_after(fix: Verified) -> Iterator[str]:
    if fix.loaders:
        example = fix.loaders[0].example
        subject = f" for the text {code(quote(example.text, 160))}" if example else ""
        yield f"**Before and after**{subject}:"
        rows = [(cell(row.loader), *_sides(row), _effect(row)) for row in fix.loaders]
        yield table(("Loader", "Before", "After", "Effect"), rows, len(rows))
    elif fix.differences:
        yield "**Before and after**, from the files alone:"
        yield _examples(fix.differences, "Before", "After")


def _sides(row: LoaderOutcome) -> list[str]:
    if row.example is None or row.example.expected is None:
        return [cell(row.before), cell(row.after)]
    return [cell(line.value) for line in evidence_lines(row.example)[1:]]


def _effect(row: LoaderOutcome) -> str:
    """A change that the example does not show is spelt out."""
    unseen = row.example and row.example.actual == row.example.expected
    if unseen and row.effect is LoaderEffect.CHANGED:
        return f"{cell(row.before)} becomes {cell(row.after)}"
    return _EFFECTS[row.effect]


def _promise(fix: Verified) -> str:
    """Only what was run can be promised."""
    untouched = "The weights and all other settings are untouched."
    if not any(row.loader.startswith("transformers") for row in fix.loaders):
        return f"{untouched} transformers was not run, so nothing here is shown for it."
    if not isinstance(fix, AppliedFix) or fix.level is FixLevel.UNSAFE:
        return untouched
    worked = [row for row in fix.loaders if row.effect is LoaderEffect.UNCHANGED]
    if worked and (fix.level is FixLevel.SAFE or len(worked) == len(fix.loaders)):
        names = listed([code(row.loader) for row in worked])
        return f"Every text that was tried gets the same ids in {names}. {untouched}"
    return untouched


def _change_row(change: Change, private: bool) -> tuple[str, ...]:
    more = f" and {change.count - 1:,} more" if change.count > 1 else ""
    place = (cell(change.pointer) if change.pointer else "the file") + more
    before, after = (cell(side) if side else None for side in (change.before, change.after))
    if change.renamed:
        return cell(change.file), place, f"named {before}", f"renamed to {after}"
    hidden = "not repeated here" if private else before
    return cell(change.file), place, hidden or "absent", after or "removed"


def _examples(evidence: Sequence[Evidence], actual: str, expected: str) -> str:
    cells = ([cell(line.value) for line in evidence_lines(item)] for item in evidence)
    return table(("Text", actual, expected), [[*row, "", ""][:3] for row in cells], 3)


def _sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:].rstrip('.')}."

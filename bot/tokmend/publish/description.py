"""What an owner reads: a pull request's title and description, and tokmend's comments."""

import posixpath
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokmend import __version__
from tokmend.core.evidence import evidence_lines
from tokmend.core.findings import Evidence, Finding, FixLevel, Severity
from tokmend.core.folders import NAMED_TEMPLATES_DIR
from tokmend.core.loaders import TRANSFORMERS
from tokmend.core.patches import AppliedFix, Change, LoaderEffect, LoaderOutcome, Patch, Verified
from tokmend.core.proofs import loaders_by_change, loaders_by_texts
from tokmend.core.text import counted, listed, quote, shorten
from tokmend.publish import markers
from tokmend.publish.lifecycle import WITHDRAWAL_REASONS
from tokmend.publish.markdown import cell, code, inert, table, text
from tokmend.publish.policy import OPT_OUT_FILE, OPT_OUT_TAG
from tokmend.publish.snippet import snippet
from tokmend.rules.registry import all_rules
from tokmend.store.pull_records import Withdrawal

_LONGEST_EFFECT = 150
_ROOM_FOR_TWO = 90
# The Hub takes 65,536 characters, which it may count in UTF-16; bytes are never fewer.
_MAX_FIXES_BYTES = 45_000
_MOST_NOTES = 12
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
    """The effect of the weightiest change, and of the next if there is room for it."""
    named = [item.fix for item in _items(fixes)]
    named = [fix for fix in named if not _is_follow_up(fix)] or named
    first, *rest = dict.fromkeys(inert(fix.title or fix.summary, _LONGEST_EFFECT) for fix in named)
    if not rest:
        return shorten(first, _LONGEST_EFFECT)
    if len(rest) == 1 and len(first + rest[0]) <= _ROOM_FOR_TWO:
        return f"{first}, and {rest[0][0].lower()}{rest[0][1:]}"
    more = counted(len(rest), f"more {one}", f"more {many}")
    return f"{shorten(first, _LONGEST_EFFECT)}, and {more}"


def describe(patch: Patch, repo: str) -> str:
    """The description, without its marker. It draws on this one repo's patch alone."""
    body = _body(patch.requested or patch.applied, repo, None, patch.remaining)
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
    for fix in sorted(fixes, key=_weight, reverse=True):
        folder = _folder_of(fix)
        changes = (replace(edit, file=posixpath.basename(edit.file)) for edit in fix.changes)
        item = items.setdefault((fix.title, fix.summary, *changes), _Item(fix, []))
        item.folders += [] if folder in item.folders else [folder]
    return list(items.values())


def _weight(fix: Verified) -> tuple[bool, Severity]:
    severity = fix.finding.severity if isinstance(fix, AppliedFix) else Severity.NOTE
    return not _is_follow_up(fix), severity


def _is_follow_up(fix: Verified) -> bool:
    return isinstance(fix, AppliedFix) and fix.is_follow_up


def _folder_of(fix: Verified) -> str:
    files = [fix.finding.file] if isinstance(fix, AppliedFix) else [c.file for c in fix.changes]
    folder = posixpath.dirname(files[0]) if files else ""
    return folder.removesuffix(NAMED_TEMPLATES_DIR).removesuffix("/")


def _body(
    fixes: Sequence[Verified], repo: str, number: int | None, remaining: Sequence[Finding] = ()
) -> Iterator[str]:
    items, room = _items(fixes), _MAX_FIXES_BYTES
    proofs: dict[str, list[str]] = {}
    for index, item in enumerate(items, 1):
        heading = [f"## {index}. {text(item.fix.title)}"] if len(items) > 1 else []
        section = "\n\n".join([*heading, *_section(item)])
        proof = " ".join(map(text, item.fix.proof))
        if (room := room - len(f"{section}{proof}".encode())) < 0:
            yield f"The diff also has {counted(len(items) - index + 1, 'change')} not shown here."
            break
        proofs.setdefault(proof, []).append(str(index))
        yield section
    if losses := list(dict.fromkeys(line for fix in fixes for line in _losses(fix))):
        yield from ("## What you lose", _bullets(losses))
    if unfixed := list(dict.fromkeys(_unfixed(fixes, remaining))):
        yield from ("## What this does not fix", _bullets(unfixed))
    yield "## What stays the same"
    yield from _same(fixes)
    yield "## See it for yourself"
    yield snippet([(item.fix, item.folders[0]) for item in items], repo, number)
    yield "## How it was checked"
    for proof, numbers in proofs.items():
        yield f"**{listed(numbers)}:** {proof}" if len(proofs) > 1 else proof


def _section(item: _Item) -> Iterator[str]:
    fix = item.fix
    if isinstance(fix, AppliedFix):
        yield from _defect(fix)
    yield f"**The change:** {text(fix.summary)}{_elsewhere(item.folders)}"
    if fix.changes:
        rows = [_change_row(change, fix.conceals) for change in fix.changes]
        yield table(("File", "Place", "Before", "After"), rows)
    if any(row.effect is not LoaderEffect.UNCHANGED for row in fix.loaders):
        yield from _by_loader(fix.loaders)
    elif fix.differences:
        yield "**Before and after**, for a program that reads the files directly:"
        yield _examples(fix.differences, "Before", "After")
    if isinstance(fix, AppliedFix) and fix.level is FixLevel.UNSAFE:
        yield "**This changes the tokenizer's behaviour, and needs your decision.**"
    if fix.notes:
        yield _bullets([text(_sentence(note)) for note in fix.notes])


def _defect(fix: AppliedFix) -> Iterator[str]:
    finding, rule = fix.finding, all_rules().get(fix.finding.rule)
    message = f"{text(finding.message.rstrip('.'))} ({code(finding.file)})."
    if fix.is_follow_up:
        yield f"**With the changes above alone:** {message}"
        return
    if observed := list(_hurt_today(fix)):
        yield f"**Who is hurt today:** {' '.join(observed)}"
    elif fix.facts.is_about_loaders:
        yield "**Who is hurt today:** No loader that was run shows the defect."
    elif users := rule and rule.section("Who is hurt"):
        yield f"**Who is hurt** by such a defect: {users}"
    yield f"**What is wrong:** {message}"
    # What a loader was only expected to do is no claim to make to an owner.
    shown = [item for item in finding.evidence if item.observed or not item.loader]
    if shown and not fix.conceals and not fix.differences and not _differs(fix.loaders):
        yield _examples(shown[:2], "Gets", "Should get")


def _hurt_today(fix: AppliedFix) -> Iterator[str]:
    """Name only loaders that were run, and only for what they showed."""
    failing = [row.loader for row in fix.loaders if row.effect is LoaderEffect.NOW_LOADS]
    if failing:
        yield f"Users of {_names(failing)}, who cannot load the tokenizer."
    elif (file := fix.facts.newly_loading) and fix.finding.severity is Severity.ERROR:
        state = "is absent" if fix.facts.was_absent else "does not load"
        yield f"Programs that read {code(file)}, which {state}."
    if fix.level is FixLevel.UNSAFE:
        # It may well change the loaders that are right, so its effect shows nobody to be hurt.
        if seen_on := [loader for loader in fix.finding.runtimes if loader not in failing]:
            yield f"The defect was observed on {_names(seen_on)}."
        return
    changed = _loaders_by_texts(fix, (*fix.facts.built_in, *fix.loaders))
    for clause, loaders in changed.items():
        yield f"Users of {_names(loaders)}: with the fix, {clause}."
    mended = [row.loader for row in fix.loaders if row.effect is LoaderEffect.CHANGED]
    seen_on = [loader for loader in mended if loader in fix.finding.runtimes]
    if seen_on and not (failing or changed):
        yield f"Users of {_names(seen_on)}, where the defect was observed."


def _losses(fix: Verified) -> Iterator[str]:
    """Yield whatever someone may rely on today, and will not get afterwards."""
    rows = (*fix.loaders, *fix.facts.consumers) or fix.facts.built_in
    for row in (row for row in rows if row.loses):
        yield f"{code(row.loader)} loses {_names(row.loses)}."
    for clause, loaders in _loaders_by_texts(fix, rows).items():
        yield f"Results that were stored from {_names(loaders)} will differ: {clause}."
    for clause, loaders in loaders_by_change(rows).items():
        yield f"Under {_names(loaders)}, {text(clause)}."
    for change in (change for change in fix.changes if change.before and not change.pointer):
        yield f"{code(change.file)} is replaced as a whole; the old one stays in the history."
    yield from map(text, fix.facts.gives_up)


def _loaders_by_texts(fix: Verified, rows: Sequence[LoaderOutcome]) -> dict[str, list[str]]:
    """Group the loaders in which texts change, by the clause that counts those."""
    grouped = loaders_by_texts(rows, fix.facts.texts)
    return {clause: loaders for clause, loaders in grouped.items() if clause}


def _names(names: Sequence[str]) -> str:
    return listed([code(name) for name in names], 8)


def _unfixed(fixes: Sequence[Verified], remaining: Sequence[Finding]) -> Iterator[str]:
    for finding in remaining:
        if finding.severity is Severity.ERROR:
            message = text(finding.message.rstrip("."))
            yield f"An error remains in {code(finding.file)}: {message} ({code(finding.rule)})."
    rows = [row for fix in fixes for row in (*fix.loaders, *fix.facts.consumers)]
    for loader in dict.fromkeys(row.loader for row in rows if row.effect is LoaderEffect.IGNORED):
        yield f"{code(loader)} ignores a change, and gives what it gave."
    for row in fixes[-1].loaders:
        if row.effect is LoaderEffect.STILL_FAILS:
            yield f"{code(row.loader)} still cannot load the tokenizer."


def _bullets(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_NOTES:,} more"] if len(lines) > _MOST_NOTES else []
    return "\n".join(f"- {line}" for line in (*lines[:_MOST_NOTES], *more))


def _elsewhere(folders: Sequence[str]) -> str:
    others = [code(folder or ".") for folder in folders[1:]]
    return f" The same change is made in {listed(others)}." if others else ""


def _differs(rows: Sequence[LoaderOutcome]) -> bool:
    return any(row.example and row.example.actual != row.example.expected for row in rows)


def _by_loader(rows: Sequence[LoaderOutcome]) -> Iterator[str]:
    """One text in each loader or, where no text changes, whatever does."""
    if (example := rows[0].example) and _differs(rows):
        yield f"**Before and after**, for the text {code(quote(example.text, 160))}:"
        cells = [(cell(row.loader), *_example_cells(row)) for row in rows]
    else:
        yield "**Before and after:**"
        cells = [(*map(cell, (r.loader, r.before, r.after)), _EFFECTS[r.effect]) for r in rows]
    yield table(("Loader", "Before", "After", "Effect"), cells, len(cells))


def _example_cells(row: LoaderOutcome) -> tuple[str, ...]:
    assert row.example
    sides = (cell(line.value) for line in evidence_lines(row.example)[1:])
    if row.effect is LoaderEffect.CHANGED and not _differs([row]):
        return *sides, f"the same here; {cell(row.before)} becomes {cell(row.after)}"
    return *sides, _EFFECTS[row.effect]


def _same(fixes: Sequence[Verified]) -> Iterator[str]:
    """Promise only what was run, and holds for all the changes together."""
    rows = [row for fix in fixes for row in fix.loaders]
    moved = {row.loader for row in rows if not row.keeps_ids}
    kept = list(dict.fromkeys(code(row.loader) for row in rows if row.loader not in moved))
    said = [f"Every text that was tried keeps its ids in {listed(kept, 8)}."] if kept else []
    said.append("The weights, and everything that is not listed above, are untouched.")
    if not any(row.library == TRANSFORMERS.library for row in rows):
        said.append("transformers was not run, so nothing here is shown for it.")
    yield " ".join(said)
    if rows and not _differs(rows) and rows[0].example:
        same = [(cell(row.loader), *_example_cells(row)[:2]) for row in fixes[0].loaders]
        yield f"For the text {code(quote(rows[0].example.text, 160))}:"
        yield table(("Loader", "Before", "After"), same, len(same))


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

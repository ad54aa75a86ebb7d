"""Word the facts of a proof as sentences, for the terminal, JSON and pull requests."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tokmend.core.patches import LoaderEffect, LoaderOutcome, Proof, Verified
from tokmend.core.text import counted, listed, printable

_LEADS = {
    LoaderEffect.NOW_LOADS: "The tokenizer now loads on",
    LoaderEffect.IGNORED: "The fix is ignored by",
    LoaderEffect.BROKEN: "The tokenizer no longer loads on",
    LoaderEffect.STILL_FAILS: "The tokenizer still fails on",
}


def worded(verified: Verified) -> Verified:
    """Return the change with `proof` worded from its facts and its loaders' rows."""
    sentences = _sentences(verified.facts, (*verified.loaders, *verified.facts.consumers))
    return replace(verified, proof=tuple(map(printable, sentences)))


def loaders_by_texts(rows: Iterable[LoaderOutcome], texts: int) -> dict[str, list[str]]:
    """Group the loaders by a clause that counts their changed texts, which is empty for none."""
    grouped: dict[str, list[str]] = {}
    for row in rows:
        grouped.setdefault(_texts_changed(row, texts), []).append(row.loader)
    return grouped


def _texts_changed(row: LoaderOutcome, texts: int) -> str:
    probed, clauses = counted(texts, "probe text"), []
    if count := row.texts_with_other_ids:
        clauses.append(f"{count:,} of {probed} {'gets' if count == 1 else 'get'} other ids")
    if count := row.texts_decoded_otherwise:
        clauses.append(f"{count:,} of {probed} {'decodes' if count == 1 else 'decode'} otherwise")
    return ", and ".join(clauses)


def loaders_by_change(rows: Iterable[LoaderOutcome]) -> dict[str, list[str]]:
    """Group the loaders by each size, limit or shape that changes in them."""
    grouped: dict[str, list[str]] = {}
    for row in rows:
        for clause in row.other_changes:
            grouped.setdefault(clause, []).append(row.loader)
    return grouped


def _sentences(facts: Proof, rows: Sequence[LoaderOutcome]) -> Iterator[str]:
    check = "no new error or warning appears"
    if facts.revealed:
        check = f"a check then reports {listed(facts.revealed)}"
    yield f"The finding is gone, and {check}." if facts.mends_finding else f"{check.capitalize()}."
    if facts.other_fixes:
        others = counted(facts.other_fixes, "other fix", "other fixes")
        yield f"It was tried together with {others}."
    if facts.newly_loading:
        state = "was absent" if facts.was_absent else "did not load"
        yield f"{facts.newly_loading} {state}, and loads now."
    yield from _changed_texts(facts, rows)
    yield from (f"Under {row.loader}, {row.matched}." for row in facts.built_in if row.matched)
    yield from facts.established
    for clause, loaders in loaders_by_change((*facts.built_in, *rows)).items():
        yield f"Under {listed(loaders, 8)}, {clause}."
    yield from _real_loaders(facts, rows)
    if change := facts.agreed_change:
        yield f"Every loader had the defect, so ids on which they agreed change: {change}."
    if facts.kept_by:
        yield (
            f"The model may have been trained with {listed(facts.kept_by, 8)}. Those ids stay, and "
            "whatever changes elsewhere moves to them."
        )
    yield from (f"{row.loader} loses {listed(row.loses, 8)}." for row in rows if row.loses)
    yield from facts.gives_up
    yield from (f"It is not safe: {reason}." for reason in facts.not_safe)


def _changed_texts(facts: Proof, rows: Sequence[LoaderOutcome]) -> Iterator[str]:
    """Count the texts that change. Loaders of which the same is true share a sentence."""
    compared = [row for row in rows if row.effect in (LoaderEffect.UNCHANGED, LoaderEffect.CHANGED)]
    kept = f"{counted(facts.texts, 'probe text')} keep their ids and decoded text"
    # The built-in loader adds nothing to a row of the same library.
    libraries = {row.library for row in compared}
    built_in = (row for row in facts.built_in if row.loader not in libraries)
    for clause, loaders in loaders_by_texts((*built_in, *compared), facts.texts).items():
        yield f"Under {listed(loaders, 12)}, {clause or kept}."


def _real_loaders(facts: Proof, rows: Sequence[LoaderOutcome]) -> Iterator[str]:
    for effect, lead in _LEADS.items():
        if loaders := [row.loader for row in rows if row.effect is effect]:
            yield f"{lead} {listed(loaders, 8)}."
    if not rows and not facts.not_run:
        yield "No real loader was run."
    yield from (f"Not checked on {loader}: {reason}." for loader, reason in facts.not_run.items())

"""Try candidate edits, and keep the smallest that meets a goal."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from tokmend.core.errors import RefusedError
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.chat.editing.proof import Goal
from tokmend.tokenizer.chat.editing.source import Source, Splice
from tokmend.tokenizer.chat.sandbox import Program, program

# The splices that rewrite one place of a template.
Rewrite = Sequence[Splice]
# Gives the same kind of rewrite for each place where it may help.
Family = Callable[[Source], Iterable[Rewrite]]

_FEW_REWRITES, _MOST_REWRITES = 3, 40


def smallest_edit(goal: Goal, families: Iterable[Family]) -> str:
    """Return the edited template, or raise RefusedError with the chat that shows why not."""
    renew_allowance()
    source = parsed(goal.renderer.text)
    objection = goal.shortfall(program(goal.renderer.text))
    proved = []
    for family in families:
        for text in _candidates(goal, source, list(family(source))[:_MOST_REWRITES]):
            if not (side_effect := goal.side_effect(Program(text))):
                proved.append(text)
                break
            objection = f"with the best edit, {side_effect}"
    if not proved:
        raise RefusedError(f"no edit of the template could be proved: {objection}")
    return min(proved, key=len)


def parsed(text: str) -> Source:
    """Raises RefusedError for a template that does not compile."""
    if failure := program(text).failure:
        raise RefusedError(f"the template cannot be edited, since it is broken: {failure.reason}")
    return Source(text)


def _candidates(goal: Goal, source: Source, rewrites: list[Rewrite]) -> Iterator[str]:
    """Yield texts that have no shortfall, and from which no rewrite can be left out."""
    # Compiling is the cost, and this way needs the fewest. It fails if one rewrite does harm.
    if len(rewrites) > _FEW_REWRITES:
        yield from _pared_down(goal, source, rewrites)
    compiled = []
    for rewrite in sorted(rewrites, key=lambda splices: sum(len(text) for _, _, text in splices)):
        candidate = Program(text := source.edited(rewrite))
        compiled.append((rewrite, candidate))
        if not goal.shortfall(candidate):
            yield text
    harmless: list[Rewrite] = []
    for rewrite, candidate in compiled:
        fits = bool(_edited(source, [*harmless, rewrite]))
        if fits and not goal.side_effect(candidate, goal.commonest):
            harmless.append(rewrite)
    if len(harmless) > 1:
        yield from _pared_down(goal, source, sorted(harmless, key=rewrites.index))


def _pared_down(goal: Goal, source: Source, rewrites: list[Rewrite]) -> Iterator[str]:
    """Yield the text with just the rewrites that it needs, if all of them together suffice."""

    def suffices(chosen: list[Rewrite]) -> bool:
        text = _edited(source, chosen) if chosen else ""
        return bool(text) and not goal.shortfall(Program(text))

    def needed(kept: list[Rewrite], doubtful: list[Rewrite]) -> list[Rewrite]:
        """Drop by halves, the later ones first. `kept` alone does not suffice."""
        if len(doubtful) == 1:
            return doubtful
        early, late = doubtful[: len(doubtful) // 2], doubtful[len(doubtful) // 2 :]
        if suffices(kept + early):
            return needed(kept, early)
        late = needed(kept + early, late)
        return late if suffices(kept + late) else needed(kept + late, early) + late

    if suffices(rewrites):
        yield _edited(source, needed([], rewrites))


def _edited(source: Source, rewrites: Iterable[Rewrite]) -> str:
    """Return the text with all the rewrites; empty if two overlap."""
    try:
        return source.edited(splice for rewrite in rewrites for splice in rewrite)
    except ValueError:
        return ""

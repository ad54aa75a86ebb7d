"""Make a longer chat extend the shorter one's prompt, by changing how its history renders."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from jinja2 import nodes

from tokmend.core.errors import RefusedError
from tokmend.core.text import listed, quote, shared_length
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.chat.cases import Case, claimed_cases, every_case, printed_values
from tokmend.tokenizer.chat.editing.conditions import settled_conditions, without_dead_branches
from tokmend.tokenizer.chat.editing.openings import closer_of, restored_openings
from tokmend.tokenizer.chat.editing.proof import Expectation, Goal, Revision, example
from tokmend.tokenizer.chat.editing.search import parsed
from tokmend.tokenizer.chat.editing.source import Source
from tokmend.tokenizer.chat.history import Rewriting, rewritings
from tokmend.tokenizer.chat.masks import MARKER
from tokmend.tokenizer.chat.rendering import Renderer, describe_setting
from tokmend.tokenizer.chat.sandbox import Program

_MOST_STEPS, _MOST_CANDIDATES = 4, 40
# A template tells history from the last turn by where a message stands, or by its reasoning.
_POSITIONAL = re.compile(r"loop\.|last|index|idx|future|final|think|reason", re.IGNORECASE)


@dataclass(frozen=True)
class _State:
    text: str
    rewritings: Sequence[Rewriting]

    @property
    def mendable(self) -> list[Rewriting]:
        return [found for found in self.rewritings if not found.is_contradiction]

    @property
    def cost(self) -> tuple[int, int]:
        """How much is rewritten under the template's defaults, and under any setting."""
        by_default = sum(not found.case.renderer.setting for found in self.mendable)
        return by_default, len(self.mendable)


def preserve_prefix(renderer: Renderer) -> Revision | None:
    """Return the edit after which no chat renders an earlier turn anew."""
    source = parsed(renderer.text)
    cases = [case for variant in renderer.variants for case in claimed_cases(variant) if case.text]
    state = first = _State(source.text, [found for case in cases for found in rewritings(case)])
    if not first.rewritings:
        return None
    _require_no_contradiction(first)
    goal = _goal(renderer, cases)

    def openings(source: Source, state: _State) -> Iterator[str]:
        return restored_openings(source, renderer, state.mendable)

    # To settle a condition keeps to the template's own forms, so that comes first.
    for candidates in (_settled, openings, _settled):
        for _ in range(_MOST_STEPS):
            if not state.mendable or not (better := _improved(state, candidates, cases, goal)):
                break
            state = better
    if state.cost[0] or state is first:
        raise _refusal((state.mendable or state.rewritings)[0])
    _require_no_contradiction(state)
    return _revision(without_dead_branches(state.text, goal.others), state, cases, goal)


def _require_no_contradiction(state: _State) -> None:
    for found in state.rewritings:
        if found.is_contradiction and not found.case.renderer.setting:
            raise _refusal(found, "the prompt rules out reasoning, and history keeps it")


def _refusal(
    found: Rewriting, cause: str = "no edit of the template could be proved"
) -> RefusedError:
    start = max(0, shared_length(found.text, found.earlier) - 20)
    now, before = (quote(text[start:], 80) for text in (found.text, found.earlier))
    return RefusedError(f"{cause}: {found.case} has {now} where a shorter one had {before}")


def _goal(renderer: Renderer, cases: Iterable[Case]) -> Goal:
    """Let a chat change only if it rewrites its history, or else in its whitespace alone."""
    earlier = (
        case.up_to(end, prompt=case.turns[end - 1].role != "assistant")
        for case in cases
        for end in range(1, len(case.turns))
    )
    options = []
    for case in {case.key: case for case in (*every_case(renderer), *earlier)}.values():
        if any(rewritings(case)) or _has_incomplete_history(case):
            options.append(Expectation(case, partial(_keeps_everything, case), required=False))
        elif case.text and any(turn.role == "tool" for turn in case.turns):
            options.append(Expectation(case, partial(_keeps_words, case), required=False))
        else:
            options.append(Expectation(case, case.text, required=False))
    return Goal(renderer, options)


def _has_incomplete_history(case: Case) -> bool:
    """Tell whether a chat has an answer and loses a message, which may hide a rewriting."""
    is_whole = all(any(part in case.text for part in turn.texts) for turn in case.turns)
    return not is_whole and any(turn.role == "assistant" for turn in case.turns)


def _keeps_words(case: Case, text: str) -> bool:
    """Tell whether only whitespace before the last message changes."""
    last = case.turns[-1].text
    ends_alike = not last or text.rpartition(last)[2] == case.text.rpartition(last)[2]
    return ends_alike and "".join(text.split()) == "".join(case.text.split())


def _keeps_everything(case: Case, text: str) -> bool:
    """Tell whether a chat shows what it showed, once, with its reasoning well enclosed."""
    for part in (part for turn in case.turns for part in (turn.reasoning, *turn.texts) if part):
        if not min(case.text.count(part), 1) <= text.count(part) <= max(case.text.count(part), 1):
            return False
    for first, *_, last in (turn.texts for turn in case.turns if len(turn.texts) > 1):
        if case.text.partition(first)[2].partition(last)[0] not in text and last in case.text:
            return False
    for marker in set(MARKER.findall(text)):
        doubled = re.compile(rf"({re.escape(marker)}\s*){{2}}")
        if doubled.search(text) and not doubled.search(case.text):
            return False
        if closer := closer_of(case.renderer.text, marker):
            reopened = re.compile(rf"{re.escape(closer)}\s*{re.escape(marker)}")
            if reopened.search(text) and not reopened.search(case.text):
                return False
            was_open, is_open = (t.count(marker) - t.count(closer) for t in (case.text, text))
            if not min(was_open, 0) <= is_open <= max(was_open, case.prompt):
                return False
    return printed_values(text) <= printed_values(case.text)


def _improved(
    state: _State,
    candidates: Callable[[Source, _State], Iterable[str]],
    cases: Sequence[Case],
    goal: Goal,
) -> _State | None:
    """Return the state after the one further edit that leaves the least rewriting."""
    # A few chats are enough to tell most edits that do not help.
    kinds = {
        (found.case.renderer.setting, found.is_prompt, found.case.has_calls): found.case
        for found in reversed(state.mendable)
    }
    telling = [*kinds.values(), *(found.case for found in state.mendable[:12])]
    before = len(_State("", _rewritings(Program(state.text), telling)).mendable)
    helpful = []
    for text in list(dict.fromkeys(candidates(Source(state.text), state)))[:_MOST_CANDIDATES]:
        renew_allowance()
        program = Program(text)
        helps = len(_State(text, _rewritings(program, telling)).mendable) < before
        if helps and not goal.side_effect(program, goal.commonest):
            helpful.append((_State(text, _rewritings(program, cases)), program))
    for candidate, program in sorted(helpful, key=lambda pair: (pair[0].cost, len(pair[0].text))):
        renew_allowance()
        # To write the closed reasoning before the real one would only hide a contradiction.
        hides = (
            len(candidate.rewritings) - candidate.cost[1] < len(state.rewritings) - state.cost[1]
        )
        if candidate.cost < state.cost and not hides and not goal.side_effect(program):
            return candidate
    return None


def _rewritings(program: Program, cases: Sequence[Case]) -> list[Rewriting]:
    texts: dict[object, str] = {}

    def render(case: Case) -> str:
        if case.key not in texts:
            rendered = program.render(case.variables)
            texts[case.key] = rendered if isinstance(rendered, str) else ""
        return texts[case.key]

    return [found for case in cases for found in rewritings(case, render)]


def _settled(source: Source, state: _State) -> Iterator[str]:
    for node, rewrite in settled_conditions(source):
        in_loop = any(
            isinstance(outer, nodes.For | nodes.Macro) for outer in source.ancestors_of(node)
        )
        if in_loop and _POSITIONAL.search(source.text_of(node)):
            yield source.edited(rewrite)


def _revision(text: str, last: _State, cases: Sequence[Case], goal: Goal) -> Revision:
    program = Program(text)
    changed = [case for case in cases if program.render(case.variables) != case.text]
    kept = sum(program.render(case.variables) == case.text for case in goal.others)
    left = dict.fromkeys(describe_setting(found.case.renderer.setting) for found in last.mendable)
    notes = ["earlier turns now render otherwise than the model may have been trained on"]
    if left:
        notes.append(f"history is still rewritten with {listed(list(left))}")
    shown = {case.has_calls: case for case in reversed(changed) if not case.renderer.setting}
    proof = [
        "Each test chat begins with every prompt and answer that led to it.",
        f"No first prompt changes, no text is lost, and {kept:,} test chats render as before.",
    ]
    examples = [example(case, program.render(case.variables)) for case in shown.values()]
    return Revision(text, proof, notes, examples)

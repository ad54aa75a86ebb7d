"""Plan where a pair of tags must go so that it encloses given characters of every chat.

There are three ways, and each body of the template takes the one that adds the least text:
- in place, where a statement or a part of one always writes such characters;
- under a condition, with a copy, where a short statement writes them for some messages only;
- by capturing what a run of statements writes, and cutting that text.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple

from jinja2 import nodes

from tokmend.tokenizer.chat.editing import layout
from tokmend.tokenizer.chat.editing.capturing import Excerpt, cutting_tags
from tokmend.tokenizer.chat.editing.layout import Boundary, Placement, Tag
from tokmend.tokenizer.chat.editing.scopes import can_enclose, can_write
from tokmend.tokenizer.chat.editing.source import Source, Span, Statement
from tokmend.tokenizer.chat.editing.tracing import Message, Term, Trace, Tracer
from tokmend.tokenizer.chat.masks import EITHER, INSIDE, OUTSIDE
from tokmend.tokenizer.chat.rendering import Setting

Plan = list[Placement]
_LONGEST_COPY = 240


class Sample(NamedTuple):
    """A rendered chat, with a mark for each character, and its trace."""

    text: str
    marks: str
    setting: Setting
    trace: Trace
    last_role: str = ""


class Condition(NamedTuple):
    # With {role} and {previous_role} for how the template reads those.
    code: str
    # Outside the loop over messages, there is no message.
    holds: Callable[[Sample, Message | None], bool]


_CONDITIONS = (
    Condition(
        "{role} == 'assistant'",
        lambda _, message: message is not None and message.role == "assistant",
    ),
    Condition(
        "not loop.first and {previous_role} == 'assistant'",
        lambda _, message: message is not None and message.previous_role == "assistant",
    ),
    Condition(
        "messages and messages[-1].role == 'assistant'",
        lambda sample, message: message is None and sample.last_role == "assistant",
    ),
)


class _Piece(NamedTuple):
    """The smallest part of a body that can be inside the tags or outside them."""

    mark: str
    start: Boundary
    end: Boundary
    # For a statement that stays outside, the tags that go within it.
    inner: Sequence[Placement] = ()


@dataclass(frozen=True)
class Wrapper:
    source: Source
    tracer: Tracer
    samples: Sequence[Sample]
    opening: Tag
    closing: Tag
    # Whether the tags may only go in place.
    in_place_only: bool = False
    # Within a copy, only the messages for which this holds count.
    condition: Condition | None = None

    def plan(self, body: Sequence[Statement]) -> Plan | None:
        """Return the smallest plan for a body, or None if there is none."""
        marked = [number for number, statement in enumerate(body) if self._has_inside(statement)]
        if not marked:
            return []
        run = body[marked[0] : marked[-1] + 1]
        return _smallest([self._in_place(body), self._rewritten(run)])

    def _rewritten(self, run: Sequence[Statement]) -> Plan | None:
        """Return the smallest plan that copies or captures these statements."""
        if self.in_place_only or self.condition:
            return None
        plans = [self._copied(run, condition) for condition in _CONDITIONS]
        plans += (self._captured(run, condition) for condition in (None, *_CONDITIONS))
        return _smallest(plans)

    def _in_place(self, body: Sequence[Statement]) -> Plan | None:
        pieces: list[_Piece] = []
        for statement in body:
            if (found := self._pieces(statement)) is None:
                if not (alone := self._rewritten([statement])):
                    return None
                found = [_Piece(OUTSIDE, alone[0][0], alone[-1][0], alone)]
            pieces += found
        plan: Plan = []
        for is_outside, group in groupby(pieces, key=lambda piece: piece.mark == OUTSIDE):
            run = list(group)
            if is_outside:
                plan += (placement for piece in run for placement in piece.inner)
            elif inside := [piece for piece in run if piece.mark == INSIDE]:
                plan += ((inside[0].start, [self.opening]), (inside[-1].end, [self.closing]))
        return plan

    def _pieces(self, statement: Statement) -> list[_Piece] | None:
        edges = layout.before(self.source, statement), layout.after(self.source, statement)
        mark = self._mark(statement)
        if statement.is_output:
            return [_Piece(mark, *edges)] if mark else self._term_pieces(statement, *edges)
        is_whole = mark == OUTSIDE or (
            mark and can_enclose(self.source, [statement]) and self._is_assistants(statement)
        )
        if mark and is_whole:
            return [_Piece(mark, *edges)]
        if not self._has_inside(statement):
            return [_Piece(OUTSIDE, *edges)]
        plans = [self.plan(body) for body in statement.bodies]
        if not plans or None in plans or self._has_untried_branch(statement):
            return None
        return [_Piece(OUTSIDE, *edges, [placement for plan in plans for placement in plan or ()])]

    def _term_pieces(
        self, statement: Statement, start: Boundary, end: Boundary
    ) -> list[_Piece] | None:
        terms, pieces = self.tracer.terms[statement], []
        cuts = [layout.between_terms(self.source, *pair) for pair in pairwise(terms)]
        for term, left, right in zip(terms, [start, *cuts], [*cuts, end], strict=True):
            if mark := self._mark(term):
                pieces.append(_Piece(mark, left, right))
                continue
            places = layout.within_term(self.source, term)
            columns = zip(
                *{sample.marks[slice(*span)] for sample, span, _ in self._visits(term)},
                strict=False,
            )
            marks = [_common_mark(set(column)) for column in columns]
            if places is None or len(marks) != len(places) or not all(marks):
                return None
            pieces += map(_Piece, marks, [left, *places[1:]], [*places[1:], right])
        return pieces

    def _copied(self, run: Sequence[Statement], condition: Condition) -> Plan | None:
        start, end = run[0].span.start, run[-1].span.end
        if not all(statement.is_output for statement in run) or end - start > _LONGEST_COPY:
            return None
        test = self._test(run, condition)
        if not test or not (inner := replace(self, condition=condition)._in_place(run)):
            return None
        copy = [
            layout.output(
                layout.literal(self.source.text[slice(*statement.span)])
                if statement.is_text
                else self.source.text_of(statement.node),
                depth=1,
            )
            for statement in run
        ]
        return [
            (layout.before(self.source, run[0]), [Tag(f"if {test}")]),
            *inner,
            (layout.after(self.source, run[-1]), [Tag("else"), *copy, Tag("endif")]),
        ]

    def _captured(self, run: Sequence[Statement], condition: Condition | None) -> Plan | None:
        test = self._test(run, condition) if condition else ""
        visits = list(self._run_visits(run))
        if test is None or not all(message for _, _, message in visits):
            return None
        if not can_enclose(self.source, run) or not (condition or self._is_assistants(run[0])):
            return None
        excerpts = {
            Excerpt(sample.text[slice(*span)], sample.marks[slice(*span)], sample.setting)
            for sample, span, message in visits
            if not condition or condition.holds(sample, message)
        }
        name = self.source.unused_name("turn")
        cut = cutting_tags(self.source, name, sorted(excerpts, key=str), self.opening, self.closing)
        if cut is None:
            return None
        if test:
            indented = (tag._replace(depth=tag.depth + 1) for tag in cut)
            cut = [Tag(f"if {test}"), *indented, Tag("else"), layout.output(name, 1), Tag("endif")]
        return [
            (layout.before(self.source, run[0]), [Tag(f"set {name}")]),
            (layout.after(self.source, run[-1]), [Tag("endset"), *cut]),
        ]

    def _test(self, run: Sequence[Statement], condition: Condition) -> str | None:
        """Return the condition as code, if no other message needs the tags in this run."""
        variables = set()
        for sample, span, message in self._run_visits(run):
            if INSIDE in sample.marks[slice(*span)] and not condition.holds(sample, message):
                return None
            variables.add(message.variable if message else "")
        if len(variables) != 1:
            return None
        (variable,) = variables
        role = "['role']" if f"{variable}['role']" in self.source.text else ".role"
        return condition.code.format(role=variable + role, previous_role=f"loop.previtem{role}")

    def _visits(self, part: Statement | Term) -> Iterator[tuple[Sample, Span, Message | None]]:
        for sample in self.samples:
            for span, message in sample.trace.get(part, ()):
                if not self.condition or self.condition.holds(sample, message):
                    yield sample, span, message

    def _run_visits(
        self, run: Sequence[Statement]
    ) -> Iterator[tuple[Sample, Span, Message | None]]:
        for (sample, first, message), (_, last, _) in zip(
            self._visits(run[0]), self._visits(run[-1]), strict=False
        ):
            yield sample, Span(first.start, last.end), message

    def _has_inside(self, statement: Statement) -> bool:
        return any(
            INSIDE in sample.marks[slice(*span)] for sample, span, _ in self._visits(statement)
        )

    def _mark(self, part: Statement | Term) -> str:
        """Return the mark of all that a part writes, or "" if it writes both kinds."""
        written: set[str] = set()
        following: set[str] = set()
        is_stray = False
        for sample, (start, end), message in self._visits(part):
            written.update(sample.marks[start:end])
            following.update(sample.marks[end : end + 1] or OUTSIDE)
            is_stray |= start == end and not (message and message.role == "assistant")
        if not written and can_write(part.node):
            # No test chat makes it write. If one did, that would belong to what follows.
            return _common_mark(following) or EITHER
        # transformers 4 may take an empty block for one that never ends.
        if is_stray and INSIDE in written and isinstance(part.node, nodes.Expr):
            return ""
        return _common_mark(written)

    def _is_assistants(self, statement: Statement) -> bool:
        """Tell whether no other message gets here, so that even untried branches are its own."""
        if self.condition or self.in_place_only:
            return True
        return all(
            message and message.role == "assistant" for _, _, message in self._visits(statement)
        )

    def _has_untried_branch(self, statement: Statement) -> bool:
        """Tell whether an assistant's turn may take a branch that no test chat takes."""
        node = statement.node
        if not isinstance(node, nodes.If) or self.in_place_only:
            return False
        messages = [message for _, _, message in self._visits(statement)]
        if not any(message and message.role == "assistant" for message in messages):
            return False
        if "role" in self.source.text_of(node.test) and not self._is_assistants(statement):
            return False
        return any(
            any(can_write(inner.node) for inner in body) and not any(self._visits(body[0]))
            for body in statement.bodies
        )


def _common_mark(marks: set[str]) -> str:
    certain = marks - {EITHER}
    return "" if len(certain) > 1 else next(iter(certain), EITHER)


def _smallest(plans: Sequence[Plan | None]) -> Plan | None:
    return min((plan for plan in plans if plan), key=_size, default=None)


def _size(plan: Plan) -> int:
    return sum(len(tag.code) + 8 for _, tags in plan for tag in tags)

"""Settle a template's conditions: drop a part of one, or make it always or never hold."""

import re
from collections.abc import Iterator, Sequence

from jinja2 import nodes

from tokmend.tokenizer.chat.cases import Case
from tokmend.tokenizer.chat.editing.search import Rewrite
from tokmend.tokenizer.chat.editing.source import Source, Splice, Statement
from tokmend.tokenizer.chat.sandbox import Program

_TESTS = (nodes.Compare, nodes.And, nodes.Or, nodes.Not, nodes.Test)


def settled_conditions(source: Source) -> Iterator[tuple[nodes.Node, Rewrite]]:
    """Yield each way to settle a condition or a part of one, with what it takes away."""
    for holder in source.tree.find_all((nodes.If, nodes.CondExpr, nodes.For, nodes.Assign)):
        test = holder.node if isinstance(holder, nodes.Assign) else holder.test  # type: ignore[attr-defined]
        span = test and source.span_of(test, parenthesized=True)
        if not span or (isinstance(holder, nodes.Assign) and not isinstance(test, _TESTS)):
            continue
        yield from _without_a_part(source, test)
        if not isinstance(test, nodes.Const):
            yield from ((test, [Splice(*span, value)]) for value in ("true", "false"))


def without_dead_branches(text: str, cases: Sequence[Case]) -> str:
    """Replace each `if true` and `if false` with the branch that it takes, if no chat changes."""
    program = Program(text)
    wanted = [program.render(case.variables) for case in cases]
    if not Program(plainer := re.sub(r"(\{%-? ?)elif true(?= ?-?%\})", r"\1else", text)).failure:
        text = plainer
    for _ in range(text.count("if true") + text.count("if false")):
        source = Source(text)
        for statement in source.statements():
            if splice := _live_branch(source, statement):
                program = Program(shorter := source.edited([splice]))
                if [program.render(case.variables) for case in cases] == wanted:
                    text = shorter
                    break
    return text


def _without_a_part(source: Source, test: nodes.Node) -> Iterator[tuple[nodes.Node, Rewrite]]:
    if isinstance(test, nodes.Not):
        yield from _without_a_part(source, test.node)
    if not isinstance(test, nodes.And | nodes.Or):
        return
    parts = _parts(source, test)
    spans = [span for part in parts if (span := source.span_of(part, parenthesized=True))]
    for number, part in enumerate(parts if len(spans) == len(parts) else ()):
        gone = (
            (spans[number - 1].end, spans[number].end)
            if number
            else (spans[0].start, spans[1].start)
        )
        yield part, [Splice(*gone, "")]
        yield from _without_a_part(source, part)


def _parts(source: Source, chain: nodes.And | nodes.Or) -> list[nodes.Node]:
    """Return the parts of `a and b and c`, whose links have no place of their own."""
    left = chain.left
    if isinstance(left, nodes.And | nodes.Or) and not source.span_of(left):
        return [*_parts(source, left), chain.right]
    return [left, chain.right]


def _live_branch(source: Source, statement: Statement) -> Splice | None:
    node = statement.node
    if not isinstance(node, nodes.If) or node.elif_ or not isinstance(node.test, nodes.Const):
        return None
    start, end = statement.span
    if not (body := statement.bodies[0 if node.test.value else -1]):
        return Splice(len(source.text[:start].rstrip()), end, "")
    kept = source.text[body[0].span.start : body[-1].span.end]
    outer, inner = (
        offset - source.text.rfind("\n", 0, offset) for offset in (start, body[0].span.start)
    )
    return Splice(
        start, end, re.sub(rf"\n[ \t]{{{max(inner - outer, 0)}}}(?=[ \t]*\{{)", "\n", kept)
    )

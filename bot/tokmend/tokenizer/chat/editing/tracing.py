"""Find out which statement of a template wrote which characters of a chat."""

import re
from collections import defaultdict
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import nodes

from tokmend.tokenizer.chat.editing.source import Source, Span, Statement, operands_of
from tokmend.tokenizer.chat.sandbox import Program, environment

# Unicode reserves these two for a program's own use, so no template writes them.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_SIGN = re.compile(f"{_OPEN}([<>@!])([^{_CLOSE}]*){_CLOSE}")


@dataclass(eq=False)
class Term:
    """A run of text, or one operand of the concatenation in a `{{ }}` tag."""

    node: nodes.Node
    statement: Statement


class Message(NamedTuple):
    """The message that the innermost loop over messages is at."""

    variable: str
    role: str
    previous_role: str


class Visit(NamedTuple):
    """One execution of a statement or a term."""

    span: Span
    message: Message | None


Trace = dict[Statement | Term, list[Visit]]


class Tracer:
    """Renders a copy of the template that writes a sign around each statement and term."""

    def __init__(self, source: Source, *, splits_tags: bool = True) -> None:
        self._splits_tags = splits_tags
        self.terms: dict[Statement, list[Term]] = {}
        self._source = source
        self._traced: list[Statement | Term] = []
        tree = nodes.Template(self._instrumented(source.body), lineno=1)
        self._program = Program(source.text, tree.set_environment(environment()))  # type: ignore[arg-type]

    def trace(self, variables: dict[str, Any], expected: str) -> Trace | None:
        """Return None unless the copy renders the expected text."""
        rendered = self._program.render(variables)
        if not isinstance(rendered, str) or _SIGN.sub("", rendered) != expected:
            return None
        visits: Trace = defaultdict(list)
        entered: list[tuple[str, int, Message | None]] = []
        message, removed = None, 0
        for sign in _SIGN.finditer(rendered):
            offset = sign.start() - removed
            removed += len(sign[0])
            if sign[1] == "@":
                variable, role, previous = sign[2].split(" ", 2)
                # Within a loop over anything else, `loop` no longer knows the previous message.
                inherited = message and message._replace(previous_role="")
                message = Message(variable, role, previous) if role else inherited
            elif sign[1] == "<":
                entered.append((sign[2], offset, message))
            else:
                for _ in range(int(sign[2]) if sign[1] == "!" else 1):
                    number, start, message = entered.pop()
                    visits[self._traced[int(number)]].append(Visit(Span(start, offset), message))
        return visits

    def _instrumented(self, body: list[Statement]) -> list[nodes.Node]:
        traced: list[nodes.Node] = []
        for statement in body:
            inner = self._output(statement) if statement.is_output else [self._block(statement)]
            if isinstance(statement.node, nodes.Break | nodes.Continue):
                inner.insert(0, _jump_sign(statement))
            traced += self._signed(statement, inner)
            match statement.node:
                # A loop over indices takes its message with `set message = messages[index]`.
                case nodes.Assign(target=target, node=nodes.Getitem(arg=nodes.Name())):
                    traced += _message_sign(target, previous="none")
        return traced

    def _signed(self, part: Statement | Term, inner: list[nodes.Node]) -> list[nodes.Node]:
        self._traced.append(part)
        signs = (f"{_OPEN}{side}{len(self._traced) - 1}{_CLOSE}" for side in "<>")
        opening, closing = (nodes.Output([nodes.TemplateData(sign)], lineno=1) for sign in signs)
        return [opening, *inner, closing]

    def _output(self, statement: Statement) -> list[nodes.Node]:
        terms = self.terms[statement] = [Term(node, statement) for node in self._split(statement)]
        written = (self._signed(term, [nodes.Output([term.node], lineno=1)]) for term in terms)
        return [node for signed in written for node in signed]

    def _split(self, statement: Statement) -> list[nodes.Node]:
        """Return the operands between which the tag can be cut in two."""
        operands, source = operands_of(statement.node), self._source
        spans = [source.span_of(node, parenthesized=True) for node in operands]
        has_text = any(isinstance(getattr(node, "value", None), str) for node in operands)
        # Text that is added to a `safe` string gets escaped.
        has_markup = any(found.name == "safe" for found in statement.node.find_all(nodes.Filter))
        if not (self._splits_tags and has_text) or has_markup or len(operands) == 1:
            return [statement.node]
        edges = [offset for span in spans if span for offset in span]
        outside = zip(
            [statement.span.start, *edges[1::2]], [*edges[::2], statement.span.end], strict=True
        )
        is_flat = all(spans) and not any("(" in source.text[start:end] for start, end in outside)
        return operands if is_flat else [statement.node]

    def _block(self, statement: Statement) -> nodes.Node:
        node = copy(statement.node)
        bodies = [self._instrumented(body) for body in statement.bodies]
        if isinstance(node, nodes.If):
            node.body, node.else_ = bodies[0], bodies[-1]
            node.elif_ = [copy(branch) for branch in node.elif_]
            for branch, body in zip(node.elif_, bodies[1:-1], strict=True):
                branch.body = body
        elif isinstance(node, nodes.For) and bodies:
            node.body, node.else_ = _message_sign(node.target) + bodies[0], bodies[1]
        return node


def _jump_sign(jump: Statement) -> nodes.Node:
    """Return a sign that says how many statements a `break` or `continue` leaves midway."""
    count, left = 1, jump
    while left.parent and not isinstance(left.parent.node, nodes.For):
        count, left = count + 1, left.parent
    return nodes.Output([nodes.TemplateData(f"{_OPEN}!{count}{_CLOSE}")], lineno=1)


def _message_sign(target: nodes.Node, previous: str = "loop.previtem") -> list[nodes.Node]:
    """Return statements that write the role of a variable's value, if that is a message."""
    if not isinstance(target, nodes.Name):
        return []
    return _parsed(target.name, previous)


@lru_cache(maxsize=64)
def _parsed(variable: str, previous: str) -> list[nodes.Node]:
    roles = (
        f"{{{{ {item}.role if {item} is mapping and {item}.role is string }}}}"
        for item in (variable, previous)
    )
    return environment().parse(f"{_OPEN}@{variable} {' '.join(roles)}{_CLOSE}").body

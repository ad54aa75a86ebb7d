"""Make a template take a developer's message and typed content as their plain equivalents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from jinja2 import nodes

from tokmend.core.errors import RefusedError
from tokmend.tokenizer.chat.cases import Case, every_case, shows
from tokmend.tokenizer.chat.conversations import INSTRUCTED, INSTRUCTION, Turn
from tokmend.tokenizer.chat.editing import layout
from tokmend.tokenizer.chat.editing.layout import Tag, output
from tokmend.tokenizer.chat.editing.proof import Expectation, Revision
from tokmend.tokenizer.chat.editing.repairs import revise
from tokmend.tokenizer.chat.editing.rewrites import reads_of
from tokmend.tokenizer.chat.editing.search import Rewrite
from tokmend.tokenizer.chat.editing.source import Source, Splice
from tokmend.tokenizer.chat.rendering import Renderer


def accept_developer(renderer: Renderer) -> Revision | None:
    """Render a developer's message as a system message."""
    if not any(INSTRUCTION in renderer.text_of(INSTRUCTED, tools=tools) for tools in (False, True)):
        raise RefusedError(
            "a developer message is to render as a system message, "
            "and a chat with a system prompt does not show that either"
        )

    def as_developer(turn: Turn) -> Turn:
        return turn._replace(role="developer") if turn.role == "system" else turn

    expectations = (
        Expectation(
            replace(case, name=case.name.replace("system", "developer"), turns=turns), case.text
        )
        for case in every_case(renderer)
        if case.text and (turns := tuple(map(as_developer, case.turns))) != case.turns
    )
    families = (_developer_in_tests, _developer_renamed_first)
    return revise(
        renderer, expectations, families, "A developer message renders as a system message."
    )


def accept_typed_content(renderer: Renderer) -> Revision | None:
    """Render a list of text parts as the string that they make together."""
    expectations = [
        Expectation(typed, plain.text, required=not shows(typed.text, plain.turns))
        for case in every_case(renderer)
        if case.text and not any(turn.parts or turn.data for turn in case.turns)
        for typed, plain in _typed_forms(case)
    ]
    families = (
        partial(_joined_where_read, otherwise="raise_exception('Only text parts are supported.')"),
        partial(_joined_where_read, otherwise="content"),
        _joined_first,
    )
    return revise(
        renderer, expectations, families, "A list of text parts renders as their text does."
    )


def _typed_forms(case: Case) -> Iterator[tuple[Case, Case]]:
    """Yield the chat with typed content, each time with its plain equivalent."""
    for count in (1, 2) if case.turns == INSTRUCTED else (1,):
        typed = (
            turn._replace(parts=("text",) * count) if turn.text else turn for turn in case.turns
        )
        plain = (turn._replace(text=turn.text * count) for turn in case.turns)
        name = f"{case.name}, as typed content"
        yield replace(case, name=name, turns=tuple(typed)), replace(case, turns=tuple(plain))


def _developer_in_tests(source: Source) -> Iterator[Rewrite]:
    """Let every test for a system message pass a developer's too."""
    splices: list[Splice] = []
    for node in source.tree.find_all(nodes.Compare):
        match node.ops:
            case [
                nodes.Operand(op="eq" | "ne" as operator, expr=nodes.Const(value="system") as role)
            ]:
                left, right = source.span_of(node.expr, parenthesized=True), source.span_of(role)
                if left and right:
                    test = "in" if operator == "eq" else "not in"
                    splices.append(Splice(left.end, right.end, f" {test} ['system', 'developer']"))
    if splices:
        yield splices


def _developer_renamed_first(source: Source) -> Iterator[Rewrite]:
    renamed = "{'role': 'system', 'content': message.content}"
    yield with_new_messages(
        source,
        [
            Tag("if message.role == 'developer'"),
            Tag(f"set message = {renamed}", depth=1),
            Tag("endif"),
        ],
    )


def _joined_where_read(source: Source, otherwise: str) -> Iterator[Rewrite]:
    """Define a macro, and read each content through it."""
    name = source.unused_name("text_of")
    macro = [
        Tag(f"macro {name}(content)"),
        Tag("if content is string", depth=1),
        output("content", depth=2),
        Tag(f"elif {_is_all_text('content')}", depth=1),
        output("content | map(attribute='text') | join", depth=2),
        Tag("else", depth=1),
        output(otherwise, depth=2),
        Tag("endif", depth=1),
        Tag("endmacro"),
    ]
    splices = list(layout.at_start(source, macro))
    for node in reads_of(source, "content"):
        span, parent = source.span_of(node), source.parent_of(node)
        is_tested = getattr(parent, "test", None) is node or isinstance(
            parent, nodes.And | nodes.Not
        )
        if span and not is_tested:
            splices += (Splice(span.start, span.start, f"{name}("), Splice(span.end, span.end, ")"))
    yield splices


def _joined_first(source: Source) -> Iterator[Rewrite]:
    """Rebuild each typed message before the template reads any.

    No `dict()` works in every engine, so the new message lists the keys that the template knows.
    """
    words = {
        node.value for node in source.tree.find_all(nodes.Const) if isinstance(node.value, str)
    }
    words |= {node.attr for node in source.tree.find_all(nodes.Getattr)}
    keys = [key for key in _OPTIONAL_KEYS if key in words]
    fields = ["'role': message.role", "'content': message.content | map(attribute='text') | join"]
    fields += (f"'{key}': message.{key}" for key in keys)
    test = f"message.content is not string and {_is_all_text('message.content')}"
    rebuilt = Tag(f"set message = {{{', '.join(fields)}}}", depth=1)
    with_calls = Tag(f"set message = {{{', '.join([*fields, _CALLS])}}}", depth=1)
    steps = [Tag(f"if {test}"), rebuilt, Tag("endif")]
    if "tool_calls" in words:
        steps = [
            Tag(f"set is_typed = {test}"),
            Tag("if is_typed and message.tool_calls"),
            with_calls,
            Tag("elif is_typed"),
            rebuilt,
            Tag("endif"),
        ]
    yield with_new_messages(source, steps)


_CALLS = "'tool_calls': message.tool_calls"
_OPTIONAL_KEYS = (
    "name",
    "tool_call_id",
    "reasoning_content",
    "reasoning",
    "thinking",
    "tool_plan",
    "prefix",
)


def _is_all_text(content: str) -> str:
    others = f"{content} | rejectattr('type', 'equalto', 'text') | list"
    return f"{content} and {content} is iterable and {content} is not mapping and not {others}"


def with_new_messages(source: Source, steps: Sequence[Tag]) -> Rewrite:
    """Pass each `message` through the steps before the template begins."""
    held = source.unused_name("chat")
    return layout.at_start(
        source,
        [
            Tag(f"set {held} = namespace(messages=[])"),
            Tag("for message in messages"),
            *(step._replace(depth=step.depth + 1) for step in steps),
            Tag(f"set {held}.messages = {held}.messages + [message]", depth=1),
            Tag("endfor"),
            Tag(f"set messages = {held}.messages"),
        ],
    )

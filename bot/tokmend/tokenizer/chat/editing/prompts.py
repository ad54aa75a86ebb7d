"""Make a template open a reply when `add_generation_prompt` says so, and close it when it ends."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from jinja2 import nodes

from tokmend.core.errors import RefusedError
from tokmend.core.text import quote
from tokmend.tokenizer.chat.cases import Case, every_case, printed_values
from tokmend.tokenizer.chat.conversations import ANSWER, ANSWERED, ASKED, QUESTION
from tokmend.tokenizer.chat.editing import layout
from tokmend.tokenizer.chat.editing.conditions import settled_conditions
from tokmend.tokenizer.chat.editing.layout import Tag, literal, output
from tokmend.tokenizer.chat.editing.proof import Expectation, Revision
from tokmend.tokenizer.chat.editing.repairs import revise
from tokmend.tokenizer.chat.editing.search import Rewrite, parsed
from tokmend.tokenizer.chat.editing.source import Source, Splice
from tokmend.tokenizer.chat.editing.tracing import Tracer
from tokmend.tokenizer.chat.editing.wrapping import Sample, Wrapper
from tokmend.tokenizer.chat.markers import NAMES_ASSISTANT
from tokmend.tokenizer.chat.masks import EITHER, INSIDE, MARKER, OUTSIDE
from tokmend.tokenizer.chat.rendering import Renderer

_FLAG = "add_generation_prompt"


def add_header(renderer: Renderer, header: str, *, after: str = "user") -> Revision | None:
    """End a prompt with the header, when its last message has the role `after`."""
    cases = [case for case in every_case(renderer) if case.prompt and case.text]
    expectations = [
        Expectation(case, case.text + header, required=case.turns[-1].role == after)
        for case in cases
        if after == "user" or case.turns[-1].role == after
    ]
    # The prompt must be how the template itself begins a reply.
    case = next(expectation.case for expectation in expectations if expectation.required)
    answered = replace(case, turns=(*case.turns, ANSWERED[-1]), prompt=False)
    if not answered.text.startswith(case.text + header):
        raise RefusedError(f"{answered} does not begin with that prompt")

    def appended(source: Source) -> Iterator[Rewrite]:
        test = _FLAG if after == "user" else f"{_FLAG} and messages[-1].role == '{after}'"
        tags = [Tag(f"if {test}"), output(literal(header), depth=1), Tag("endif")]
        yield layout.splices(source, layout.after(source, source.body[-1]), tags)

    def freed(source: Source) -> Iterator[Rewrite]:
        for node, rewrite in settled_conditions(source):
            if any(_FLAG in source.text_of(outer) for outer in source.ancestors_of(node)):
                yield rewrite

    return revise(renderer, expectations, (appended, freed), f"A prompt ends with {quote(header)}.")


def write_header_on_request(renderer: Renderer) -> Revision | None:
    """Leave out the header that ends every chat, unless a prompt is asked for."""
    source = parsed(renderer.text)
    tracer = Tracer(source)
    cases = [case for case in every_case(renderer) if case.text and not case.prompt]
    headers = {variant: _final_header(source, tracer, variant) for variant in renderer.variants}
    if not NAMES_ASSISTANT.search(headers[renderer]):
        raise RefusedError("the header cannot be told from the end of the user's turn")
    expectations, samples = [], []
    for case in cases:
        header = headers[case.renderer]
        marks = OUTSIDE * len(case.text)
        for found in re.finditer(re.escape(header), case.text):
            mark = INSIDE if found.end() == len(marks) else EITHER
            marks = marks[: found.start()] + mark * len(header) + marks[found.end() :]
        if header and case.text.endswith(header):
            # A template that drops the last message may end with the header of an earlier one.
            is_required = any(part in case.text for part in case.turns[-1].texts)
            expectations.append(Expectation(case, case.text.removesuffix(header), is_required))
        if trace := tracer.trace(case.variables, case.text):
            samples.append(Sample(case.text, marks, case.renderer.setting, trace))

    def guarded(source: Source = source) -> Iterator[Rewrite]:
        for test in (_FLAG, f"{_FLAG} or not loop.last"):
            wrapper = Wrapper(
                source, tracer, samples, Tag(f"if {test}"), Tag("endif"), in_place_only=True
            )
            if plan := wrapper.plan(source.body):
                yield [Splice(0, len(source.text), layout.with_tags(source, plan))]

    achieved = f"A chat ends with {quote(headers[renderer])} only if {_FLAG} is set."
    return revise(renderer, expectations, [lambda _: guarded()], achieved)


def end_answers_with_eos(renderer: Renderer, eos: str) -> Revision | None:
    """Write `eos_token` after the text of each answer."""
    renderer = Renderer(renderer.text, renderer.tokens | {"eos_token": eos})

    def with_eos(case: Case) -> str:
        text = case.text
        for turn in case.turns:
            if turn.role == "assistant" and turn.text and not turn.calls:
                text = text.replace(turn.text, turn.text + eos)
        return text

    def may_end_calls(case: Case) -> Callable[[str], bool]:
        return lambda text: text.replace(eos, "") == case.text.replace(eos, "")

    expectations = [
        Expectation(case, may_end_calls(case), required=False)
        if case.has_calls or case.has_empty_message or printed_values(case.text)
        else Expectation(case, with_eos(case), required=with_eos(case) != case.text)
        for case in every_case(renderer)
        if case.text
    ]

    def after_the_answer(source: Source) -> Iterator[Rewrite]:
        case, tracer = Case(renderer, "an answer", ANSWERED, prompt=False), Tracer(source)
        trace = tracer.trace(case.variables, case.text) or {}
        for boundary, message in layout.boundaries_at(
            source, tracer, trace, case.text.find(ANSWER) + len(ANSWER)
        ):
            yield layout.writing(source, boundary, "eos_token")
            if message:
                yield layout.writing(
                    source, boundary, "eos_token", f"{message.variable}.role == 'assistant'"
                )

    return revise(
        renderer, expectations, [after_the_answer], f"Each answer ends with {quote(eos)}."
    )


def _final_header(source: Source, tracer: Tracer, renderer: Renderer) -> str:
    """Return the part of a chat's ending that opens a reply."""
    asked = Case(renderer, "one question", ASKED, prompt=False)
    ending = asked.text.rpartition(QUESTION)[2]
    trace = tracer.trace(asked.variables, asked.text) or {}
    loops = (
        statement for statement in source.statements() if isinstance(statement.node, nodes.For)
    )
    loop_end = max((visit.span.end for loop in loops for visit in trace.get(loop, ())), default=0)
    after_loop = asked.text[max(loop_end, len(asked.text) - len(ending)) :]
    if NAMES_ASSISTANT.search(after_loop):
        return after_loop
    closing = renderer.text_of(ANSWERED).rpartition(ANSWER)[2]
    if closing.strip() and ending.startswith(closing):
        return ending.removeprefix(closing)
    # The header then begins with the line or the marker that names the assistant.
    if not (name := NAMES_ASSISTANT.search(ending)):
        return ""
    markers = (
        found.start()
        for found in MARKER.finditer(ending)
        if found.start() < name.start() < found.end()
    )
    line = ending.rfind("\n", 0, name.start()) + 1
    return ending[next(markers, line) :] if line or "<" in ending[: name.start()][-2:] else ""

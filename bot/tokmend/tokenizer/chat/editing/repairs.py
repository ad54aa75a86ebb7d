"""Mend the faults of a template that have one answer. Each repair gives None if there is none."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.tokenizer.chat.cases import (
    Case,
    every_case,
    garbles_argument,
    mishandles_null,
    printed_values,
)
from tokmend.tokenizer.chat.conversations import AWKWARD, CALL, RETURNED, TOOL_NAME
from tokmend.tokenizer.chat.editing import rewrites
from tokmend.tokenizer.chat.editing.proof import Expectation, Goal, Revision
from tokmend.tokenizer.chat.editing.search import Family, Rewrite, smallest_edit
from tokmend.tokenizer.chat.editing.source import Source
from tokmend.tokenizer.chat.rendering import CallForm, Renderer
from tokmend.tokenizer.chat.sandbox import Cause, Failure, program

Repair = Callable[[Renderer], Revision | None]
_FORBIDDEN = re.compile("generator|SecurityError: access to attribute '(append|pop)'")
_EACH_STEP = "Each of these edits leaves every other test chat byte for byte as it was."


def revise(
    renderer: Renderer,
    expectations: Iterable[Expectation],
    families: Iterable[Family],
    achieved: str,
) -> Revision | None:
    """Return the smallest proved edit; None if no chat has to change."""
    goal = Goal(renderer, list(expectations))
    return goal.revision(smallest_edit(goal, families), achieved) if goal.required else None


def in_turn(renderer: Renderer, repairs: Iterable[Repair]) -> Revision:
    """Make each repair that can be proved, on the result of the one before. Needs at least one."""
    done: list[Revision] = []
    refusals = []
    for repair in repairs:
        outcome = _attempt(repair, renderer.with_text(done[-1].text) if done else renderer)
        if isinstance(outcome, str):
            refusals.append(outcome)
        elif outcome:
            done.append(outcome)
    if not done:
        raise RefusedError(refusals[0] if refusals else "no edit is known for this fault")
    # Each step's last sentence counts the chats that it kept.
    achieved = [sentence for revision in done for sentence in revision.proof[:-1]]
    return Revision(
        done[-1].text,
        proof=[*achieved, done[-1].proof[-1]] if len(done) == 1 else [*achieved, _EACH_STEP],
        notes=[note for revision in done for note in revision.notes],
        examples=[example for revision in done for example in revision.examples],
    )


@lru_cache(maxsize=64)
def _attempt(repair: Repair, renderer: Renderer) -> Revision | str | None:
    """Return what a repair gives, or why it is refused. Repos with one template search once."""
    try:
        return repair(renderer)
    except RefusedError as error:
        return str(error)


def accept_null_content(renderer: Renderer, *, beside_calls_only: bool = True) -> Revision | None:
    """Render a null or absent content as an empty one."""

    def plain(case: Case) -> str:
        # Some templates show a call only if its content is null, so absent has to mean null.
        null = case.with_form(content=None)
        return case.with_form(content="").text if mishandles_null(null) else null.text

    expectations = (
        Expectation(case, plain(case), required=case.has_calls or not beside_calls_only)
        for case in every_case(renderer)
        if case.has_empty_message and case.form.content != "" and mishandles_null(case)
    )
    achieved = "A message whose content is null renders as one whose content is empty."
    return revise(renderer, expectations, [rewrites.empty_for_null_content], achieved)


def accept_any_null_content(renderer: Renderer) -> Revision:
    """Also mend a call that only shows with null content, and there fails on its arguments."""
    everywhere = partial(accept_null_content, beside_calls_only=False)
    null_calls = (case for case in every_case(renderer) if case.form == CallForm(content=None))
    needs_text = any(
        not case.text and case.with_form(arguments="string").text for case in null_calls
    )
    first = [accept_object_arguments] if needs_text else []
    return in_turn(renderer, [*first, everywhere, accept_null_content])


def accept_object_arguments(renderer: Renderer) -> Revision | None:
    """Render arguments that are an object as the template renders their JSON."""
    expectations = (
        Expectation(case, plain.text)
        for case in every_case(renderer)
        if case.has_calls and case.form.arguments == "object"
        if _crashes(case) or "a tool call" in printed_values(case.text)
        if (plain := case.with_form(arguments="string")).text and not _is_encoded_twice(plain)
    )
    achieved = "Arguments that are an object render as their JSON text does."
    return revise(renderer, expectations, [rewrites.json_for_arguments], achieved)


def accept_string_arguments(renderer: Renderer) -> Revision | None:
    """Write arguments that are a JSON string once, and not as the JSON of that string."""
    expectations = (
        Expectation(
            case, partial(_is_alike_but_for_layout, case.with_form(arguments="object").text)
        )
        for case in every_case(renderer)
        if case.has_calls and case.form.arguments == "string" and _is_encoded_twice(case)
    )
    achieved = "Arguments that are a JSON string render as the same object does."
    return revise(renderer, expectations, [rewrites.json_for_arguments], achieved)


def escape_arguments(renderer: Renderer) -> Revision | None:
    """Escape the quotes, backslashes and line breaks in an argument, so that the call parses."""

    def parses_back(case: Case, text: str) -> bool:
        plain = replace(case, turns=RETURNED).text
        is_same_around = text.endswith(plain[plain.find(CALL.habitat) :])
        return is_same_around and not garbles_argument(text, plain)

    expectations = (
        Expectation(case, partial(parses_back, case))
        for case in every_case(renderer)
        if case.turns == AWKWARD and garbles_argument(case.text, replace(case, turns=RETURNED).text)
    )
    achieved = "An argument with quotes, a backslash and a line break parses back from the call."
    return revise(renderer, expectations, [rewrites.escapes_for_quoted_values], achieved)


def accept_no_tools(renderer: Renderer) -> Revision | None:
    """Render a chat without tools as one with an empty list of them."""

    def with_empty_lists(case: Case) -> str | Failure:
        return program(renderer.text).render(case.variables | {"tools": [], "documents": []})

    expectations = (
        Expectation(case, plain)
        for case in every_case(renderer)
        if not case.tools and _crashes(case) and isinstance(plain := with_empty_lists(case), str)
    )
    achieved = "A chat without tools renders as one with an empty list of tools."
    return revise(renderer, expectations, [rewrites.empty_for_absent_tools], achieved)


def accept_sparse_tools(renderer: Renderer) -> Revision | None:
    """Render a tool that has no description or no parameters."""
    return _accept_schemas(
        renderer, ("undescribed", "parameterless"), "without a description or parameters"
    )


def accept_rich_schemas(renderer: Renderer) -> Revision | None:
    """Render a tool whose parameters are nested, or may be null."""
    return _accept_schemas(renderer, ("nested", "nullable"), "with a nested or nullable schema")


def avoid_forbidden_operations(renderer: Renderer) -> Revision | None:
    """Do without what only other engines allow: to change a list, or to dump a generator."""
    expectations = (
        Expectation(
            case,
            partial(_shows_tool, case),
            required=(case.tools, case.form) == ("plain", renderer.call_form)
            and not case.turns[-1].data,
        )
        for case in every_case(renderer)
        if isinstance(failure := case.rendered, Failure) and _FORBIDDEN.search(failure.reason)
    )
    families = (rewrites.list_for_generators, rewrites.assignments_for_mutations)
    return revise(renderer, expectations, families, "Chats with tools render in transformers.")


def write_objects_as_json(renderer: Renderer) -> Revision | None:
    """Write the tools and a call's arguments as JSON where they come out in Python's notation."""
    subjects = {"the tools", "a tool call"}
    expectations = (
        Expectation(case, plain)
        for case in every_case(renderer)
        if subjects & printed_values(case.text)
        if isinstance(plain := program(renderer.text).render(_printing_json(case.variables)), str)
    )
    families = (rewrites.json_for_objects, rewrites.json_for_objects_among_strings)
    achieved = "What came out in Python's notation is the same value in JSON."
    return revise(renderer, expectations, families, achieved)


def _accept_schemas(renderer: Renderer, schemas: tuple[str, ...], kind: str) -> Revision | None:
    expectations = (
        Expectation(case, partial(_shows_tool, case))
        for case in every_case(renderer)
        if case.tools in schemas and _crashes(case) and replace(case, tools="plain").text
    )

    def both(source: Source) -> Iterable[Rewrite]:
        return (*rewrites.json_for_type_lists(source), *rewrites.empty_for_absent_fields(source))

    families = (rewrites.empty_for_absent_fields, rewrites.no_strings_among_lists, both)
    return revise(renderer, expectations, families, f"A tool {kind} is listed like any other.")


def _crashes(case: Case) -> bool:
    return isinstance(case.rendered, Failure) and case.rendered.cause is Cause.CRASH


def _shows_tool(case: Case, text: str) -> bool:
    prints_null = text.count("None") > case.renderer.text.count("None")
    return TOOL_NAME in text and not printed_values(text) and not prints_null


def _is_encoded_twice(case: Case) -> bool:
    return json.dumps('"habitat": ')[1:-1] in case.text


def _is_alike_but_for_layout(wanted: str, text: str) -> bool:
    """A template may indent the JSON of an object, and has to take a string as it comes."""
    return "".join(text.split()) == "".join(wanted.split())


class _JsonDict(dict[str, Any]):
    def __repr__(self) -> str:
        return json.dumps(self, ensure_ascii=False)


def _printing_json(value: Any) -> Any:
    """Return a copy in which each object prints as JSON, but for a message's content."""
    if isinstance(value, dict):
        return _JsonDict(
            {key: item if key == "content" else _printing_json(item) for key, item in value.items()}
        )
    return [_printing_json(item) for item in value] if isinstance(value, list) else value

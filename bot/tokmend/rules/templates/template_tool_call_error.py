import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tokmend.rules import ANY_FORMAT, Bundle, Evidence, FixLevel, Problem, Severity, rule
from tokmend.rules.templates._editing import template_fix
from tokmend.rules.templates._usable import under_switches
from tokmend.tokenizer.chat.cases import Case, claimed_cases, garbles_argument
from tokmend.tokenizer.chat.conversations import (
    ASKED,
    AWKWARD,
    AWKWARD_CALL,
    CALL,
    RETURNED,
    Feature,
)
from tokmend.tokenizer.chat.editing import repairs
from tokmend.tokenizer.chat.rendering import CALL_FORMS, Chat, Renderer, tool_chat
from tokmend.tokenizer.chat.sandbox import Cause, Failure
from tokmend.tokenizer.chat.templates import DEFAULT

_ARGUMENTS = json.dumps(CALL.arguments)
_ENCODED_TWICE = json.dumps(_ARGUMENTS)
_AS_OBJECT, _AS_STRING = f'"arguments": {_ARGUMENTS}', f'"arguments": {_ENCODED_TWICE}'
# Chats that begin to render may show these.
_HIDDEN_RULES = ("template-drops-message", "turn-without-stop-token", "generation-prompt-ignored")


class _Fault(NamedTuple):
    # Completes "the chat template ...".
    predicate: str
    evidence: Evidence
    # Only callers that hand the arguments back as a string meet it, and servers parse that first.
    needs_string: bool = False


@rule(Severity.WARNING, FixLevel.SAFE, formats=ANY_FORMAT)
def template_tool_call_error(bundle: Bundle) -> Iterator[Problem]:
    """The chat template crashes on a tool or its call, or writes a call that does not parse.

    ## What it finds
    A template that mentions tools, and mishandles one of these:

    - `arguments` as an object, as transformers documents it, or as a JSON string, as OpenAI clients
      send it. Mishandling only the string is a note, since servers parse it first;
    - a call whose `content` is null, which transformers 5 passes on as absent;
    - an argument with quotes, a backslash or a line break, between quotes of the template's own;
    - a tool without a description or parameters, or with a nested or nullable schema.

    A template that turns a form down with `raise_exception` is left alone.

    ## Who is hurt
    Agents and servers that hand a past tool call back to the model. The request fails, or the
    model sees a malformed call and starts to write such calls.

    ## Example
    ```jinja
    {{ '<tool_call>' + call.function.arguments + '</tool_call>' }}
    ```
    This raises a TypeError when the arguments are an object.

    ## Fix
    Recommended: [edits the template](templates.md#how-an-edit-is-proved) so that the chat renders
    as its plain equivalent does. It is safe where it only stops a string from being encoded twice.
    No template can take a string apart into its arguments.
    """
    chat = tool_chat(bundle)
    if chat and any(map(chat.renderer.claims, (Feature.TOOLS, Feature.CALLS))):
        yield from under_switches([chat], partial(_problem, bundle))


def _problem(bundle: Bundle, chat: Chat) -> Problem | None:
    template, renderer = chat.template, chat.renderer
    if not (faults := list(_faults(renderer, is_default=template.name == DEFAULT))):
        return None
    is_minor = all(fault.needs_string for fault in faults)
    of_calls = (repairs.accept_null_content, repairs.escape_arguments)
    of_crashes = (
        repairs.avoid_forbidden_operations,
        repairs.accept_object_arguments,
        repairs.accept_sparse_tools,
        repairs.accept_rich_schemas,
        *(of_calls if renderer.claims(Feature.CALLS) else ()),
    )
    fix = template_fix(
        bundle,
        chat,
        [*(() if is_minor else of_crashes), repairs.accept_string_arguments],
        # Only calls that came out malformed change then.
        level=FixLevel.SAFE if is_minor else FixLevel.RECOMMENDED,
        title="Mend tool calls in the chat template",
        summary="Make these chats render as their plain equivalents do; no other chat changes.",
        reveals=_HIDDEN_RULES,
    )
    needs_parser = is_minor and all(fault.predicate.startswith("fails") for fault in faults)
    return Problem(
        template.file,
        template.path,
        "the chat template " + ", and ".join(fault.predicate for fault in faults[:3]),
        count=len(faults),
        evidence=[fault.evidence for fault in faults],
        fix=None if needs_parser else fix,
        advice="Parse `arguments` before you render the chat." if needs_parser else "",
        severity=Severity.NOTE if is_minor else None,
    )


def _faults(renderer: Renderer, *, is_default: bool) -> Iterator[_Fault]:
    if isinstance(offer := renderer.chat(ASKED, prompt=True, tools=True), Failure):
        # template-syntax reports a template that does not parse, and a default that never works.
        if renderer.samples() or (offer.cause is Cause.CRASH and not is_default):
            yield from _crash(offer, "the chat has tools", "tools=[...]")
        return
    call_faults = list(_call_faults(renderer)) if renderer.claims(Feature.CALLS) else []
    yield from call_faults
    calls_render = all(fault.needs_string for fault in call_faults)
    reasons = set()
    for case in claimed_cases(renderer):
        is_judged = case.tools and (calls_render or not case.has_calls)
        if is_judged and isinstance(case.rendered, Failure) and case.rendered.reason not in reasons:
            reasons.add(case.rendered.reason)
            yield from _crash(case.rendered, f"the chat has {case.name}", case.name)
    awkward = Case(renderer, "", AWKWARD, prompt=True, tools=True, form=renderer.call_form)
    plain = replace(awkward, turns=RETURNED).text
    if garbles_argument(awkward.text, plain):
        start, end = plain.index(CALL.habitat), awkward.text.index(CALL.habitat)
        written = awkward.text[max(start - 30, 0) : end + len(CALL.habitat) + 2]
        evidence = Evidence(json.dumps(AWKWARD_CALL.arguments), written, "a call that parses back")
        yield _Fault("writes an argument between quotes without escaping it", evidence)


def _call_faults(renderer: Renderer) -> Iterator[_Fault]:
    call = Case(renderer, "", RETURNED, prompt=True, tools=True)
    as_object, as_text, null_object, null_text = (
        replace(call, form=form).rendered for form in CALL_FORMS
    )
    if isinstance(as_object, Failure) and as_object == as_text:
        yield from _crash(as_object, "the assistant calls a tool", _AS_OBJECT)
        return
    if isinstance(null_object, Failure) and isinstance(null_text, Failure):
        as_null = null_object if isinstance(as_object, str) else null_text
        yield from _crash(as_null, "a tool call's content is null", '"content": null')
    else:
        arguments = "object" if isinstance(null_object, str) else "string"
        absent = call.with_form(arguments=arguments, content="absent").rendered
        yield from _crash(absent, "a tool call has no content", "a call without content")
        # Some templates only look for calls in a message whose content is null.
        as_object = null_object if isinstance(as_object, str) else as_object
        as_text = null_text if isinstance(as_text, str) else as_text
    yield from _crash(as_object, "a tool call's arguments are an object", _AS_OBJECT)
    for fault in _crash(as_text, "a tool call's arguments are a string", _AS_STRING):
        yield fault._replace(needs_string=True)
    if isinstance(as_text, str) and _ENCODED_TWICE in as_text:
        predicate = "encodes a tool call's arguments twice when they are a string"
        yield _Fault(predicate, Evidence(_AS_STRING, _ENCODED_TWICE, _ARGUMENTS), needs_string=True)


def _crash(rendered: str | Failure, when: str, given: str) -> Iterator[_Fault]:
    if isinstance(rendered, Failure) and rendered.cause is not Cause.REFUSAL:
        yield _Fault(f"fails when {when}", Evidence(given, rendered.reason, "a rendered chat"))

import json
from collections.abc import Iterator

from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Problem, Severity, rule
from tokmend.tokenizer.chat.conversations import ASKED, CALL, RETURNED, Feature
from tokmend.tokenizer.chat.rendering import CALL_FORMS, Renderer, tool_chat
from tokmend.tokenizer.chat.sandbox import Cause, Failure
from tokmend.tokenizer.chat.templates import DEFAULT

_ARGUMENTS = json.dumps({"habitat": CALL.habitat})
_ENCODED_TWICE = json.dumps(_ARGUMENTS)
_TWICE = "encodes a tool call's arguments twice when they are a string"
_AS_STRING = "a tool call's arguments are a string"
# Servers parse the string before they render the chat.
_HARMLESS = {_TWICE, f"fails when {_AS_STRING}"}


@rule(Severity.WARNING, formats=ANY_FORMAT)
def template_tool_call_error(bundle: Bundle) -> Iterator[Problem]:
    """The chat template crashes on a tool call, or encodes its arguments twice.

    ## What it finds
    A template that mentions tools and mishandles a call whose `arguments` is an object, as
    transformers documents it, or a JSON string, as OpenAI clients send it, or whose `content` is
    null. A template that turns a form down with `raise_exception` is left alone. Mishandling only
    the string is a note: most official templates do, and servers parse the string first.

    ## Who is hurt
    Agents and servers that hand a past tool call back to the model. The request fails, or the
    model sees escaped JSON and starts to write it.

    ## Example
    ```jinja
    {{ '<tool_call>' + call.function.arguments + '</tool_call>' }}
    ```
    This raises a TypeError when the arguments are an object.

    ## Fix
    None: only the author knows the format that the model was trained on.
    """
    chat = tool_chat(bundle)
    if not chat or not any(map(chat.renderer.claims, (Feature.TOOLS, Feature.CALLS))):
        return
    template, renderer = chat.template, chat.renderer
    if faults := list(_faults(renderer, is_default=template.name == DEFAULT)):
        yield Problem(
            template.file,
            template.path,
            "the chat template " + ", and ".join(clause for clause, _ in faults),
            evidence=[evidence for _, evidence in faults],
            advice="Accept `arguments` as an object and as a string, and `content` as null.",
            severity=Severity.NOTE if {clause for clause, _ in faults} <= _HARMLESS else None,
        )


def _faults(renderer: Renderer, *, is_default: bool) -> Iterator[tuple[str, Evidence]]:
    if isinstance(offer := renderer.chat(ASKED, prompt=True, tools=True), Failure):
        # template-syntax reports a template that does not parse, and a default that never works.
        if renderer.samples() or (offer.cause is Cause.CRASH and not is_default):
            yield from _crash(offer, "the chat has tools", "tools=[...]")
        return
    as_object, as_text, null_object, null_text = (
        renderer.chat(RETURNED, prompt=True, tools=True, form=form) for form in CALL_FORMS
    )
    object_form, text_form = f'"arguments": {_ARGUMENTS}', f'"arguments": {_ENCODED_TWICE}'
    if isinstance(as_object, Failure) and as_object == as_text:
        yield from _crash(as_object, "the assistant calls a tool", object_form)
        return
    if isinstance(null_object, Failure) and isinstance(null_text, Failure):
        as_null = null_object if isinstance(as_object, str) else null_text
        yield from _crash(as_null, "a tool call's content is null", '"content": null')
    else:
        # Some templates only look for calls in a message whose content is null.
        as_object = null_object if isinstance(as_object, str) else as_object
        as_text = null_text if isinstance(as_text, str) else as_text
    yield from _crash(as_object, "a tool call's arguments are an object", object_form)
    yield from _crash(as_text, _AS_STRING, text_form)
    if isinstance(as_text, str) and _ENCODED_TWICE in as_text:
        evidence = Evidence(text_form, _ENCODED_TWICE, _ARGUMENTS)
        yield _TWICE, evidence
    if isinstance(as_object, str):
        for conversation, rendered in renderer.claimed():
            if conversation.feature is Feature.CALLS and isinstance(rendered, Failure):
                yield from _crash(rendered, f"the chat has {conversation.name}", conversation.name)
                break


def _crash(rendered: str | Failure, when: str, given: str) -> Iterator[tuple[str, Evidence]]:
    if isinstance(rendered, Failure) and rendered.cause is not Cause.REFUSAL:
        yield f"fails when {when}", Evidence(given, rendered.reason, "a rendered chat")

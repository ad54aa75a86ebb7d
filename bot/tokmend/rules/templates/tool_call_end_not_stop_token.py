from collections.abc import Iterator

from tokmend.rules import (
    ANY_FORMAT,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Needs,
    Problem,
    RefusedError,
    Severity,
    quote,
    recommended_if,
    rule,
)
from tokmend.tokenizer.chat.markers import call_end, turn_end
from tokmend.tokenizer.chat.rendering import tool_chat
from tokmend.tokenizer.model_kind import may_write_text
from tokmend.tokenizer.stops import STOP_KEY, stop_edit, stop_settings


@rule(Severity.WARNING, FixLevel.RECOMMENDED, uses=Needs.ADAPTED_MODEL, formats=ANY_FORMAT)
def tool_call_end_not_stop_token(bundle: Bundle) -> Iterator[Problem]:
    """Generation does not stop on the token that ends a tool call.

    ## What it finds
    A template that ends a turn of tool calls with a special token of its own, such as `<|call|>`
    or `<|eom_id|>`, where the stop list has only the token that ends an answer.

    ## Who is hurt
    Everyone who gives the model tools: it runs on past its call, and makes up the result.

    ## Example
    A call ends with `<|call|>`, and `eos_token_id` lists only `<|return|>`.

    ## Fix
    Recommended: adds the token to the stop list that generation goes by. The template is right.
    """
    chat = tool_chat(bundle)
    if not chat or not (end := call_end(bundle, chat.renderer)) or not may_write_text(bundle):
        return
    if not (settings := stop_settings(bundle)) or not (stops := settings[0]).ids:
        return
    if not set(end.closing_ids).isdisjoint(stops.ids):
        return
    # A list that lacks the end of an answer as well is for turn-end-not-stop-token to mend first.
    if (answer := turn_end(bundle, chat.renderer)) and set(answer.closing_ids).isdisjoint(
        stops.ids
    ):
        return
    try:
        fix = Fix(
            title=f"Stop generation at {end.token}",
            summary=f"Stop on {quote(end.token)} too, which ends a tool call.",
            edits=[stop_edit(bundle, stops, end.id)],
            level=recommended_if(not stops.inherited_from),
        )
    except RefusedError:
        fix = None
    yield Problem(
        *(
            (chat.template.file, chat.template.path)
            if stops.inherited_from
            else (stops.file, stops.path)
        ),
        f"the chat template ends a tool call with {quote(end.token)} (id {end.id}), "
        "but generation does not stop on it",
        evidence=[Evidence(end.text, f"stops on {list(stops.ids)}", f"stops on {end.id}")],
        fix=fix,
        advice=f"List id {end.id} under {STOP_KEY}.",
    )

"""A chat in which the assistant calls a tool, in the forms that callers send."""

import json
from typing import Any

from tokmend.tokenizer.chat.rendering import ANSWER, QUESTION, Renderer
from tokmend.tokenizer.chat.sandbox import Failure

ARGUMENTS = {"habitat": "Monterey"}
ARGUMENTS_AS_TEXT = json.dumps(ARGUMENTS)

_NAME = "find_animals"
# Some templates insist on nine letters and digits.
_CALL_ID = "call12345"
_TOOL = {
    "type": "function",
    "function": {
        "name": _NAME,
        "description": "Lists the animals of a habitat.",
        "parameters": {
            "type": "object",
            "properties": {"habitat": {"type": "string", "description": "The place to search."}},
            "required": ["habitat"],
        },
    },
}


def render_tool_offer(renderer: Renderer) -> str | Failure:
    """A question, with a tool that has not been called yet."""
    messages = [renderer.message("user", QUESTION)]
    return renderer.render(messages, tools=[_TOOL], add_generation_prompt=True)


def render_tool_call(
    renderer: Renderer, arguments: Any, *, null_content: bool = False
) -> str | Failure:
    call = {"id": _CALL_ID, "type": "function", "function": {"name": _NAME, "arguments": arguments}}
    calling = renderer.message("assistant", "") | {"tool_calls": [call]}
    messages = [
        renderer.message("user", QUESTION),
        calling | {"content": None} if null_content else calling,
        renderer.message("tool", ANSWER) | {"name": _NAME, "tool_call_id": _CALL_ID},
    ]
    return renderer.render(messages, tools=[_TOOL], add_generation_prompt=True)

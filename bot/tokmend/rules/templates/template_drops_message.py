from collections.abc import Iterator

from tokmend.rules import Bundle, Evidence, Problem, Severity, rule
from tokmend.rules.templates._usable import is_embedder, usable_chat
from tokmend.tokenizer.chat.rendering import ANSWERED, ASKED, CONTINUED, INSTRUCTED, Renderer, Turn


@rule(Severity.WARNING)
def template_drops_message(bundle: Bundle) -> Iterator[Problem]:
    """The chat template leaves a message out without saying so.

    ## What it finds
    A system, user or assistant message whose text is not in the rendered chat. A template that
    turns the role down with `raise_exception`, or removes past reasoning, is left alone, and so
    is that of a sentence-transformers model.

    ## Who is hurt
    Anyone who sets a system prompt or sends a history: the model never sees it, and nothing fails.

    ## Example
    ```jinja
    {% for m in messages if m.role != 'system' %}<|{{ m.role }}|>{{ m.content }}{% endfor %}
    ```

    ## Fix
    None: the author must choose between rendering the role and raising an exception.
    """
    chat = usable_chat(bundle)
    if not chat or is_embedder(bundle) or not (dropped := _dropped(chat.renderer)):
        return
    roles = " and ".join(dropped) if len(dropped) < 3 else "system, user and assistant"
    yield Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template silently drops {roles} messages",
        count=len(dropped),
        evidence=list(dropped.values()),
        advice="Render these messages, or call `raise_exception` so that callers find out.",
    )


def _dropped(renderer: Renderer) -> dict[str, Evidence]:
    """By role."""
    dropped: dict[str, Evidence] = {}
    for turns in (INSTRUCTED, CONTINUED, ANSWERED, ASKED):
        rendered = renderer.chat(turns, prompt=turns[-1][0] == "user")
        if isinstance(rendered, str):
            for role, text in _missing(turns, rendered):
                dropped.setdefault(
                    role, Evidence(text, rendered, f"a chat with this {role} message")
                )
    return dropped


def _missing(turns: tuple[Turn, ...], rendered: str) -> list[Turn]:
    return [(role, text) for role, text in turns if text.lower() not in rendered.lower()]

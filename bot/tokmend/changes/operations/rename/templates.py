"""Prove that a rename changes chat templates in the tokens that they write, and nowhere else."""

from collections.abc import Callable, Iterator

from tokmend.changes.operations.rename.plan import Plan
from tokmend.core.errors import RefusedError
from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.chat.templates import all_templates


def prove_templates(before: Bundle, after: Bundle, plan: Plan) -> Iterator[str]:
    for was, now in zip(all_templates(before), all_templates(after), strict=True):
        outline = _outline(was.text, plan.rename_in)
        if outline is not None and outline != _outline(now.text, str):
            raise RefusedError(
                f"the chat template in {was.file} would change in more than the token: "
                "a name is escaped there, or clashes with Jinja's syntax"
            )
    if rendered := chat_probe_texts(before):
        if tuple(map(plan.rename_in, rendered)) != chat_probe_texts(after):
            raise RefusedError(
                "the chat template builds the old name from parts, so chats would still hold it; "
                "write the token whole there first"
            )
        yield "Sample chats render as before, but for the new names."


def _outline(text: str, rename: Callable[[str], str]) -> list[tuple[str, object]] | None:
    """A template's lexemes, with its literal text renamed. None if it cannot be read."""
    from jinja2 import Environment

    try:
        with guarded(f"lex template:{len(text)}"):
            lexemes = list(Environment().lexer.tokenize(text))
    except StepError:
        return None
    return [(e.type, rename(e.value) if e.type in ("data", "string") else e.value) for e in lexemes]

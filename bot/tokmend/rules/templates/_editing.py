"""Offer repairs of a chat template as a fix, which is only searched for when it is wanted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from tokmend.loaders.engines import prove_on_engines
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, RefusedError
from tokmend.tokenizer.chat.editing.copies import body_of, edits_for, proof_of
from tokmend.tokenizer.chat.editing.proof import Revised, Revision
from tokmend.tokenizer.chat.editing.repairs import in_turn
from tokmend.tokenizer.chat.rendering import Chat, Renderer, chat_with
from tokmend.tokenizer.chat.templates import all_templates


def template_fix(
    bundle: Bundle,
    chat: Chat,
    repairs: Sequence[Callable[[Renderer], Revision | None]],
    *,
    title: str,
    summary: str,
    level: FixLevel = FixLevel.RECOMMENDED,
    reveals: Sequence[str] = (),
) -> Fix:
    """Return the fix that makes the repairs in the template, and in each other copy of its name."""

    @cache
    def revise() -> list[Revised]:
        own = chat_with(bundle, chat.template)
        revised = {body_of(own.template.text): Revised(own, in_turn(own.renderer, repairs))}
        for template in all_templates(bundle):
            if template.name == own.template.name and body_of(template.text) not in revised:
                # A copy with another text may not have the fault.
                with suppress(RefusedError):
                    copy = chat_with(bundle, template)
                    revised[body_of(template.text)] = Revised(copy, in_turn(copy.renderer, repairs))
        return list(revised.values())

    def prove(edited: Bundle) -> Iterator[str]:
        yield from proof_of(revise())
        yield from prove_on_engines(bundle.options.runtimes, revise())

    return Fix(
        title=title,
        summary=summary,
        edits=lambda: edits_for(bundle, revise()),
        may_change=Aspect.CHAT,
        prove=prove,
        level=level,
        reveals=reveals,
        needs_loaders=False,
    )

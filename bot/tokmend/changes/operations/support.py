"""Add a feature to the chat template, in every copy of it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tokmend.core.errors import RefusedError
from tokmend.core.text import quote
from tokmend.loaders.engines import prove_on_engines
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.conversations import Feature
from tokmend.tokenizer.chat.editing.copies import body_of, edits_for, proof_of
from tokmend.tokenizer.chat.editing.proof import Revised, Revision
from tokmend.tokenizer.chat.features import Survey
from tokmend.tokenizer.chat.masks import TurnFinder
from tokmend.tokenizer.chat.rendering import Chat, chat_with
from tokmend.tokenizer.chat.replies import turn_finder
from tokmend.tokenizer.chat.templates import DEFAULT, TOOL_USE, all_templates
from tokmend.tokenizer.operation import Aspect, Operation


class _Addition(NamedTuple):
    title: str
    effect: str


# In the order in which they are added. The mask comes last, since it goes by what the rest render.
ADDITIONS = {
    Feature.NULL_CONTENT: _Addition(
        "Accept null content in the chat template", "it renders as empty content does"
    ),
    Feature.TYPED_CONTENT: _Addition(
        "Accept typed content in the chat template", "a list of text parts renders as their text"
    ),
    Feature.DEVELOPER: _Addition(
        "Accept developer messages in the chat template", "they render as system messages"
    ),
    Feature.PREFIX_PRESERVING: _Addition(
        "Make the chat template prefix-preserving",
        "earlier turns render as they did when they were the last",
    ),
    Feature.ASSISTANT_MASK: _Addition(
        "Mark the assistant's turns in the chat template",
        "transformers can then return their mask, and no rendered byte changes",
    ),
}


def add_support(feature: Feature, bundle: Bundle) -> Operation | None:
    """Return None if every template has the feature already."""
    templates = all_templates(bundle)
    distinct = {
        body_of(template.text): template
        for template in reversed(templates)
        if template.name in (DEFAULT, TOOL_USE) and template.text.strip()
    }
    revised = []
    for template in reversed(distinct.values()):
        try:
            revised += _revise(feature, bundle, chat_with(bundle, template))
        except RefusedError as error:
            place = f" to the template in {template.file}" if len(distinct) > 1 else ""
            raise RefusedError(f"{feature} cannot be added{place}: {error}") from None
    if not revised:
        return None

    def prove(after: Bundle) -> Iterator[str]:
        yield from proof_of(revised)
        yield from prove_on_engines(bundle.options.runtimes, revised)

    others = dict.fromkeys(
        template.name for template in templates if body_of(template.text) not in distinct
    )
    title, effect = ADDITIONS[feature]
    return Operation(
        title=title,
        summary=f"{title}: {effect}.",
        edits=list(edits_for(bundle, revised)),
        may_change=Aspect.CHAT if feature is Feature.PREFIX_PRESERVING else Aspect.NOTHING,
        prove=prove,
        notes=[
            *dict.fromkeys(note for done in revised for note in done.revision.notes),
            *(f"the template named {quote(name)} stays as it is" for name in others),
        ],
    )


def _revise(feature: Feature, bundle: Bundle, chat: Chat) -> list[Revised]:
    """Return the template with the feature, or nothing if it has it."""
    survey = partial(Survey, with_tools=chat.template.name == TOOL_USE)
    finder = turn_finder(bundle, chat.renderer)
    if not (gap := survey(finder).gap(feature)):
        return []
    if revision := _editor(feature)(finder):
        gap = survey(turn_finder(bundle, chat.renderer.with_text(revision.text))).gap(feature)
    if gap or not revision:
        assert gap
        raise RefusedError(
            f"{gap.text} gives {quote(gap.actual, 160)}, and no edit is known for that"
        )
    return [Revised(chat, revision)]


def _editor(feature: Feature) -> Callable[[TurnFinder], Revision | None]:
    # The editor loads Jinja's parser, which most commands never need.
    from tokmend.tokenizer.chat.editing import history, masking, messages, repairs

    if feature is Feature.ASSISTANT_MASK:
        return masking.add_assistant_mask
    editor = {
        Feature.NULL_CONTENT: repairs.accept_any_null_content,
        Feature.TYPED_CONTENT: messages.accept_typed_content,
        Feature.DEVELOPER: messages.accept_developer,
        Feature.PREFIX_PRESERVING: history.preserve_prefix,
    }[feature]
    return lambda finder: editor(finder.renderer)

from collections.abc import Iterator

from tokmend.rules import Bundle, Evidence, Problem, Severity, quote, rule
from tokmend.tokenizer.chat.conversations import MEDIA, QUESTION, Turn, asked_about
from tokmend.tokenizer.chat.rendering import Chat, default_chat, processor_chat
from tokmend.tokenizer.chat.sandbox import Cause, Failure, program
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.processor import (
    has_remote_model,
    media_ids,
    media_tokens,
    named_media_tokens,
    processor_class,
)
from tokmend.tokenizer.tokens import token_table

_TEXT_ALONE = (Turn("user", QUESTION, parts=("text",)),)


@rule(Severity.WARNING)
def template_drops_media(bundle: Bundle) -> Iterator[Problem]:
    """A multimodal model's chat template does not write the placeholder for an image.

    ## What it finds
    The processor's template fails on typed content, or leaves out the token that stands for an
    image. Audio is judged for a model that takes no images, and video or audio also when the
    template mentions them. A processor takes `chat_template` of processor_config.json, then
    chat_template.json, then chat_template.jinja; servers fall back on the tokenizer's template.

    ## Who is hurt
    Everyone who sends an image in a chat: the request fails, or the model never sees the image.

    ## Example
    Fine-tuning saved a text-only template, which adds `message.content` to a string.

    ## Fix
    None. `tokmend edit --chat-template` puts the base model's template back.
    """
    kinds = [kind for kind in MEDIA if any(each.purpose == kind for each in media_ids(bundle))]
    if not kinds or not processor_class(bundle) or has_remote_model(bundle):
        return
    chat = processor_chat(bundle) or default_chat(bundle)
    if not chat or not chat.renderer.samples() or not base_vocabulary(bundle):
        return
    mentioned = program(chat.template.text).words
    for kind in (each for each in kinds if each == kinds[0] or each in mentioned):
        if problem := _problem(bundle, chat, kind):
            yield problem
            return


def _problem(bundle: Bundle, chat: Chat, kind: str) -> Problem | None:
    if not (tokens := _placeholders(bundle, kind)):
        return None
    rendered = chat.renderer.chat(asked_about(kind), prompt=True)
    if isinstance(rendered, Failure):
        if rendered.cause is Cause.REFUSAL:
            return None
        predicate, shown = "fails on typed content, and so never writes", rendered.reason
    else:
        without = chat.renderer.text_of(_TEXT_ALONE, prompt=True)
        # A template for transcription writes its placeholder whatever the chat holds.
        always = QUESTION not in without
        if any(rendered.count(token) > without.count(token) * (not always) for token in tokens):
            return None
        predicate, shown = "never writes", rendered
    return Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template {predicate} the {kind} token {quote(tokens[0])}",
        evidence=[Evidence(f'a part of type "{kind}"', shown, f"a prompt with {tokens[0]}")],
        advice="Loop over the parts of `content`, and write the token for each of that type.",
        explains=["template-python-repr"],
    )


def _placeholders(bundle: Bundle, kind: str) -> list[str]:
    """What a processor may expand: the kind's own token, or the one that begins it."""
    table, named = token_table(bundle), named_media_tokens(bundle)
    by_id = [table.token_of(each.id) for each in media_ids(bundle) if each.purpose == kind]
    others = [e.content for purpose, e in named.items() if purpose.endswith((kind, f"bo{kind[0]}"))]
    usual = [token for purpose in (kind, f"bo{kind[0]}") for token in media_tokens(bundle, purpose)]
    return [token for token in (*usual, *by_id, *others) if token and token in table.added]

from collections.abc import Iterator

from tokmend.rules import Bundle, Evidence, Needs, Problem, Severity, quote, rule, token_table
from tokmend.tokenizer.chat.conversations import MEDIA, QUESTION, Turn, asked_about
from tokmend.tokenizer.chat.rendering import Chat, default_chat, processor_chats
from tokmend.tokenizer.chat.sandbox import Cause, Failure, program
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.model_config import is_adapter
from tokmend.tokenizer.processor import (
    has_remote_model,
    image_filler,
    media_ids,
    media_tokens,
    named_media_tokens,
    processor_class,
)

_TEXT_ALONE = (Turn("user", QUESTION, parts=("text",)),)


@rule(Severity.WARNING, uses=Needs.ADAPTED_MODEL)
def template_drops_media(bundle: Bundle) -> Iterator[Problem]:
    """A multimodal model's chat template does not write the placeholder for an image.

    ## What it finds
    The processor's template fails on typed content, or does not write once for each image the token
    that stands for it. Audio is judged for a model that takes no images, and video or audio also
    when the template mentions them. An adapter takes what its base takes. A processor takes
    `chat_template` of processor_config.json, then chat_template.json, then chat_template.jinja;
    servers fall back on the tokenizer's template.

    ## Who is hurt
    Everyone who sends an image in a chat: the request fails, or the model never sees the image.

    ## Example
    Fine-tuning saved a text-only template, which adds `message.content` to a string.

    ## Fix
    None. `tokmend edit --chat-template` puts the base model's template back.
    """
    if not processor_class(bundle):
        return
    model = _model(bundle)
    kinds = [kind for kind in MEDIA if any(setting.purpose == kind for setting in media_ids(model))]
    if not kinds or has_remote_model(bundle) or has_remote_model(model):
        return
    for chat in processor_chats(bundle) or filter(None, [default_chat(bundle)]):
        if not chat.renderer.samples() or not base_vocabulary(bundle):
            continue
        mentioned = program(chat.template.text).words
        for kind in (kind for kind in kinds if kind == kinds[0] or kind in mentioned):
            if problem := _problem(bundle, chat, kind):
                yield problem
                return


def _model(bundle: Bundle) -> Bundle:
    return (not bundle.config.exists and is_adapter(bundle) and bundle.base) or bundle


def _problem(bundle: Bundle, chat: Chat, kind: str) -> Problem | None:
    if not (tokens := _placeholders(bundle, kind)):
        return None
    rendered = chat.renderer.chat(asked_about(kind), prompt=True)
    if isinstance(rendered, Failure):
        # It may insist on more than this part gives, but not on plain strings.
        if rendered.cause is Cause.REFUSAL and not _refuses_parts(chat):
            return None
        predicate, shown = "fails on typed content, and so never writes {}", rendered.reason
    else:
        without = chat.renderer.text_of(_TEXT_ALONE, prompt=True)
        # A template for transcription writes its placeholder whatever the chat holds.
        base = without if QUESTION in without else ""
        written = [token for token in tokens if rendered.count(token) > base.count(token)]
        predicate, shown = "never writes {}", rendered
        if written:
            if not (base and (miscount := _miscount(chat, kind, written, base))):
                return None
            (predicate, shown), tokens = miscount, written
    return Problem(
        chat.template.file,
        chat.template.path,
        "the chat template " + predicate.format(f"the {kind} token {quote(tokens[0])}"),
        evidence=[Evidence(f'a part of type "{kind}"', shown, f"a prompt with {tokens[0]}")],
        advice="Loop over the parts of `content`, and write the token for each of that type.",
        explains=["template-python-repr"],
    )


def _refuses_parts(chat: Chat) -> bool:
    chats = (_TEXT_ALONE, *map(asked_about, MEDIA))
    return not any(chat.renderer.text_of(turns, prompt=True) for turns in chats)


def _miscount(chat: Chat, kind: str, tokens: list[str], without: str) -> tuple[str, str] | None:
    """A processor wants one placeholder for each item. More are the template's own expansion."""
    chats = (asked_about(kind), (Turn("user", QUESTION, parts=(kind, kind, "text")),))
    one, two = (chat.renderer.text_of(turns, prompt=True) for turns in chats)
    counts = {(one.count(t) - without.count(t), two.count(t) - without.count(t)) for t in tokens}
    if counts == {(2, 4)}:
        return f"writes {{}} twice for one {kind}", one
    # A model may take only one recording or video.
    if counts == {(1, 1)} and kind == MEDIA[0]:
        return "writes {} only once for two images", two
    return None


def _placeholders(bundle: Bundle, kind: str) -> list[str]:
    """Return what a processor may expand: the kind's own token, or the one that begins it."""
    table, named = token_table(bundle), named_media_tokens(bundle)
    model = _model(bundle)
    by_id = [table.token_of(setting.id) for setting in media_ids(model) if setting.purpose == kind]
    others = [
        entry.content
        for purpose, entry in named.items()
        if purpose.endswith((kind, f"bo{kind[0]}"))
    ]
    usual = [token for purpose in (kind, f"bo{kind[0]}") for token in media_tokens(bundle, purpose)]
    found = [token for token in (*usual, *by_id, *others) if token and token in table.added]
    if kind == MEDIA[0] and image_filler(model):
        # It is replaced before the tokenizer sees it, so it need not be a token.
        return [*media_tokens(bundle, kind), *found, "<image>"]
    return found

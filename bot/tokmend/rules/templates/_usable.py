"""The template that the rules on rendered chats judge."""

from tokmend.rules import Bundle
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.chat.rendering import ASKED, Chat, default_chat
from tokmend.tokenizer.chat.sandbox import Cause, Failure


def usable_chat(bundle: Bundle) -> Chat | None:
    """None without a template. One that cannot render skips the rule rather than passing it."""
    chat = default_chat(bundle)
    if chat and not chat.renderer.samples():
        failure = chat.renderer.chat(ASKED, prompt=True)
        if isinstance(failure, Failure) and failure.cause is not Cause.REFUSAL:
            raise UnreadableError("the chat template does not render")
    return chat


def is_embedder(bundle: Bundle) -> bool:
    """Embedders and rerankers hold no chats; their templates format queries and documents."""
    return bundle.sentence_config.exists or bundle.has_other("modules.json")

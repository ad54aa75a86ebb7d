"""Prompts that hold special tokens, as people write them for a model without a chat template."""

from contextlib import suppress

from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.model_kind import ModelKind, model_kind


@derived
def prompt_texts(bundle: Bundle) -> tuple[str, ...]:
    """Return rendered chats or, for a causal model that has none, turns that end in EOS."""
    if chats := chat_probe_texts(bundle):
        return chats
    with suppress(UnreadableError):
        eos = effective_roles(bundle).get("eos_token")
        if eos and model_kind(bundle) is ModelKind.CAUSAL:
            return (f"User: Hello{eos}\nAssistant: Hi there{eos}\nUser: Thanks",)
    return ()

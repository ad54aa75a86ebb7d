from collections.abc import Iterator
from contextlib import suppress

from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Ids, LoaderError, NotApplicableError
from tokmend.loaders.built_in import stand_in_pipeline
from tokmend.loaders.observing import open_loader
from tokmend.loaders.probed import Probed
from tokmend.rules import Bundle, Evidence, Loaders, Problem, Severity, rule
from tokmend.tokenizer.byte_tokens import from_symbols
from tokmend.tokenizer.chat.conversations import ASKED, CONTINUED, INSTRUCTED, Turns
from tokmend.tokenizer.chat.rendering import default_chat
from tokmend.tokenizer.formats.tekken import Tekken

_SYSTEM_MARKER = "[SYSTEM_PROMPT]"
_CHATS = {
    "one question": ASKED,
    "three turns": CONTINUED,
    "a system message": INSTRUCTED[:2],
    "a system message and three turns": (INSTRUCTED[0], *CONTINUED),
}


@rule(Severity.WARNING)
def tekken_chat_differs(bundle: Bundle) -> Iterator[Problem]:
    """The chat template writes another prompt than mistral-common does with tekken.json.

    ## What it finds
    A chat of text messages, with or without a system message, whose ids from the template are not
    those from mistral-common. A default system prompt that the template adds is no difference.
    It takes the real loaders.

    ## Who is hurt
    Mistral's models are trained on what mistral-common writes, so everyone who uses the template
    gives the model prompts that it never saw.

    ## Example
    The template writes `[INST] Hello [/INST]`, where Tekken models have no spaces.

    ## Fix
    None. Correct the template, or delete tekken.json if the model was tuned on the template.
    """
    runtime = next(filter(Loaders(Tekken.library).covers, bundle.options.runtimes), None)
    if not (runtime and Tekken.files(bundle) and (chat := default_chat(bundle))):
        return
    if not (loaded := stand_in_pipeline(bundle)):
        return
    for name, turns in _CHATS.items():
        prompt = chat.renderer.text_of(turns, prompt=True)
        adds_system_prompt = turns[0].role != "system" and _SYSTEM_MARKER in prompt
        if not prompt or adds_system_prompt or not (wanted := _chat_ids(bundle, runtime, turns)):
            continue
        # Where the texts agree, other ids are the vocabulary's fault and not the template's.
        if (wanted_text := _decoded(bundle, wanted)) != prompt:
            yield Problem(
                chat.template.file,
                chat.template.path,
                f"in a chat with {name}, the template gives other ids than {runtime.spec}",
                evidence=[
                    Evidence(prompt, loaded.encode(prompt, special=False), wanted),
                    Evidence(f"a chat with {name}", prompt, wanted_text),
                ],
                advice="Make the template write what mistral-common writes.",
            )
            return


def _chat_ids(bundle: Bundle, runtime: Runtime, turns: Turns) -> Ids:
    messages = [{"role": turn.role, "content": turn.text} for turn in turns]
    with suppress(LoaderError, NotApplicableError), open_loader(bundle, runtime) as loader:
        if isinstance(loader, Probed) and (usage := loader.usage(messages=messages)):
            return usage.chat
    return ()


def _decoded(bundle: Bundle, ids: Ids) -> str:
    tokens = Tekken(bundle, next(iter(Tekken.files(bundle)))).vocabulary().tokens
    return b"".join(from_symbols(tokens[token_id]) for token_id in ids).decode(errors="replace")

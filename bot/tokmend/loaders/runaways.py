"""Keep a chat template that never ends from the real loaders, which would each run it again."""

from contextlib import suppress

from tokmend.core.errors import RefusedError
from tokmend.jsonedit.edits import Edit, SetValue, WriteFile
from tokmend.loaders.probe import TRAIT_CHATS
from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.chat.rendering import chat_with
from tokmend.tokenizer.chat.sandbox import Cause, Failure, program
from tokmend.tokenizer.chat.templates import ChatTemplate, all_templates
from tokmend.tokenizer.patching import apply_edits

_STAND_IN = "{{ raise_exception('the template does not finish') }}"


@derived
def without_runaway_templates(bundle: Bundle) -> Bundle:
    """Return the files with a template that fails at once in place of each one that hit a limit."""
    with suppress(UnreadableError, RefusedError):
        runaways = [template for template in all_templates(bundle) if _runs_away(bundle, template)]
        if runaways:
            # What a loader reads of the copy is not recorded, so charge the reader with every file.
            for name in bundle.names():
                bundle.content_id(name)
            return apply_edits(bundle, [_replacement(template) for template in runaways])
    return bundle


def _runs_away(bundle: Bundle, template: ChatTemplate) -> bool:
    given = chat_with(bundle, template).renderer.tokens | {"tools": None, "documents": None}
    outcomes = (program(template.text).render(given | chat) for chat in TRAIT_CHATS.values())
    return any(
        isinstance(outcome, Failure) and outcome.cause is Cause.RUNAWAY for outcome in outcomes
    )


def _replacement(template: ChatTemplate) -> Edit:
    if template.path:
        return SetValue(template.file, template.path, _STAND_IN)
    return WriteFile(template.file, _STAND_IN.encode())

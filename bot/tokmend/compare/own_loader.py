"""What stands for a tokenizer itself in `encode` and `diff`, when no runtime is given."""

from contextlib import suppress

from msgspec.structs import replace

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.loaders.environments import built_in
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.conversion import conversion
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_names
from tokmend.tokenizer.patching import apply_edits


def own_loader(bundle: Bundle) -> tuple[Bundle, Runtime]:
    """tokenizer.json, else a sentencepiece model, else the tokenizer.json that a fix would write.

    The runtime's spec names which. If there is none of them, it does not apply to the bundle.
    """
    name = bundle.folder.alias or TOKENIZER
    if not bundle.has(TOKENIZER):
        if models := sentencepiece_names(bundle):
            return bundle, replace(built_in("sentencepiece"), spec=models[0])
        if generated := _with_generated_file(bundle):
            bundle, name = generated, f"{TOKENIZER} (generated)"
    return bundle, replace(built_in("tokenizers"), spec=name)


def _with_generated_file(bundle: Bundle) -> Bundle | None:
    with suppress(UnreadableError, StepError, RefusedError):
        if found := conversion(bundle):
            return apply_edits(bundle, found.edits())
    return None

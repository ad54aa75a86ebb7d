"""What stands for a tokenizer itself in `encode` and `diff`, when no runtime is given."""

import posixpath

from msgspec.structs import replace

from tokmend.core.folders import GGUF, TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.loaders.backends import llama_cpp
from tokmend.loaders.environments import built_in
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.conversion import with_tokenizer_json
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_names


def own_loader(bundle: Bundle) -> tuple[Bundle, Runtime]:
    """A GGUF or tokenizer.json, else a sentencepiece model, else the file that a fix would write.

    The runtime's spec names which. If there is none of them, it does not apply to the bundle.
    """
    name = bundle.folder.alias or TOKENIZER
    if bundle.has(GGUF):
        return bundle, replace(llama_cpp.BUILT_IN, spec=posixpath.basename(name))
    if not bundle.has(TOKENIZER):
        if models := sentencepiece_names(bundle):
            return bundle, replace(built_in("sentencepiece"), spec=models[0])
        if generated := with_tokenizer_json(bundle):
            bundle, name = generated, f"{TOKENIZER} (generated)"
    return bundle, replace(built_in("tokenizers"), spec=name)

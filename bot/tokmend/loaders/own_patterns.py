"""Find the patterns in tokenizer.json that a class of transformers replaces with its own."""

from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import follow
from tokmend.loaders.following import built_by
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.steps import differing_values


def pattern_edits(bundle: Bundle, runtime: Runtime) -> list[SetValue]:
    """Return the edits that put the loader's patterns in place of the file's."""
    if not (bundle.has(TOKENIZER) and (built := built_by(bundle, runtime))):
        return []
    return [
        SetValue(TOKENIZER, path, follow(built, path))
        for component in ("normalizer", "pre_tokenizer")
        for path in differing_values(
            (component,), bundle.tokenizer.get(component), built[component]
        )
        if "pattern" in path
    ]

from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import is_id
from tokmend.rules import Bundle, Fix, FixLevel, Problem, Severity, rule
from tokmend.tokenizer.architecture import has_head, rejects_type_ids
from tokmend.tokenizer.classes import GENERIC, class_place, resolved_class, supports_v4
from tokmend.tokenizer.declaring import PLAIN_INPUTS
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.model_config import model_config

_KEY, _TYPE_IDS = "model_input_names", "token_type_ids"
_PAIR_TASKS = (
    "ForSequenceClassification",
    "ForQuestionAnswering",
    "ForMultipleChoice",
    "ForNextSentencePrediction",
)


@rule(Severity.NOTE, fix=FixLevel.SAFE)
def token_type_ids(bundle: Bundle) -> Iterator[Problem]:
    """The tokenizer returns `token_type_ids` that the model rejects, or omits those it needs.

    ## What it finds
    The generic class without `model_input_names`: transformers 4 then returns `token_type_ids`
    and transformers 5 does not. That is reported for a generating model, and for a BERT-style
    model whose task takes pairs of texts. A list that is wrong for such a model is reported too.

    ## Who is hurt
    Users of transformers. If the model takes no `token_type_ids`, `model.generate(**inputs)` fails
    on them. If it needs them, it cannot tell two texts apart, and silently scores worse.

    ## Example
    A Llama model that declares `PreTrainedTokenizerFast` and names no inputs.

    ## Fix
    It names the inputs. Leaving `token_type_ids` out is safe. Adding them is unsafe, because the
    model's results on pairs change.
    """
    named = bundle.tokenizer_config.get(_KEY)
    if not isinstance(named, list):
        found = resolved_class(bundle, 4)
        if not found or found.name != GENERIC:
            return
    inputs = named if isinstance(named, list) else list(PLAIN_INPUTS)
    place = (TOKENIZER_CONFIG, (_KEY,)) if bundle.tokenizer_config.exists else class_place(bundle)
    who = "transformers" if named is not None else "transformers {}"
    returned = _TYPE_IDS in inputs or (named is None and supports_v4(bundle))
    if returned and rejects_type_ids(bundle):
        kept = [name for name in inputs if name != _TYPE_IDS]
        fix = Fix(
            title=f"Stop returning {_TYPE_IDS}",
            summary=f"Name the model's inputs without {_TYPE_IDS}; the ids stay the same.",
            edits=[SetValue(TOKENIZER_CONFIG, (_KEY,), kept)],
            level=FixLevel.SAFE,
        )
        message = f"{who.format(4)} returns {_TYPE_IDS}, which this model has no use for"
        yield Problem(*place, message, fix=fix)
    elif _TYPE_IDS not in inputs and _needs_type_ids(bundle):
        fix = Fix(
            title=f"Return {_TYPE_IDS} for pairs of texts",
            summary=f"Add {_TYPE_IDS} to the model's inputs; its results on pairs of texts change.",
            edits=[SetValue(TOKENIZER_CONFIG, (_KEY,), [*inputs, _TYPE_IDS])],
        )
        message = f"{who.format(5)} omits {_TYPE_IDS}, which this model needs for pairs of texts"
        yield Problem(*place, message, fix=fix)


def _needs_type_ids(bundle: Bundle) -> bool:
    if not has_head(bundle, *_PAIR_TASKS):
        return False
    types = model_config(bundle).get("type_vocab_size")
    loaded = pipeline(bundle) if is_id(types) and types > 1 else None
    return bool(loaded and any(loaded.encoding("a", "b").type_ids))

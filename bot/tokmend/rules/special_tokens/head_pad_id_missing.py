from collections.abc import Iterator

from tokmend.rules import (
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    SetValue,
    Severity,
    quote,
    rule,
    token_table,
)
from tokmend.tokenizer.architecture import architecture_of
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.model_config import own_config, text_section
from tokmend.tokenizer.model_needs import head_looks_for_padding, model_needs
from tokmend.tokenizer.names import known_vocabulary

_KEY = "pad_token_id"
_BATCH = "a batch of two texts"


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def head_pad_id_missing(bundle: Bundle) -> Iterator[Problem]:
    """A classifier built on a decoder has no pad id, so it cannot score a batch.

    ## What it finds
    A `...ForSequenceClassification` model that scores the last token before the padding, whose
    config.json has no `pad_token_id`. The model types come from transformers' own classes. Where
    the config class has a default, that is reported only if the tokenizer pads with another id.

    ## Who is hurt
    Everyone who scores more than one text at a time, as rerankers and reward models do. The model
    raises "Cannot handle batch sizes > 1 if no padding token is defined" or, with a wrong
    default, silently scores a pad token.

    ## Example
    A `Qwen3ForSequenceClassification` reranker, converted from a model that only generated.

    ## Fix
    Recommended. It writes the id of the tokenizer's pad token to config.json. There is none if
    the tokenizer has no pad token either.
    """
    config = own_config(bundle)
    if not (config.readable and head_looks_for_padding(bundle) and known_vocabulary(bundle)):
        return
    path = (*text_section(bundle), _KEY)
    if config.get(*path) is not None:
        return
    defaults = model_needs(5).last_token_heads
    assumed = None if config.has(*path) else defaults[architecture_of(bundle)]
    token = effective_roles(bundle).get("pad_token")
    pad_id = token_table(bundle).id_of(token) if token else None
    if assumed is None:
        effect, actual = "raises on a batch of two texts", "ValueError"
    elif pad_id not in (None, assumed):
        effect = f"assumes {assumed}, while the tokenizer pads with {pad_id}"
        actual = "a pad token's score for the shorter"
    else:
        return
    fix = Fix(
        title="Let the classifier score a batch",
        summary=f"Set {_KEY} to {pad_id}, the id of {quote(token)}; the head then finds the end of "
        "each text in a padded batch.",
        edits=[SetValue(config.name, path, pad_id)],
        level=FixLevel.RECOMMENDED,
    )
    yield Problem(
        config.name,
        path,
        f"there is no {_KEY}, so the classification head {effect}",
        evidence=[Evidence(_BATCH, actual, "a score for each")],
        fix=None if pad_id is None else fix,
        advice=f"Give the tokenizer a pad token, and write its id to {_KEY}.",
    )

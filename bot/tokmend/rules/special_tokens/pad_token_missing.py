from collections.abc import Iterator

from tokmend.core.folders import SENTENCE_CONFIG
from tokmend.rules import (
    TOKENIZER_CONFIG,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    Severity,
    is_id,
    quote,
    rule,
    token_table,
)
from tokmend.tokenizer.classes import effective_roles, resolved_class
from tokmend.tokenizer.model_config import (
    config_value,
    has_remote_tokenizer,
    is_adapter,
    model_file,
)
from tokmend.tokenizer.model_kind import ModelKind, model_kind
from tokmend.tokenizer.model_needs import head_looks_for_padding
from tokmend.tokenizer.names import known_vocabulary
from tokmend.tokenizer.stops import role_edits

_ROLE = "pad_token"


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def pad_token_missing(bundle: Bundle) -> Iterator[Problem]:
    """The tokenizer of an embedder or a classifier has no pad token.

    ## What it finds
    A sentence-transformers model or a classifier for which neither the files nor the tokenizer's
    class name a pad token. A model that generates is often used without one, and is left alone.

    ## Who is hurt
    sentence-transformers pads on every call, so it raises even for one text. A classifier's
    tokenizer raises on a padded batch.

    ## Example
    A training script sets `tokenizer.pad_token = tokenizer.eos_token`, and the model is published
    with its base's tokenizer files.

    ## Fix
    It names the special token whose id config.json gives as `pad_token_id`. No text gets other ids.
    """
    user = _who_pads(bundle)
    if not user or not bundle.tokenizer_config.readable or has_remote_tokenizer(bundle):
        return
    if not (resolved_class(bundle, 4) and known_vocabulary(bundle)):
        return
    # transformers also takes the token from a saved padding.
    if _ROLE in effective_roles(bundle) or bundle.tokenizer.get("padding", _ROLE):
        return
    pad_id = config_value(bundle, "pad_token_id")[1]
    if pad_id is None and head_looks_for_padding(bundle):
        return  # `head-pad-id-missing` asks for both.
    yield Problem(
        TOKENIZER_CONFIG,
        (_ROLE,),
        f"there is no {_ROLE}, so {user} raises",
        evidence=[Evidence("a padded batch", "ValueError", "ids of one length")],
        fix=_fix(bundle, pad_id) if is_id(pad_id) else None,
        advice=f"Name the token that the model was padded with as {_ROLE}.",
    )


def _who_pads(bundle: Bundle) -> str | None:
    if model_file(bundle, SENTENCE_CONFIG).exists:
        return "every call of sentence-transformers"
    is_classifier = model_kind(bundle) is ModelKind.CLASSIFIER and not is_adapter(bundle)
    return "padding a batch for the classifier" if is_classifier else None


def _fix(bundle: Bundle, pad_id: int) -> Fix | None:
    # Giving the role to an ordinary piece would make it special, and change how text is split.
    if (token := token_table(bundle).added_by_id.get(pad_id)) is None:
        return None
    return Fix(
        title="Let the tokenizer pad a batch",
        summary=f"Name {quote(token)} as {_ROLE}, since the model's pad_token_id is {pad_id}.",
        edits=list(role_edits(bundle, _ROLE, token)),
        may_change=Aspect.SETTINGS,
        level=FixLevel.RECOMMENDED,
    )

from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, Needs, Problem, Severity, rule
from tokmend.tokenizer.architecture import usable_positions
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.model_config import is_embedder, may_draw_on, model_config, own_config
from tokmend.tokenizer.saved_lengths import cutting_edits, has_fixed_shape

_KEY, _OLD_KEY = "model_max_length", "max_len"
# Transformers takes anything above this for "no limit", and saves 1e30 to say so.
_UNLIMITED = 1e20


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED, uses=Needs.ADAPTED_MODEL)
def max_length_wrong(bundle: Bundle) -> Iterator[Problem]:
    """`model_max_length` lets through more tokens than the model has positions for.

    ## What it finds
    A limit that is absent, unlimited or too high, for a model with one embedding for each
    position. RoBERTa and its kin use 512 of their 514. Rotary and relative models have no hard
    limit, and a lower limit may be deliberate, so neither is reported. The model of an
    adapter, of a pipeline's tokenizer and of an exported copy
    [lies elsewhere](checking.md#where-the-model-is).

    ## Who is hurt
    Anyone who passes `truncation=True` and a long text: it is not cut enough, and the model fails
    with an index error.

    ## Example
    A BART model with 1,024 positions and no tokenizer_config.json.

    ## Fix
    Recommended. It sets the limit to the usable positions, so truncation cuts long texts there.
    A truncation that is saved in tokenizer.json follows, so that the folder has one limit.
    """
    config = bundle.tokenizer_config
    if (positions := usable_positions(bundle)) is None:
        return
    source, usable = positions
    key = _OLD_KEY if config.has(_OLD_KEY) and not config.has(_KEY) else _KEY
    limit = config.get(key)
    is_number = type(limit) in (int, float)
    if is_number and limit <= usable:
        return
    if is_number and limit < _UNLIMITED:
        state = f"{key} is {int(limit):,}"
    else:
        state = "there is no length limit" if is_number or limit is None else f"{key} is no number"

    # A saved truncation rightly follows the shorter limit of sentence-transformers or an export.
    has_own_cut = is_embedder(bundle) or has_fixed_shape(bundle)
    saved = [] if has_own_cut else list(cutting_edits(bundle, usable))
    also = f" The truncation that is saved in {TOKENIZER} moves there too." if saved else ""
    fix = Fix(
        title=f"Truncate at the model's limit of {usable:,} tokens",
        summary=f"Set {key} to {usable}; truncation=True then cuts longer texts there.{also}",
        edits=[SetValue(TOKENIZER_CONFIG, (key,), usable), *saved],
        may_change=Aspect.LENGTH if saved else Aspect.NOTHING,
        level=FixLevel.RECOMMENDED,
    )
    model = own_config(bundle)
    place = (model.name, source) if model.exists else (main_format(bundle).file, ())
    yield Problem(
        *((TOKENIZER_CONFIG, (key,)) if config.exists else place),
        f"{state}, but the model has positions for only {usable:,} tokens",
        fix=fix if may_draw_on(bundle, model_config(bundle)) else None,
    )

"""The fix that writes a tokenizer.json."""

from collections.abc import Sequence
from functools import partial

from tokmend.core.folders import TOKENIZER
from tokmend.loaders.generating import conversion_edits, plan_conversion, prove_conversion
from tokmend.rules import Bundle, Fix, FixLevel
from tokmend.tokenizer.classes import GENERIC
from tokmend.tokenizer.formats import main_format


def generation_fix(bundle: Bundle, reveals: Sequence[str] = ()) -> Fix | None:
    if not (planned := plan_conversion(bundle)):
        return None
    title = f"Add {TOKENIZER}"
    summary = f"Generate {planned.what}. Loaders will prefer it to {main_format(bundle).file}."
    if planned.built_by:
        title += ", so that every loader gives the same ids"
        summary = f"Write {planned.what}, and declare {GENERIC} if the class would not run it"
        summary += " as it is."
    return Fix(
        title=title,
        summary=summary,
        edits=partial(conversion_edits, planned),
        prove=partial(prove_conversion, planned),
        reveals=(*reveals, *planned.reveals),
        level=FixLevel.RECOMMENDED,
    )

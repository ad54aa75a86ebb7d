"""Make generation stop at one more token."""

from collections.abc import Iterator
from functools import partial

from tokmend.core.errors import RefusedError
from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG, is_sentencepiece
from tokmend.core.text import listed, quote
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.loaders.observing import observed_ids
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Operation
from tokmend.tokenizer.stops import STOP_KEY, stop_edit, stop_ids, stop_settings
from tokmend.tokenizer.tokens import token_table


def add_stop_token(token: str, bundle: Bundle) -> Operation | None:
    """None if there is no such token, or if every stop list has it."""
    token_id = _loaded_id(bundle, token)
    if token_id is None or not (edits := list(_edits(bundle, token_id))):
        return None
    return Operation(
        title=f"Stop generation at {token}",
        summary=f"Add {quote(token)} (id {token_id}) to the stop tokens; no text gets other ids.",
        edits=edits,
        prove=partial(_prove, token_id),
    )


def _loaded_id(bundle: Bundle, token: str) -> int | None:
    """Classes such as mBART's shift the ids of a sentencepiece model."""
    table = token_table(bundle)
    seen = observed_ids(bundle, [token]) if is_sentencepiece(table.base.file) else {}
    ids = {loaded_ids[token] for loaded_ids in seen.values() if token in loaded_ids}
    if len(ids) > 1:
        raise RefusedError(f"loaders give {quote(token)} different ids; run `tokmend check` first")
    return ids.pop() if ids else table.id_of(token)


def _edits(bundle: Bundle, token_id: int) -> Iterator[Edit]:
    settings = stop_settings(bundle)
    whole = [*sorted(stop_ids(bundle) - {token_id}), token_id]
    if not settings:
        # A new generation_config.json would hide the other settings that config.json has.
        yield SetValue(
            MODEL_CONFIG if bundle.config.exists else GENERATION_CONFIG, (STOP_KEY,), whole
        )
    for index, setting in enumerate(settings):
        # The code of encoder-decoder models takes the id in config.json for a number.
        is_number = index and not setting.is_list and bundle.config.get("is_encoder_decoder")
        if token_id in setting.ids or is_number:
            continue
        edit = stop_edit(bundle, setting, token_id)
        yield edit if setting.ids else SetValue(setting.file, setting.path, whole)


def _prove(token_id: int, after: Bundle) -> Iterator[str]:
    first = stop_settings(after)[0]
    if token_id not in first.ids:
        raise RefusedError(f"{first.file} would not list id {token_id}")
    yield f"{first.file}, which generation goes by, lists {listed(list(map(str, first.ids)))}."

import re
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
    recommended_if,
    rule,
    token_table,
)
from tokmend.tokenizer.chat.conversations import MEDIA
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.processor import (
    MediaId,
    has_remote_model,
    image_filler,
    media_ids,
    media_tokens,
    processor_class,
)

# Some processors expand the placeholder into another token, and the model looks for that one.
_FILLER = re.compile(r"patch|context|soft|atom", re.IGNORECASE)
# These repeat the token that the files name.
_REPEATING = ("Gemma", "Idefics", "Llava", "PaliGemma", "Pixtral", "Qwen", "SmolVLM")


@rule(Severity.ERROR, FixLevel.RECOMMENDED)
def media_token_id_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """The model looks for images, video or audio at another id than their token has.

    ## What it finds
    `image_token_index`, `video_token_id`, `vision_start_token_id` or one of their kin in
    config.json that is not the id of the token for that purpose. The token is the one that the
    tokenizer's or the processor's config names, or else one with a usual name such as `<image>`.
    Llama 4 and a few others look for the token into which the processor expands that one.
    Models with their own code are left alone.

    ## Who is hurt
    Everyone who gives the model an image. It finds no place for the image's features and raises,
    or it answers without them.

    ## Example
    Three tokens were added before `<image>`, which moved to 32003, and `image_token_index` is
    still 32000.

    ## Fix
    Recommended: sets the token's id, when only one token can be meant.
    """
    if not media_ids(bundle) or not base_vocabulary(bundle):
        return
    if has_remote_model(bundle) or has_remote_tokenizer(bundle):
        return
    wrong = [setting for setting in media_ids(bundle) if not _is_right(bundle, setting)]
    if not wrong:
        return
    first, table = wrong[0], token_table(bundle)
    found, meant = table.token_of(first.id), _meant(bundle, first)
    message = f"{first.path[-1]} {first.id} is {quote(found) if found else 'no token'}"
    if meant:
        message += f", but {quote(next(iter(meant)))} has id {next(iter(meant.values()))}"
    yield Problem(
        bundle.config.name,
        first.path,
        message,
        count=len(wrong),
        evidence=[
            Evidence(token, f"the model looks for id {setting.id}", (token_id,))
            for setting in wrong
            for token, token_id in _meant(bundle, setting).items()
        ],
        fix=_fix(bundle, wrong),
        advice="Set it to the id of the token that the processor writes.",
    )


def _meant(bundle: Bundle, setting: MediaId) -> dict[str, int]:
    table = token_table(bundle)
    filler = image_filler(bundle) if setting.purpose == MEDIA[0] else None
    tokens = [filler] if filler in table.added else media_tokens(bundle, setting.purpose)
    ids = {token: table.appended.get(token, table.id_of(token)) for token in tokens}
    return {token: token_id for token, token_id in ids.items() if token_id is not None}


def _is_right(bundle: Bundle, setting: MediaId) -> bool:
    table, meant = token_table(bundle), _meant(bundle, setting)
    found = table.token_of(setting.id)
    if setting.id in meant.values() or (setting.purpose in MEDIA and _FILLER.search(found or "")):
        return True
    # With no name to go by, only a piece of ordinary text is surely wrong.
    return not meant and (found is None or found in table.added or not found.strip("Ġ▁#").isalnum())


def _fix(bundle: Bundle, wrong: list[MediaId]) -> Fix | None:
    meant = [_meant(bundle, setting) for setting in wrong]
    if any(len(tokens) != 1 for tokens in meant):
        return None
    tokens = [next(iter(found.items())) for found in meant]
    changes = list(zip(wrong, tokens, strict=True))
    settings = dict.fromkeys(
        f"{setting.path[-1]} to {token_id}" for setting, (_, token_id) in changes
    )
    return Fix(
        title=f"Make the model find {tokens[0][0]} at id {tokens[0][1]}",
        summary=f"Set {', '.join(settings)}, where the tokenizer has those tokens.",
        edits=[SetValue(bundle.config.name, setting.path, i) for setting, (_, i) in changes],
        level=recommended_if(not _may_mean_filler(bundle, [token for token, _ in tokens])),
    )


def _may_mean_filler(bundle: Bundle, tokens: list[str]) -> bool:
    """Tell whether an unknown processor might expand a placeholder into another token."""
    if image_filler(bundle) or (processor_class(bundle) or "").startswith(_REPEATING):
        return False
    return any(map(_FILLER.search, token_table(bundle).added.keys() - tokens))

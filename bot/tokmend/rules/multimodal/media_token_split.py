from collections.abc import Iterator

from tokmend.core.folders import PROCESSOR_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.rules import Bundle, Evidence, Fix, Problem, Safety, Severity, quote, rule
from tokmend.tokenizer.chat.conversations import MEDIA
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats import base_vocabulary, pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.processor import (
    has_remote_model,
    media_ids,
    named_media_tokens,
    processor_class,
)
from tokmend.tokenizer.tokens import token_table

# The placeholder of the processors that have one built in, by the start of their class's name.
_BUILT_IN = {"Llava": "<image>", "Qwen2VL": "<|image_pad|>", "Qwen2_5_VL": "<|image_pad|>"}
# These add their token to the tokenizer themselves.
_ADDING = ("Blip2", "InstructBlip", "PaliGemma", "ColPali", "Idefics")


@rule(Severity.ERROR, Safety.UNSAFE)
def media_token_split(bundle: Bundle) -> Iterator[Problem]:
    """The processor's token for an image, a video or audio is not one token.

    ## What it finds
    An `image_token` or its kin in processor_config.json, or the default of the processor's class,
    that the tokenizer cuts into pieces. `template-marker-split` reports the placeholders that only
    the chat template writes.

    ## Who is hurt
    Everyone who gives the model an image: the prompt never holds the id that the model looks for.

    ## Example
    The tokenizer was replaced by that of the language model, which has no `<image>`.

    ## Fix
    Unsafe: names the added token at the id that config.json gives, if the processor's config has
    another name for it. Otherwise `tokmend edit --add-token` or `tokmend rename` can mend it.
    """
    kind = processor_class(bundle)
    if not kind or kind.startswith(_ADDING) or not base_vocabulary(bundle):
        return
    if has_remote_model(bundle) or has_remote_tokenizer(bundle):
        return
    named = dict(named_media_tokens(bundle))
    default = next((token for start, token in _BUILT_IN.items() if kind.startswith(start)), None)
    if default and "image" not in named:
        named["image"] = TokenEntry(default, bundle.tokenizer_config.name, ())
    # A config lists its class's defaults, also for a kind of input that this model does not take.
    taken = {each.purpose for each in media_ids(bundle)}
    for purpose, entry in named.items():
        is_used = purpose in taken or (purpose == MEDIA[0] and not taken)
        # transformers adds the tokens that the tokenizer's own config names.
        is_added = entry.path and entry.file != PROCESSOR_CONFIG
        if is_used and not is_added and (ids := _pieces(bundle, entry.content)):
            yield Problem(
                entry.file,
                entry.path,
                f"the processor's {purpose} token {quote(entry.content)} is not one token",
                evidence=[Evidence(entry.content, ids, "one id")],
                fix=_fix(bundle, purpose, entry),
                advice="Add it to the tokenizer as a special token, at the id in config.json.",
                explains=["template-marker-split", "media-token-id-mismatch"],
            )


def _pieces(bundle: Bundle, token: str) -> tuple[int, ...] | str | None:
    """What the token is cut into; None if it stays whole."""
    table = token_table(bundle)
    if token in table.added or token in table.appended:
        return None
    if loaded := pipeline(bundle):
        ids = loaded.encode(token, special=False)
        return None if table.id_of(token) in ids else ids
    return "several ids" if table.id_of(token) is None else None


def _fix(bundle: Bundle, purpose: str, entry: TokenEntry) -> Fix | None:
    added = token_table(bundle).added_by_id
    found = {added.get(each.id) for each in media_ids(bundle) if each.purpose == purpose}
    if not entry.path or len(found) != 1 or purpose not in (token := found.pop() or "").lower():
        return None
    return Fix(
        title=f"Make the processor write {token}",
        summary=f"Name {quote(token)}, which the model looks for, as the {purpose} token.",
        edits=[SetValue(entry.file, entry.content_path, token)],
    )

import re
from collections.abc import Iterator
from dataclasses import replace

from tokmend.core.folders import PROCESSOR_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.rules import Bundle, Evidence, Fix, FixLevel, Problem, Severity, quote, rule
from tokmend.tokenizer.chat.conversations import MEDIA
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats import base_vocabulary, pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.processor import (
    built_in_tokens,
    has_remote_model,
    image_filler,
    media_ids,
    named_media_tokens,
    processor_class,
)
from tokmend.tokenizer.tokens import token_table

# As in `image_break`, which is written wherever `image` is.
_FRAMING = re.compile(r"_(start|end|break|bos|eos)$")
# These add their token to the tokenizer themselves.
_ADDING = ("Blip2", "InstructBlip", "PaliGemma", "ColPali", "Idefics")
# This one takes no name from any file.
_DEAF = "Idefics3Processor"


@rule(Severity.ERROR, FixLevel.UNSAFE)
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
    if not kind or not base_vocabulary(bundle):
        return
    if has_remote_model(bundle) or has_remote_tokenizer(bundle):
        return
    if kind.startswith(_ADDING) and not _is_id_taken(bundle):
        return
    named = {
        purpose: TokenEntry(token, bundle.tokenizer_config.name, ())
        for purpose, token in built_in_tokens(bundle).items()
    }
    if kind != _DEAF:
        named |= named_media_tokens(bundle)
    if image_filler(bundle):
        named.pop("image", None)  # The tokenizer never sees it.
    # A config lists its class's defaults, also for a kind of input that this model does not take.
    taken = {setting.purpose for setting in media_ids(bundle)}
    found = list(_problems(bundle, named, taken))
    yield from (problem for problem in found if problem.fix)
    if rest := [problem for problem in found if not problem.fix]:
        yield replace(rest[0], count=len(rest), evidence=[problem.evidence[0] for problem in rest])


def _problems(bundle: Bundle, named: dict[str, TokenEntry], taken: set[str]) -> Iterator[Problem]:
    for purpose, entry in named.items():
        is_used = bool({purpose, _FRAMING.sub("", purpose)} & (taken or {MEDIA[0]}))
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
                explains=[
                    "template-marker-split",
                    "media-token-id-mismatch",
                    "template-drops-media",
                ],
            )


def _is_id_taken(bundle: Bundle) -> bool:
    """Tell whether a token has the id that the model looks for, so that a new one cannot get it."""
    return any(setting.id in token_table(bundle).added_by_id for setting in media_ids(bundle))


def _pieces(bundle: Bundle, token: str) -> tuple[int, ...] | str | None:
    """Return what the token is cut into; None if it stays whole."""
    table = token_table(bundle)
    if token in table.added or token in table.appended:
        return None
    if loaded := pipeline(bundle):
        ids = loaded.encode(token, special=False)
        return None if table.id_of(token) in ids else ids
    return "several ids" if table.id_of(token) is None else None


def _fix(bundle: Bundle, purpose: str, entry: TokenEntry) -> Fix | None:
    added = token_table(bundle).added_by_id
    found = {added.get(setting.id) for setting in media_ids(bundle) if setting.purpose == purpose}
    if not entry.path or len(found) != 1 or purpose not in (token := found.pop() or "").lower():
        return None
    return Fix(
        title=f"Make the processor write {token}",
        summary=f"Name {quote(token)}, which the model looks for, as the {purpose} token.",
        edits=[SetValue(entry.file, entry.content_path, token)],
    )

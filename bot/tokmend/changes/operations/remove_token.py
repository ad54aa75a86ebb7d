"""Remove the token that has the highest id."""

import json
from collections.abc import Iterator
from functools import partial

from tokmend.changes.operations.tables import require_ids
from tokmend.core.errors import RefusedError
from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG
from tokmend.core.text import counted, quote
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.templates import all_templates
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.config_ids import id_settings
from tokmend.tokenizer.operation import Aspect, Operation
from tokmend.tokenizer.probes import in_context
from tokmend.tokenizer.processor import media_ids, named_media_tokens
from tokmend.tokenizer.token_edits import removal_edits
from tokmend.tokenizer.tokens import token_table


def remove_token(token: str, bundle: Bundle) -> Operation | None:
    """None if there is no such token."""
    ids = token_table(bundle).all_ids()
    if (token_id := ids.get(token)) is None:
        return None
    if later := sorted((other for other in ids if ids[other] > token_id), key=ids.__getitem__):
        raise RefusedError(
            f"removing {quote(token)} would shift the ids of {counted(len(later), 'later token')}, "
            f"from {quote(later[0])} on; `tokmend rename` can retire it at its id"
        )
    if use := next(_uses(bundle, token, token_id), None):
        raise RefusedError(f"{quote(token)} is in use: {use}")
    return Operation(
        title=f"Remove the token {quote(token)}",
        summary=f"Remove {quote(token)}, which has id {token_id}; text no longer matches it.",
        edits=list(removal_edits(bundle, [token])),
        may_change=Aspect.IDS | Aspect.SIZE,
        only_texts=lambda text: token.lower() in text.lower(),
        probes=in_context(token),
        prove=partial(_prove, bundle, token),
    )


def _uses(bundle: Bundle, token: str, token_id: int) -> Iterator[str]:
    roles = effective_roles(bundle) | {
        f"{purpose}_token": entry.content for purpose, entry in named_media_tokens(bundle).items()
    }
    yield from (f"it is the {role}" for role, named in roles.items() if named == token)
    for role in ("bos", "eos", "pad", "sep", "decoder_start", "forced_bos", "forced_eos"):
        settings = (setting for setting in id_settings(bundle, role) if token_id in setting.ids)
        yield from (f"{setting.file} has its id as {role}_token_id" for setting in settings)
    media = (media_id for media_id in media_ids(bundle) if media_id.id == token_id)
    yield from (f"{MODEL_CONFIG} has its id as {media_id.path[-1]}" for media_id in media)
    writing = (template for template in all_templates(bundle) if token in template.text)
    yield from (f"the chat template in {template.file} writes it" for template in writing)


def _prove(before: Bundle, token: str, after: Bundle) -> Iterator[str]:
    for file in (after.tokenizer_config, after.special_tokens_map, after.json(GENERATION_CONFIG)):
        if json.dumps(token) in json.dumps(list(file.data.values())):
            raise RefusedError(f"{quote(token)} is in use: {file.name} would still name it")
    return require_ids(before, after, removed=[token])

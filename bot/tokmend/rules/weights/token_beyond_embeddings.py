from collections.abc import Iterator
from typing import Any

from tokmend.rules import (
    GENERATION_CONFIG,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Needs,
    Problem,
    Severity,
    counted,
    is_id,
    quote,
    recommended_if,
    rule,
    token_table,
)
from tokmend.rules.weights._loaded_ids import beyond_in_loaders
from tokmend.tokenizer.chat.templates import all_templates
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.embedding_size import MODALITY, is_multimodal, row_count
from tokmend.tokenizer.entries import token_entry
from tokmend.tokenizer.formats import base_vocabulary, working_pipeline
from tokmend.tokenizer.model_config import is_adapter, may_draw_on, model_config, model_file
from tokmend.tokenizer.processor import embeds_media_tokens
from tokmend.tokenizer.token_edits import removal_edits
from tokmend.tokenizer.tokens import (
    TokenTable,
    assigned_ids,
    declared_tokens,
    extra_special_tokens,
    place_of,
)

_MOST_STRAYS = 8


@rule(
    Severity.ERROR,
    fix=FixLevel.RECOMMENDED,
    uses=Needs.WEIGHTS | Needs.ADAPTED_MODEL | Needs.LOADERS,
)
def token_beyond_embeddings(bundle: Bundle) -> Iterator[Problem]:
    """A token's id has no row in the model's embedding table.

    ## What it finds
    Ids at or above the table's row count: that of the safetensors header with `--weights`, or
    else `vocab_size` in config.json. More rows than tokens is normal padding. CTC models embed no
    tokens and are left out, as are image and audio placeholders unless the model is known to embed
    them. An adapter has the rows of [its base](checking.md#which-repo-is-the-base), unless it
    saves or trains the embeddings.

    The ids that each real loader has are held against the rows too, since a class may add tokens
    or renumber them. That is an error if every loader puts such an id around a text or in a chat,
    a warning for the pad token or one that the files name, and else a note.

    ## Who is hurt
    Anyone whose text holds such a token gets an index error, or a device-side assert on a GPU.
    Converters to GGUF and CTranslate2 may refuse the model.

    ## Example
    `<mask>` has id 50264 and the table has 50,264 rows, so its last row is 50263.

    ## Fix
    It removes added tokens that no role, template, pipeline step or id in a config uses. Text that
    holds one is then cut into pieces that the model knows. That is unsafe for an adapter or for
    many tokens, where the model was rather meant to be resized. For any other token, resize the
    embeddings and train the new rows; raising `vocab_size` alone causes `vocab-size-mismatch`.
    """
    if (limit := row_count(bundle)) and base_vocabulary(bundle):
        rows, source = limit
        if token_table(bundle).max_id >= rows and (beyond := _beyond(bundle, rows)):
            yield _problem(bundle, beyond, rows, source)
        elif problem := beyond_in_loaders(bundle, rows, source, _excused(bundle, rows)):
            yield problem


def _excused(bundle: Bundle, rows: int) -> set[str]:
    """Name the tokens that the files already put beyond the rows, without being reported here."""
    table = token_table(bundle)
    beyond = {token for token, i in table.added.items() if i >= rows}
    return beyond | _placeholders(bundle, table, table.added)


def _beyond(bundle: Bundle, rows: int) -> dict[str, int]:
    table = token_table(bundle)
    found = {token: i for token, i in table.added.items() if i >= rows}
    if table.base.max_id >= rows:
        found |= {token: i for token, i in table.base.ids.items() if i >= rows}
    # A second name for a taken id lands at the end; token-name-conflict reports that.
    known = assigned_ids(bundle).keys() | (found.keys() & table.base.ids.keys())
    renamed = {
        entry.content
        for entry in declared_tokens(bundle)
        if entry.content not in known and entry.id != found.get(entry.content)
    }
    excused = renamed | _placeholders(bundle, table, found)
    return {token: i for token, i in found.items() if token not in excused}


def _placeholders(bundle: Bundle, table: TokenTable, found: dict[str, int]) -> set[str]:
    """Tokens that the model swaps for image or audio features before it embeds the text."""
    if embeds_media_tokens(bundle):
        return set()
    config = bundle.tokenizer_config
    named = config.get("extra_special_tokens")
    values = [config.get(key) for key in filter(MODALITY.search, config.keys())]
    if isinstance(named, dict):
        values += [named[key] for key in filter(MODALITY.search, named)]
    tokens = {entry.content for value in values if (entry := token_entry(value, config.name, ()))}
    if model_config(bundle).readable and is_multimodal(bundle):
        keys = filter(MODALITY.search, model_config(bundle).keys())
        ids = [model_config(bundle).get(key) for key in keys if "token" in key]
        tokens |= {table.added_by_id.get(i, "") for i in ids if is_id(i)}
        tokens |= {token for token in found.keys() & table.added if MODALITY.search(token.lower())}
    return tokens


def _problem(bundle: Bundle, beyond: dict[str, int], rows: int, source: str) -> Problem:
    token = min(beyond, key=beyond.__getitem__)
    subject = f"{quote(token)} has id {beyond[token]}"
    if len(beyond) > 1:
        subject = f"{len(beyond):,} tokens, from {quote(token)} on, have ids {beyond[token]} and up"
    loaded = working_pipeline(bundle)
    shown = loaded.encode(token, special=False) if loaded else ()
    ids = shown if beyond[token] in shown else (beyond[token],)
    return Problem(
        *place_of(bundle, token),
        f"{subject}, but {source}",
        count=len(beyond),
        evidence=[Evidence(token, ids, f"ids below {rows}")],
        fix=_removal(bundle, beyond),
        explains=["added-token-only-in-config"],
        advice="Remove the tokens, or resize the model's embeddings and train the new rows.",
    )


def _removal(bundle: Bundle, beyond: dict[str, int]) -> Fix | None:
    table = token_table(bundle)
    if table.appended or any(token in table.base.ids for token in beyond):
        return None
    # A token that stays must keep its id.
    if any(i > min(beyond.values()) and token not in beyond for token, i in table.added.items()):
        return None
    # A pickle may hold an adapter's own table, and cannot be looked into.
    if bundle.has_other("adapter_model.bin") or not may_draw_on(bundle, model_config(bundle)):
        return None
    if _is_used(bundle, beyond):
        return None
    what = quote(next(iter(beyond))) if len(beyond) == 1 else counted(len(beyond), "added token")
    return Fix(
        summary=f"Remove {what}, for which the model has no embedding and no use; such text is "
        "then cut into ordinary pieces instead of crashing the model.",
        title=f"Remove {what}, which the model cannot embed",
        edits=lambda: removal_edits(bundle, beyond),
        may_change=Aspect.IDS | Aspect.SIZE | Aspect.DECODED,
        only_texts=lambda text: any(token.lower() in text.lower() for token in beyond),
        # Many such tokens, or an adapter, rather point to a model that was meant to be resized.
        level=recommended_if(len(beyond) <= _MOST_STRAYS and not is_adapter(bundle)),
        ids_are_the_defect=True,
        unusable_ids=set(beyond.values()),
    )


def _is_used(bundle: Bundle, tokens: dict[str, int]) -> bool:
    config = bundle.tokenizer_config
    roles = [config.get(key) for key in config.keys() if key.endswith("_token")]  # noqa: SIM118
    named = extra_special_tokens(bundle)
    taken = {entry.content for entry in named if isinstance(entry.path[1], str)} | {
        *effective_roles(bundle).values()
    }
    taken |= {entry.content for value in roles if (entry := token_entry(value, config.name, ()))}
    texts = [template.text for template in all_templates(bundle)]
    texts += (str(bundle.tokenizer.get(key)) for key in ("post_processor", "padding"))
    if any(token in taken or any(token in text for text in texts) for token in tokens):
        return True
    configs = (model_config(bundle), model_file(bundle, GENERATION_CONFIG))
    return any(not set(_token_ids(file.data)).isdisjoint(tokens.values()) for file in configs)


def _token_ids(value: Any, key: str = "") -> Iterator[int]:
    """Yield the ids under keys such as `pad_token_id`, at any depth of a config."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _token_ids(child, name)
    elif "token" in key or key.endswith(("_id", "_ids")):
        yield from filter(is_id, value if isinstance(value, list) else [value])

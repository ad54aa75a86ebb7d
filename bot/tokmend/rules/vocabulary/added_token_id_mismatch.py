from collections.abc import Iterator

from tokmend.loaders.observing import observed_ids
from tokmend.rules import (
    TOKENIZER,
    Bundle,
    Evidence,
    FixLevel,
    Loaders,
    Problem,
    Severity,
    counted,
    main_format,
    quote,
    rule,
    token_table,
)
from tokmend.rules._doubt import RULES_ON_IDS
from tokmend.rules._listing import listing_fix
from tokmend.rules.vocabulary._copying import copying_fix, obstacle
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.names import contested_names, known_vocabulary
from tokmend.tokenizer.tokens import assigned_ids, declared_tokens, pipeline_added_tokens

_TRANSFORMERS = Loaders("transformers")


@rule(Severity.ERROR, fix=FixLevel.RECOMMENDED)
def added_token_id_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """Loading gives added tokens other ids than the file declares.

    ## What it finds
    tokenizers ignores the declared id. A token that is in `model.vocab` takes its id from there;
    the others are numbered in list order from the vocabulary's count. So a gap closes, a wrong
    order wins, and a taken id is replaced, all without a warning. Transformers does the same with
    the ids in added_tokens.json and `added_tokens_decoder`, with or without a tokenizer.json;
    where that file has the token at its real id, the config's is only a note.

    ## Who is hurt
    Everyone: the model gets the embedding row of another token, and readers that honour the
    declared ids disagree with those that do not.

    ## Example
    With 600 entries in `model.vocab`, `<|a|>` declares 600 and `<|b|>` 610. `<|b|>` loads as 601.

    ## Fix
    If a config declares the tokens that are missing from a gap, it lists those. Otherwise it copies
    the tokens into `model.vocab` at their declared ids, and fills a gap with `<|placeholder_N|>`
    tokens, in vocab.json or vocab.txt too. A model that was trained on the renumbered ids needs the
    declared ids corrected instead. There is no fix when two tokens claim one id, or when only a
    config declares the ids.
    """
    yield from _in_configs(bundle)
    entries = [entry for entry in pipeline_added_tokens(bundle) if entry.content]
    assigned = assigned_ids(bundle) if entries else {}
    wrong = [
        entry for entry in entries if entry.id is not None and assigned[entry.content] != entry.id
    ]
    if not wrong:
        return
    valid = [entry for entry in wrong[:3] if 0 <= (entry.id or 0) < 2**32]
    yield Problem(
        TOKENIZER,
        (*wrong[0].path, "id"),
        _message(wrong, assigned),
        count=len(wrong),
        evidence=[
            Evidence(entry.content, (assigned[entry.content],), (entry.id or 0,)) for entry in valid
        ],
        fix=(fix := listing_fix(bundle) or copying_fix(bundle)),
        advice=""
        if fix
        else f"Choose the ids that the model was trained with: {obstacle(bundle)}.",
        explains=["added-token-not-in-vocab", "added-token-only-in-config", *RULES_ON_IDS],
    )


def _in_configs(bundle: Bundle) -> Iterator[Problem]:
    """Yield the ids that added_tokens.json or `added_tokens_decoder` declares."""
    if not main_format(bundle).file or has_remote_tokenizer(bundle):
        return
    own = assigned_ids(bundle)
    if not (
        declared := [
            entry for entry in declared_tokens(bundle) if own.get(entry.content) != entry.id
        ]
    ):
        return
    # After a renumbered or contested token, the later ones shift too.
    if contested_names(bundle) or any(
        own.get(entry.content) != entry.id for entry in pipeline_added_tokens(bundle)
    ):
        return
    loaded = token_table(bundle).added if known_vocabulary(bundle) else {}
    # A token that is listed twice is right if either id is its own.
    right = {entry.content for entry in declared if loaded.get(entry.content) == entry.id}
    if not (
        suspects := [entry for entry in declared if entry.content and entry.content not in right]
    ):
        return
    observed = observed_ids(bundle, [entry.content for entry in suspects])
    wrong = {
        loader: [entry for entry in suspects if ids.get(entry.content, entry.id) != entry.id]
        for loader, ids in (observed or {"transformers": loaded}).items()
    }
    if not (loaders := [loader for loader, entries in wrong.items() if entries]):
        return
    entries, ids = wrong[loaders[0]], observed.get(loaders[0], loaded)
    # Every loader takes the id from tokenizer.json, where that has the token too.
    settled = all(entry.content in own for entry in entries)
    yield Problem(
        entries[0].file,
        entries[0].path,
        _message(entries, ids),
        count=len(entries),
        evidence=[
            Evidence(
                entry.content, (ids[entry.content],), (entry.id or 0,), loaders[0], bool(observed)
            )
            for entry in entries[:3]
            if 0 <= (entry.id or 0) < 2**32
        ],
        advice="If the model was trained with the declared ids, add a placeholder token for each "
        "id that is skipped. If not, declare the ids that the tokens load as.",
        severity=Severity.NOTE if settled else None,
        explains=() if settled else RULES_ON_IDS,
        alters=[] if settled else [_TRANSFORMERS],
        runtimes=loaders if observed and not settled else (),
    )


def _message(wrong: list[TokenEntry], loaded: dict[str, int]) -> str:
    first = wrong[0]
    more = f"; {counted(len(wrong), 'added token')} are renumbered" if wrong[1:] else ""
    return (
        f"{quote(first.content)} declares id {first.id} but loads as {loaded[first.content]}{more}"
    )

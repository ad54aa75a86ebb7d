"""What each loader gives for some texts, before and after a rename."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from tokmend.changes.behaviour import sizes
from tokmend.changes.rename.plan import Plan, vocabularies
from tokmend.core.folders import MERGES_TXT, VOCAB_JSON, VOCAB_TXT, blob_id, is_sentencepiece
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Observation
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.conversion import BERT_ROLES, byte_level_tokenizer, wordpiece_tokenizer
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.formats.sentencepiece import load_sentencepiece, sentencepiece_names
from tokmend.tokenizer.pipeline import Pipeline, load_native
from tokmend.tokenizer.tokens import token_table
from tokmend.tokenizer.vocabulary import Vocabulary

# They hold names, which are meant to change.
_NAMING_TRAITS = ("a chat", "a prompt", "padding")


@dataclass(frozen=True)
class View:
    # With the loader's own special tokens, and without. A text that fails is absent.
    ids: dict[str, tuple[int, ...]]
    bare: dict[str, tuple[int, ...]]
    # Sizes and the ids of roles, by name.
    traits: dict[str, str]


@dataclass(frozen=True)
class Trial:
    loader: str
    before: View
    after: View
    # The id that this loader has for each old name that it knows.
    ids: dict[str, int]


def built_in_trials(
    before: Bundle, after: Bundle, plan: Plan, texts: Sequence[str]
) -> Iterator[Trial]:
    old, new = fast_pipeline(before), fast_pipeline(after, plan)
    if old and new:
        known = {name: found for name in plan.names if (found := old.id_of(name)) is not None}
        yield Trial("tokenizers", _pipeline_view(old, texts), _pipeline_view(new, texts), known)
    for table in vocabularies(before):
        if is_sentencepiece(table.file) and table.file in after.changed:
            was, now = (_model_view(each, table.file, texts) for each in (before, after))
            yield Trial(f"sentencepiece ({table.file})", was, now, _ids_in(table, plan))


def runtime_trial(
    bundle: Bundle, plan: Plan, runtime: Runtime, before: Observation, after: Observation
) -> Trial:
    ids = plan.ids
    if runtime.library == "sentencepiece":
        name = sentencepiece_names(bundle)[0]
        ids = next((_ids_in(each, plan) for each in vocabularies(bundle) if each.file == name), {})
    return Trial(runtime.spec, _runtime_view(before), _runtime_view(after), ids)


def fast_pipeline(bundle: Bundle, renamed_by: Plan | None = None) -> Pipeline | None:
    """That of tokenizer.json, or the one that transformers would build from the vocabulary."""
    if loaded := pipeline(bundle):
        return loaded
    table = token_table(bundle)
    if table.base.file == VOCAB_JSON and bundle.has(MERGES_TXT) and "Ġ" in table.base.ids:
        content = byte_level_tokenizer(bundle, framed=False)
    elif table.base.file == VOCAB_TXT:
        names = renamed_by.names if renamed_by else {}
        roles = {role: names.get(token, token) for role, token in BERT_ROLES.items()}
        roles |= effective_roles(bundle)
        if any(table.id_of(token) is None for token in roles.values()):
            return None
        content = wordpiece_tokenizer(bundle, roles, bundle.tokenizer_config.data)
    else:
        return None
    return Pipeline(load_native(content, blob_id(content)), blob_id(content))


def _ids_in(table: Vocabulary, plan: Plan) -> dict[str, int]:
    return {old: table.ids[old] for old in plan.names if old in table.ids}


def _pipeline_view(loaded: Pipeline, texts: Sequence[str]) -> View:
    traits = dict(zip(("vocab_size", "len(tokenizer)"), map(str, sizes(loaded)), strict=True))
    bare = partial(loaded.encode, special=False)
    return View(_encoded(loaded.encode, texts), _encoded(bare, texts), traits)


def _model_view(bundle: Bundle, name: str, texts: Sequence[str]) -> View:
    loaded = load_sentencepiece(bundle, name)
    keys = ("vocab_size", "unk_id", "bos_id", "eos_id", "pad_id")
    ids = _encoded(loaded.encode, texts)
    return View(ids, ids, {key: str(getattr(loaded.native, key)()) for key in keys})


def _encoded(
    encode: Callable[[str], tuple[int, ...]], texts: Sequence[str]
) -> dict[str, tuple[int, ...]]:
    found = {}
    for text in texts:
        with suppress(StepError):
            found[text] = encode(text)
    return found


def _runtime_view(observation: Observation) -> View:
    encoded = observation.encoded.items()
    return View(
        {text: each.ids for text, each in encoded if each.ids is not None},
        {text: each.bare for text, each in encoded if each.ids is not None},
        {name: value for name, value in observation.traits.items() if name not in _NAMING_TRAITS},
    )

"""The text that each file gives an id."""

from dataclasses import dataclass

from tokmend.core.folders import VOCAB_TXT, is_sentencepiece
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.class_files import PLAIN_SENTENCEPIECE
from tokmend.tokenizer.classes import GENERIC, resolved_class
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats import base_vocabulary, main_format
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.tokens import config_added_tokens, legacy_added_tokens, pipeline_added_tokens
from tokmend.tokenizer.vocabulary import Vocabulary

# Other slow classes, such as PhoBERT's, keep more than a token on each line of vocab.txt.
_PLAIN_LINES = ("BertJapaneseTokenizer", "EsmTokenizer", "ProphetNetTokenizer")


@dataclass(frozen=True)
class NameConflict:
    entry: TokenEntry
    other_name: str
    other_file: str


@derived
def known_vocabulary(bundle: Bundle) -> Vocabulary | None:
    """The base vocabulary, if its ids are those that the loaded tokenizer has."""
    if main_format(bundle).standalone:
        return base_vocabulary(bundle)
    if has_remote_tokenizer(bundle) or (vocabulary := base_vocabulary(bundle)) is None:
        return None
    if not main_format(bundle).read_by_class:
        return vocabulary
    found = resolved_class(bundle, 4)
    if is_sentencepiece(vocabulary.file):
        return vocabulary if found and found.name in (*PLAIN_SENTENCEPIECE, GENERIC) else None
    if vocabulary.file == VOCAB_TXT and found and not (found.fast or found.name in _PLAIN_LINES):
        return None
    return vocabulary


@derived
def name_conflicts(bundle: Bundle) -> list[NameConflict]:
    """At most one for each id."""
    legacy = legacy_added_tokens(bundle) if bundle.added_tokens.readable else []
    claims = [*config_added_tokens(bundle), *legacy]
    if not claims:
        return []
    names = {entry.id: (entry.content, entry.file) for entry in pipeline_added_tokens(bundle)}
    vocabulary = known_vocabulary(bundle)
    conflicts: dict[int | None, NameConflict] = {}
    for entry in claims:
        if entry.id not in names:
            names[entry.id] = _base_name(vocabulary, entry) or (entry.content, entry.file)
        # Within one file, a shared id is a fault of numbering.
        if names[entry.id][0] != entry.content and names[entry.id][1] != entry.file:
            conflicts.setdefault(entry.id, NameConflict(entry, *names[entry.id]))
    return list(conflicts.values())


def contested_names(bundle: Bundle) -> set[str]:
    """Tokens whose id is in doubt: what follows from that is `token-name-conflict`'s to report."""
    return {name for c in name_conflicts(bundle) for name in (c.entry.content, c.other_name)}


def _base_name(vocabulary: Vocabulary | None, entry: TokenEntry) -> tuple[str, str] | None:
    if not vocabulary or entry.id is None or vocabulary.ids.get(entry.content) == entry.id:
        return None
    if entry.id > vocabulary.max_id or (name := vocabulary.tokens.get(entry.id)) is None:
        return None
    return name, vocabulary.file

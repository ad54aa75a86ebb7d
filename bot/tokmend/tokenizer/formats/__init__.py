"""The registry of formats, and questions that go to whichever format a tokenizer is in."""

import re
from collections.abc import Iterator

from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.class_files import is_stray
from tokmend.tokenizer.formats.base import FolderFile, Format
from tokmend.tokenizer.formats.gguf.adapter import Gguf
from tokmend.tokenizer.formats.mistral_model import MistralModel
from tokmend.tokenizer.formats.sentencepiece import SentencepieceFile
from tokmend.tokenizer.formats.tekken import Tekken
from tokmend.tokenizer.formats.tiktoken import Tiktoken
from tokmend.tokenizer.formats.tokenizer_json import TokenizerJson
from tokmend.tokenizer.formats.vocab_files import VocabJson, VocabTxt
from tokmend.tokenizer.merges import MergeRules, Merges
from tokmend.tokenizer.pipeline import Pipeline, load_parts
from tokmend.tokenizer.vocabulary import Vocabulary

# In the order in which loaders prefer them. Of two that claim a file, the first gets it.
FORMATS: tuple[type[Format], ...] = (
    TokenizerJson,
    VocabJson,
    VocabTxt,
    Tekken,
    Tiktoken,
    SentencepieceFile,
    MistralModel,
    Gguf,
)


def formats_in(bundle: Bundle) -> Iterator[Format]:
    """Yield each file that holds the tokenizer or a copy of its vocabulary."""
    claimed: set[str] = set()
    for kind in FORMATS:
        names = [name for name in kind.files(bundle) if name not in claimed]
        claimed.update(names)
        yield from (kind(bundle, name) for name in names)


def format_of(bundle: Bundle, name: str) -> Format:
    """Return any file of the bundle, or one that an edit will create, in its format."""
    # Only formats that the name fits are asked, since asking is recorded as a read of the folder.
    for kind in FORMATS:
        if (bundle.container or re.fullmatch(kind.file_names, name)) and name in kind.files(bundle):
            return kind(bundle, name)
    return FolderFile(bundle, name)


@derived
def main_format(bundle: Bundle) -> Format:
    """Return the file that loaders prefer. If there is none, the result holds nothing."""
    read = (found for found in formats_in(bundle) if not is_stray(bundle, found.file))
    return next(read, None) or next(formats_in(bundle), FolderFile(bundle, ""))


def is_for_own_library(bundle: Bundle) -> bool:
    """Whether no transformers class reads the main file, and no config asks transformers to."""
    main = main_format(bundle)
    has_config = bundle.tokenizer_config.exists or bundle.config.exists
    return bool(main.file) and not (main.standalone or main.read_by_class or has_config)


def base_vocabulary(bundle: Bundle) -> Vocabulary | None:
    return main_format(bundle).vocabulary()


def pipeline(bundle: Bundle) -> Pipeline | None:
    """Load the main file, or raise UnreadableError. Return None if it needs a real loader."""
    loaded = main_format(bundle).load()
    if isinstance(loaded, StepError):
        raise UnreadableError(f"{main_format(bundle).label} does not load")
    return loaded


def working_pipeline(bundle: Bundle) -> Pipeline | None:
    """Load the main file. Return None if it needs a real loader, or does not load."""
    loaded = main_format(bundle).load()
    return loaded if isinstance(loaded, Pipeline) else None


def front_end(bundle: Bundle) -> Pipeline:
    """Return a pipeline whose `normalize` and `pieces` work even if its model does not load."""
    keys = ("normalizer", "pre_tokenizer")
    return working_pipeline(bundle) or load_parts({key: bundle.tokenizer.get(key) for key in keys})


def suspect_merges(bundle: Bundle) -> tuple[Merges, MergeRules] | None:
    """Return the merges, unless loading has shown that they are valid."""
    main = main_format(bundle)
    if working_pipeline(bundle) or not (merges := main.merges()):
        return None
    return (merges, merges.rules(table.ids)) if (table := main.vocabulary()) else None

"""One adapter for each kind of file that can hold a tokenizer."""

from collections.abc import Iterator

from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.class_files import is_stray
from tokmend.tokenizer.formats.base import Format
from tokmend.tokenizer.formats.gguf.adapter import Gguf
from tokmend.tokenizer.formats.sentencepiece import SentencepieceFile
from tokmend.tokenizer.formats.tokenizer_json import TokenizerJson
from tokmend.tokenizer.formats.vocab_files import VocabJson, VocabTxt
from tokmend.tokenizer.merges import MergeRules, Merges
from tokmend.tokenizer.pipeline import Pipeline, load_parts
from tokmend.tokenizer.vocabulary import Vocabulary

# In the order in which loaders prefer them.
FORMATS: tuple[type[Format], ...] = (TokenizerJson, VocabJson, VocabTxt, SentencepieceFile, Gguf)


def formats_in(bundle: Bundle) -> Iterator[Format]:
    """An adapter for each file that holds the tokenizer or a copy of its vocabulary."""
    return (kind(bundle, name) for kind in FORMATS for name in kind.files(bundle))


@derived
def main_format(bundle: Bundle) -> Format:
    """The adapter of the file that loaders prefer. Without such a file, it holds nothing."""
    read = (each for each in formats_in(bundle) if not is_stray(bundle, each.file))
    return next(read, None) or next(formats_in(bundle), Format(bundle, ""))


def base_vocabulary(bundle: Bundle) -> Vocabulary | None:
    return main_format(bundle).vocabulary()


def pipeline(bundle: Bundle) -> Pipeline | None:
    """None if the built-in loader does not run the format; UnreadableError if loading fails."""
    loaded = main_format(bundle).load()
    if isinstance(loaded, StepError):
        raise UnreadableError(f"{main_format(bundle).file} does not load")
    return loaded


def working_pipeline(bundle: Bundle) -> Pipeline | None:
    """None also if loading fails."""
    loaded = main_format(bundle).load()
    return loaded if isinstance(loaded, Pipeline) else None


def front_end(bundle: Bundle) -> Pipeline:
    """A pipeline for `normalize` and `pieces`, which work even if the model does not load."""
    keys = ("normalizer", "pre_tokenizer")
    return working_pipeline(bundle) or load_parts({key: bundle.tokenizer.get(key) for key in keys})


def suspect_merges(bundle: Bundle) -> tuple[Merges, MergeRules] | None:
    """The merges, unless loading has shown that they are valid."""
    main = main_format(bundle)
    if working_pipeline(bundle) or not (merges := main.merges()):
        return None
    return (merges, merges.rules(table.ids)) if (table := main.vocabulary()) else None

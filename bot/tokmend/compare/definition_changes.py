"""How two tokenizers' files and settings differ."""

from collections.abc import Callable, Iterator
from typing import Any

from tokmend.compare import definition
from tokmend.core import folders
from tokmend.core.folders import TOKENIZER
from tokmend.core.patches import Change
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import format_of, main_format
from tokmend.tokenizer.formats.comparing import (
    flag_changes,
    flags_by_token,
    merge_changes,
    value_changes,
)
from tokmend.tokenizer.layout import holds_vocabulary
from tokmend.tokenizer.tokens import pipeline_added_tokens


def definition_changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    """Yield what differs besides the tokens and their ids."""
    if old.container != new.container:
        yield from _changes_across_containers(old, new)
        return
    if old.has(TOKENIZER) != new.has(TOKENIZER):
        before, after = ("present" if side.has(TOKENIZER) else None for side in (old, new))
        yield Change(TOKENIZER, "", before, after)
    elif new.has(TOKENIZER) or new.container:
        yield from main_format(new).changes_from(main_format(old))
    if not (old.is_lone_file or new.is_lone_file):
        yield from _config_changes(old, new)
        for name in filter(new.has, old.names()):
            if name != TOKENIZER and holds_vocabulary(name):
                yield from _file_changes(old, new, name)


def _file_changes(old: Bundle, new: Bundle, name: str) -> Iterator[Change]:
    before, after = format_of(old, name), format_of(new, name)
    if type(before) is type(after):
        yield from after.changes_from(before)
    else:
        yield Change(name, "", f"a {before.library} file", f"a {after.library} file")


def _config_changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    def compare(file: str, read: Callable[[Bundle], Any]) -> list[Change]:
        return list(value_changes(file, (), read(old), read(new)))

    sides = (old, new)
    settings = definition.settings_of(old, new), definition.settings_of(new, old)
    yield from value_changes(folders.TOKENIZER_CONFIG, (), *settings)
    in_pipeline = [flags_by_token(pipeline_added_tokens(side)) for side in sides]
    if (flags := [definition.flags_of(side) for side in sides]) != in_pipeline:
        yield from flag_changes(folders.TOKENIZER_CONFIG, "added_tokens_decoder", *flags)
    # A tokenizer that is saved without its model says nothing about the model's ids.
    if old.config.exists and new.config.exists:
        yield from compare(folders.MODEL_CONFIG, definition.model_ids_of)
    if any(side.generation_config.exists for side in sides) and all(
        side.generation_config.exists or side.config.exists for side in sides
    ):
        yield from compare(folders.GENERATION_CONFIG, definition.generation_ids_of)


def _changes_across_containers(old: Bundle, new: Bundle) -> Iterator[Change]:
    """Compare a model file with a folder, in what both can say."""
    packed, other = (new, old) if new.container else (old, new)
    file = packed.folder.path_of(main_format(packed).file)
    if not other.is_lone_file:
        yield from value_changes(file, (), *definition.shared_settings(old, new))
    before, after = main_format(old).merges(), main_format(new).merges()
    if before and after:
        yield from merge_changes(file, (after if new.container else before).path, before, after)

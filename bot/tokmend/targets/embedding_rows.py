"""Ask a worker which embedding rows the rules need, since that takes a repo's template."""

from tokmend.core.folders import Folder
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.embedding_sample import choose_sample


def wanted_rows(folder: Folder, rows: int) -> tuple[int, ...]:
    try:
        return choose_sample(Bundle(folder), rows).ids
    except UnreadableError:
        return ()

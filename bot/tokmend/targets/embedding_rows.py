"""Ask a worker which embedding rows the rules need, since that takes a repo's template."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.lint.selection import selected_rules
from tokmend.rules.base import Needs
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.embedding_sample import choose_sample
from tokmend.workers.pool import Workers


def row_chooser(
    workers: Workers, options: LintOptions
) -> Callable[[Folder, int], Future[tuple[int, ...]]] | None:
    """The last argument of `attach_embeddings`: None unless a rule that is to run needs weights."""
    needed = options.weights and any(
        Needs.WEIGHTS in rule.needs | rule.uses for rule in selected_rules(options)
    )
    return partial(workers.submit, wanted_rows) if needed else None


def wanted_rows(folder: Folder, rows: int) -> tuple[int, ...]:
    try:
        return choose_sample(Bundle(folder), rows).ids
    except UnreadableError:
        return ()

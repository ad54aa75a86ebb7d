"""Carry out the operations that a user asks for by name."""

from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from tokmend.changes.findings import State, load_failure, new_findings, with_every_rule
from tokmend.changes.verify import refusing, verify
from tokmend.core.errors import RefusedError
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.core.text import printable
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Operation

# Files that may repeat a fact, and that no operation changes.
_UNCHANGED = ("tokenization_*.py", "*.gguf", "*.tiktoken", "*.model.v*")

# It raises RefusedError, or gives None for a folder in which there is nothing to do.
Planner = Callable[[Bundle], Operation | None]


def carry_out(folder: Folder, options: LintOptions, planners: Iterable[Planner]) -> Patch:
    """Plan and verify each operation on the result of the one before. One refusal refuses all."""
    original, done = Bundle(folder, with_every_rule(options)), []
    try:
        with refusing("operations"):
            if failure := load_failure(original):
                advice = "run `tokmend check` first"
                raise RefusedError(f"the tokenizer does not load ({failure}); {advice}")
            first = last = State.of(original)
            for plan in planners:
                if operation := plan(last.bundle):
                    result = verify(last, operation)
                    last = result.after
                    done.append(result.verified)
    except RefusedError as error:
        raise RefusedError(f"in {folder.prefix}: {error}") if folder.prefix else error from None
    # A later operation may settle what an earlier one left, so only the end result is told.
    new = [f"{f.message}; see `tokmend rules {f.rule}`" for f in new_findings(first, last)]
    if done:
        done[-1] = replace(done[-1], notes=(*new, *done[-1].notes, *_unchanged_copies(folder)))
    files = {folder.path_of(name): content for name, content in last.bundle.changed.items()}
    return Patch(files=files, requested=tuple(done))


def _unchanged_copies(folder: Folder) -> Iterator[str]:
    for name in folder.others:
        if any(fnmatchcase(name, pattern) for pattern in _UNCHANGED):
            path = printable(folder.path_of(name))
            yield f"{path} was not read, and may hold an old name or setting"

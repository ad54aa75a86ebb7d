"""Carry out the operations that a user asks for by name."""

from collections.abc import Callable, Iterable

from tokmend.changes.findings import State, load_failure, with_every_rule
from tokmend.changes.verify import refusing, verify
from tokmend.core.errors import RefusedError
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Operation

# It raises RefusedError, or gives None for a folder in which there is nothing to do.
Planner = Callable[[Bundle], Operation | None]


def carry_out(folder: Folder, options: LintOptions, planners: Iterable[Planner]) -> Patch:
    """Plan and verify each operation on the result of the one before. One refusal refuses all."""
    bundle, done = Bundle(folder, with_every_rule(options)), []
    try:
        with refusing("operations"):
            if failure := load_failure(bundle):
                advice = "run `tokmend check` first"
                raise RefusedError(f"the tokenizer does not load ({failure}); {advice}")
            for plan in planners:
                if operation := plan(bundle):
                    result = verify(State.of(bundle), operation)
                    bundle = result.after.bundle
                    done.append(result.verified)
    except RefusedError as error:
        raise RefusedError(f"in {folder.prefix}: {error}") if folder.prefix else error from None
    files = {folder.path_of(name): content for name, content in bundle.changed.items()}
    return Patch(files=files, requested=tuple(done))

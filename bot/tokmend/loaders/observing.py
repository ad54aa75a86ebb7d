"""Everything that one real loader shows of a tokenizer, as plain data."""

from collections.abc import Sequence

from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Observation
from tokmend.loaders.layout import NotApplicableError
from tokmend.loaders.loading import open_loader
from tokmend.loaders.probe_process import ProbeError
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle


def observe(
    bundle: Bundle, runtime: Runtime, texts: Sequence[str], *, any_class: bool = False
) -> Observation:
    """Raises NotCheckedError if the runtime itself is at fault."""
    try:
        with open_loader(bundle, runtime, any_class=any_class) as loader:
            return Observation.of(loader, texts, "decoded", traits=True)
    except NotApplicableError as error:
        return Observation(skipped=str(error))
    except ProbeError as error:
        return Observation(failure=str(error))


def observe_both(
    before: Bundle, after: Bundle, runtime: Runtime, texts: Sequence[str]
) -> tuple[Observation, Observation]:
    """A slow class that comes or goes is compared with the fast one that stands in for it."""
    renew_allowance()
    old, new = observe(before, runtime, texts), observe(after, runtime, texts)
    if runtime.slow and old.skipped and not new.skipped:
        old = observe(before, runtime, texts, any_class=True)
    elif runtime.slow and new.skipped and not old.skipped:
        new = observe(after, runtime, texts, any_class=True)
    return old, new

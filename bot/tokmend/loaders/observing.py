"""Everything that one real loader shows of a tokenizer, as plain data."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from tokmend.core.loaders import Runtime
from tokmend.loaders.layout import NotApplicableError
from tokmend.loaders.loading import Encoded, open_loader
from tokmend.loaders.probe_process import ProbeError
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle


class Observation(Struct, frozen=True, kw_only=True):
    # Why the loader does not apply to these files, if it does not.
    skipped: str | None = None
    # How it fails on them, if it does.
    failure: str | None = None
    # By text, with `bare` and `decoded`.
    encoded: dict[str, Encoded] = {}
    # Such as `vocab_size`, `len(tokenizer)` and `eos_token_id`.
    traits: dict[str, str] = {}

    @property
    def works(self) -> bool:
        return self.skipped is None and self.failure is None


def observe(
    bundle: Bundle, runtime: Runtime, texts: Sequence[str], *, any_class: bool = False
) -> Observation:
    """Raises NotCheckedError if the runtime itself is at fault."""
    try:
        with open_loader(bundle, runtime, any_class=any_class) as loader:
            encoded = dict(zip(texts, loader.encode(texts, "bare", "decoded"), strict=True))
            traits = {}
            # A chat template that never ends is no failure to load.
            with suppress(ProbeError):
                traits = loader.traits()
            return Observation(encoded=encoded, traits=traits)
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

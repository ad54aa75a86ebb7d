"""Run a real loader on a tokenizer, and note everything that it shows."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress

from tokmend.core.loaders import Loaders, Runtime
from tokmend.loaders.answers import Loader, LoaderError, NotApplicableError, Observation
from tokmend.loaders.backends import backend_of
from tokmend.loaders.probed import Probed
from tokmend.loaders.runaways import without_runaway_templates
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle


def open_loader(bundle: Bundle, runtime: Runtime) -> AbstractContextManager[Loader]:
    """Raises NotApplicableError, LoaderError if loading fails, or NotCheckedError."""
    return backend_of(runtime).open(without_runaway_templates(bundle), runtime)


def preload(bundle: Bundle) -> None:
    """Let the real loaders load the files while this process runs the rules."""
    with bundle.unrecorded():
        for runtime in bundle.options.runtimes:
            backend_of(runtime).preload(bundle, runtime)


def observe(
    bundle: Bundle, runtime: Runtime, texts: Sequence[str], *, any_class: bool = False
) -> Observation:
    """Raises NotCheckedError if the runtime itself is at fault."""
    backend, bundle = backend_of(runtime), without_runaway_templates(bundle)
    try:
        with backend.open(bundle, runtime, any_class=any_class) as loader:
            return Observation.of(loader, texts, "decoded", traits=True)
    except NotApplicableError as error:
        return Observation(skipped=str(error))
    except LoaderError as error:
        return Observation(failure=str(error))


def random_loaders(bundle: Bundle) -> Iterator[str]:
    """The specs of the real loaders that would give a text other ids from call to call."""
    for runtime in bundle.options.runtimes:
        with suppress(NotApplicableError, LoaderError), open_loader(bundle, runtime) as loader:
            if loader.identity.random:
                yield runtime.spec


def observed_ids(bundle: Bundle, tokens: Sequence[str]) -> dict[str, dict[str, int]]:
    """For each transformers: the id of each token that it matches whole."""
    found = {}
    for runtime in filter(Loaders("transformers").covers, bundle.options.runtimes):
        with suppress(LoaderError, NotApplicableError), open_loader(bundle, runtime) as loader:
            pairs = zip(tokens, loader.encode(tokens, "tokens"), strict=True)
            found[runtime.spec] = {
                token: each.ids[each.tokens.index(token)]
                for token, each in pairs
                if each.ids and token in each.tokens
            }
    return found


def exported(bundle: Bundle, runtime: Runtime) -> bytes | None:
    """The tokenizer.json of what a loader builds from the files, if it builds one."""
    with suppress(NotApplicableError, LoaderError), open_loader(bundle, runtime) as loader:
        if isinstance(loader, Probed) and (text := loader.ask("export", str)):
            return text.encode()
    return None


def observe_both(
    before: Bundle, after: Bundle, runtime: Runtime, texts: Sequence[str]
) -> tuple[Observation, Observation]:
    """A slow class that comes or goes is compared with the fast one that stands in for it."""
    renew_allowance()
    # The edited files first, since they are the likelier to be still loaded.
    new, old = observe(after, runtime, texts), observe(before, runtime, texts)
    if runtime.slow and old.skipped and not new.skipped:
        old = observe(before, runtime, texts, any_class=True)
    elif runtime.slow and new.skipped and not old.skipped:
        new = observe(after, runtime, texts, any_class=True)
    return old, new

"""Run a loader on a tokenizer, and note everything that it shows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from tokmend.core.loaders import TRANSFORMERS, Runtime
from tokmend.loaders.answers import Loader, LoaderError, NotApplicableError, Observation, Usage
from tokmend.loaders.backends import backend_of
from tokmend.loaders.built_in import open_built_in
from tokmend.loaders.runaways import without_runaway_templates
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle

Opener = Callable[[Bundle, Runtime], AbstractContextManager[Loader]]


def open_loader(bundle: Bundle, runtime: Runtime) -> AbstractContextManager[Loader]:
    """Load the files. Raises NotApplicableError, LoaderError or NotCheckedError."""
    if runtime.is_built_in:
        return nullcontext(open_built_in(bundle, runtime))
    return backend_of(runtime).open(without_runaway_templates(bundle), runtime)


def _open_substitute(bundle: Bundle, runtime: Runtime) -> AbstractContextManager[Loader]:
    return backend_of(runtime).open_substitute(without_runaway_templates(bundle), runtime)


def preload(bundle: Bundle) -> None:
    """Let the real loaders load the files while this process runs the rules."""
    with bundle.unrecorded():
        for runtime in bundle.options.runtimes:
            backend_of(runtime).preload(bundle, runtime)


def observe(
    bundle: Bundle,
    runtime: Runtime,
    texts: Sequence[str],
    *,
    usage: bool = False,
    opener: Opener = open_loader,
) -> Observation:
    """Encode and decode the texts. Raises NotCheckedError if the runtime itself is at fault."""
    try:
        with opener(bundle, runtime) as loader:
            return Observation.of(loader, texts, "decoded", traits=True, usage=usage)
    except NotApplicableError as error:
        return Observation(skipped=str(error))
    except LoaderError as error:
        return Observation(failure=str(error))


def observe_both(
    before: Bundle, after: Bundle, runtime: Runtime, texts: Sequence[str], *, usage: bool = False
) -> tuple[Observation, Observation]:
    """Observe a loader before and after an edit.

    If it applies to one side only, the other side shows what its users get there instead.
    """
    renew_allowance()
    # The edited files come first, since they are the likelier to be still loaded.
    new, old = (observe(files, runtime, texts, usage=usage) for files in (after, before))
    if runtime.is_built_in or bool(old.skipped) == bool(new.skipped):
        return old, new
    if old.skipped:
        return observe(before, runtime, texts, usage=usage, opener=_open_substitute), new
    return old, observe(after, runtime, texts, usage=usage, opener=_open_substitute)


def usage_of(bundle: Bundle, runtime: Runtime) -> Usage | None:
    """Return what a loader offers on these files; None if it does not load them or cannot say."""
    with suppress(NotApplicableError, LoaderError), open_loader(bundle, runtime) as loader:
        return loader.usage()
    return None


def random_loaders(bundle: Bundle) -> Iterator[str]:
    """Yield the specs of the real loaders that would give a text other ids from call to call."""
    for runtime in bundle.options.runtimes:
        with suppress(NotApplicableError, LoaderError), open_loader(bundle, runtime) as loader:
            if loader.identity.random:
                yield runtime.spec


def observed_ids(bundle: Bundle, tokens: Sequence[str]) -> dict[str, dict[str, int]]:
    """Return, for each transformers, the id of each of these tokens that it matches whole."""
    found = {}
    for runtime in filter(TRANSFORMERS.covers, bundle.options.runtimes):
        with suppress(LoaderError, NotApplicableError), open_loader(bundle, runtime) as loader:
            pairs = zip(tokens, loader.encode(tokens, "tokens"), strict=True)
            found[runtime.spec] = {
                token: encoded.ids[encoded.tokens.index(token)]
                for token, encoded in pairs
                if encoded.ids and token in encoded.tokens
            }
    return found


def exported(bundle: Bundle, runtime: Runtime) -> bytes | None:
    """Return the tokenizer.json of what a loader builds from the files, if it builds one."""
    with suppress(NotApplicableError, LoaderError), open_loader(bundle, runtime) as loader:
        return loader.export().encode() or None
    return None

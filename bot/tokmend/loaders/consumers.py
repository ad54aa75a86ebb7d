"""The ways in which a repo is opened, besides `AutoTokenizer`.

Each is a `Runtime` like any other, so `observe` runs it. Those of transformers use the warm
processes of the releases that the run has anyway.
"""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from tokmend.core import folders
from tokmend.core.loaders import AUTO_TOKENIZER, Consumer, Runtime
from tokmend.loaders.answers import NotApplicableError
from tokmend.loaders.on_demand import runtime_on_demand
from tokmend.tokenizer.architecture import has_head
from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.classes import (
    GENERIC,
    V5_GENERIC_NAMES,
    class_name,
    is_known_class,
    pipeline_class,
)
from tokmend.tokenizer.formats import formats_in
from tokmend.tokenizer.model_config import model_file

# The last release before version 4 began to rewrite steps of tokenizer.json as it loads.
OLDER_RELEASE = "transformers==4.44.2"

FILE_ALONE = Runtime(
    spec=f"{folders.TOKENIZER} alone", library="tokenizers", version=(), consumer=Consumer.FILE
)


@derived
def further_consumers(bundle: Bundle) -> tuple[Runtime, ...]:
    """List the consumers that apply to a folder, besides the runtimes of the run.

    A proof takes them from the files before an edit, since users' code stays as it is.
    """
    releases = list(filter(AUTO_TOKENIZER.covers, bundle.options.runtimes))
    found = [FILE_ALONE] if releases and bundle.has(folders.TOKENIZER) else []
    for release in releases:
        with suppress(UnreadableError):
            found += _consumers_in(bundle, release)
    return tuple(found)


def older_release(bundle: Bundle) -> Runtime | None:
    """Return an older transformers 4, installed on first use; None if it cannot be installed."""
    named = (runtime for runtime in bundle.options.runtimes if runtime.spec == OLDER_RELEASE)
    with suppress(NotApplicableError):
        return next(named, None) or runtime_on_demand(bundle, OLDER_RELEASE)
    return None


def slow_consumer(release: Runtime) -> Runtime:
    """Return `use_fast=False` in a release of transformers 4."""
    spec = f"{release.spec} with use_fast=False"
    return replace(release, spec=spec, consumer=Consumer.SLOW, slow=True, tokenizers=None)


def class_consumer(release: Runtime, name: str) -> Runtime:
    """Return a class of a release of transformers, called directly."""
    slow = release.version < (5,) and not name.endswith("Fast")
    return replace(
        release,
        spec=f"{name} of {release.spec}",
        consumer=Consumer.NAMED_CLASS,
        class_name=name,
        slow=slow,
        tokenizers=None if slow else release.tokenizers,
    )


def has_slow_files(bundle: Bundle) -> bool:
    return any(not held.standalone for held in formats_in(bundle))


def _consumers_in(bundle: Bundle, release: Runtime) -> Iterator[Runtime]:
    is_4 = release.version < (5,)
    is_slow_named = any(runtime.slow for runtime in bundle.options.runtimes)
    if is_4 and has_slow_files(bundle) and not is_slow_named:
        yield slow_consumer(release)
    declared = class_name(bundle)
    # Nobody calls the generic class for a repo's sake, but a pipeline calls whatever it names.
    own = None if declared in (GENERIC, *V5_GENERIC_NAMES) else declared
    name = pipeline_class(bundle) or own
    if name and is_known_class(name, 4 if is_4 else 5):
        yield class_consumer(release, name)
    wrappers = {
        Consumer.PROCESSOR: any(map(bundle.has, folders.PROCESSOR_CONFIGS)),
        Consumer.SENTENCE_TRANSFORMERS: model_file(bundle, folders.SENTENCE_CONFIG).exists,
        Consumer.CLASSIFIER: has_head(bundle, "ForSequenceClassification"),
    }
    for consumer, applies in wrappers.items():
        if applies:
            yield replace(release, spec=f"{consumer} on {release.spec}", consumer=consumer)

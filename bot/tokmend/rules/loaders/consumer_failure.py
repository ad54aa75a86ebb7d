import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tokmend.core.loaders import AUTO_TOKENIZER, Consumer, Runtime
from tokmend.core.text import shorten
from tokmend.loaders.consumers import class_consumer, further_consumers
from tokmend.loaders.disagreement import Reach
from tokmend.loaders.results import LoaderResult, result_of
from tokmend.rules import Bundle, Evidence, Needs, Problem, Severity, listed, main_format, rule
from tokmend.tokenizer.classes import is_known_class, pipeline_class

# A processor also fails for lack of files that tokmend does not fetch, with an OSError.
_ABOUT_THE_TOKENIZER = re.compile(r"(Type|Value|Attribute|Key)Error: .*token", re.I)


@rule(Severity.WARNING, needs=Needs.LOADERS)
def consumer_failure(bundle: Bundle, unexplained: Sequence[LoaderResult]) -> Iterator[Problem]:
    """`AutoTokenizer` works, but the way in which this kind of repo is loaded does not.

    ## What it finds
    In a diffusers pipeline, the class that model_index.json names fails on the files, or gives
    ordinary text other ids than tokenizer.json. Or the repo's processor refuses the tokenizer.

    ## Who is hurt
    Everyone who uses the pipeline or the processor with that release of transformers.

    ## Example
    model_index.json names `CLIPTokenizer`, which in transformers 4 needs vocab.json and merges.txt,
    and the folder has only tokenizer.json.

    ## Fix
    None. Add the files that the class reads, or name a class that reads those that are there.
    """
    releases = filter(AUTO_TOKENIZER.covers, bundle.options.runtimes)
    sound = [release for release in releases if result_of(bundle, release).works]
    shown = [found for release in sound for found in _harms(bundle, release)]
    if not shown:
        return
    names = listed([str(found.loader) for found in shown])
    if failure := next((found.actual for found in shown if not found.text), None):
        message = f"{names} cannot use the tokenizer: {shorten(str(failure), 240)}"
    else:
        message = f"the pipeline's class, {names}, gives other ids than AutoTokenizer"
    config = bundle.tokenizer_config
    yield Problem(
        config.name if config.exists else main_format(bundle).file,
        (),
        message,
        count=len(shown),
        evidence=shown,
        advice="Add the files that the class reads, or name a class that reads these.",
    )


def _harms(bundle: Bundle, release: Runtime) -> Iterator[Evidence]:
    name = pipeline_class(bundle)
    if name and is_known_class(name, 4 if release.version < (5,) else 5):
        consumer = class_consumer(release, name)
        result = result_of(bundle, consumer)
        # A slow class without its files is skipped in other repos. Here nothing stands in for it.
        if failure := result.failure or (not result.matters and result.skipped):
            yield Evidence("", failure, loader=consumer.spec, observed=True)
        elif not consumer.slow and not result_of(bundle, release).departures:
            found = result.disagreement
            if found and found.reach is Reach.TEXT:
                yield replace(found.evidence, loader=consumer.spec)
    for consumer in further_consumers(bundle):
        if consumer.consumer is Consumer.PROCESSOR and consumer.python == release.python:
            failure = result_of(bundle, consumer).failure
            if failure and _ABOUT_THE_TOKENIZER.match(failure):
                yield Evidence("", failure, loader=consumer.spec, observed=True)

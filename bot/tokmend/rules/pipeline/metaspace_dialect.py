from collections.abc import Iterator
from typing import Any

from tokmend.core.folders import TOKENIZER
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import JsonPath
from tokmend.rules import LOAD_FAILURE, Bundle, Fix, FixLevel, Loaders, Problem, Severity, rule
from tokmend.rules._oldest import supports_tokenizers_below
from tokmend.tokenizer.steps import steps

_NEW_DIALECT = (0, 19)

Steps = dict[JsonPath, dict[str, Any]]


@rule(Severity.WARNING, fix=FixLevel.SAFE)
def metaspace_dialect(bundle: Bundle) -> Iterator[Problem]:
    """A Metaspace step is written so that old or new releases of tokenizers refuse it.

    ## What it finds
    tokenizers 0.19 replaced `add_prefix_space` by `prepend_scheme`. Earlier releases need the old
    key; its absence is reported only if the settings name so old a version. Releases from 0.19
    refuse `add_prefix_space: false` unless the scheme is `never`, which is always an error.

    ## Who is hurt
    Users on the other side of 0.19, which is transformers 4.40. They get an error about
    `PreTokenizerWrapper` or `DecoderWrapper`.

    ## Example
    `{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true}` does not
    load on tokenizers 0.15.

    ## Fix
    Safe. Add `add_prefix_space: true` where the scheme is `always` and the step splits; set the
    scheme to `never` beside `add_prefix_space: false`. Other steps have no fix, because old
    releases would load them and give other ids.
    """
    found = {
        path: step
        for component in ("pre_tokenizer", "decoder")
        for path, step in steps(bundle, component)
        if step.get("type") == "Metaspace"
    }
    if contradictory := {path: step for path, step in found.items() if _contradicts(step)}:
        yield _fails_on_new(contradictory)
    elif supports_tokenizers_below(bundle.options, _NEW_DIALECT):
        lacking = {path: step for path, step in found.items() if "add_prefix_space" not in step}
        if lacking:
            yield _fails_on_old(lacking)


def _scheme(step: dict[str, Any]) -> Any:
    return step.get("prepend_scheme", "always")


def _contradicts(step: dict[str, Any]) -> bool:
    return step.get("add_prefix_space") is False and _scheme(step) in ("always", "first")


def _fails_on_new(found: Steps) -> Problem:
    return Problem(
        TOKENIZER,
        (*next(iter(found)), "add_prefix_space"),
        "tokenizers 0.19 and later refuse add_prefix_space false unless prepend_scheme is never",
        count=len(found),
        fix=_set(found, "prepend_scheme", "never", "Set the scheme to never, as it worked before."),
        severity=Severity.ERROR,
        explains=[LOAD_FAILURE],
        breaks=[Loaders("tokenizers", since=_NEW_DIALECT)],
    )


def _fails_on_old(found: Steps) -> Problem:
    expressible = all(
        _scheme(step) == "always" and (path[0] == "decoder" or step.get("split") is not False)
        for path, step in found.items()
    )
    fix = _set(found, "add_prefix_space", True, "Add add_prefix_space, which old releases need.")
    return Problem(
        TOKENIZER,
        next(iter(found)),
        "tokenizers below 0.19 cannot load a Metaspace step without add_prefix_space",
        count=len(found),
        fix=fix if expressible else None,
        advice="Require tokenizers 0.19 (transformers 4.40): with the old key added, earlier "
        "releases might load this step and give other ids.",
        breaks=[Loaders("tokenizers", below=_NEW_DIALECT)],
    )


def _set(found: Steps, key: str, value: object, summary: str) -> Fix:
    return Fix(
        title="Load in old and new releases of tokenizers",
        summary=summary,
        edits=[SetValue(TOKENIZER, (*path, key), value) for path in found],
        level=FixLevel.SAFE,
    )

"""Word a cause that the search found, and offer its cure as a fix if that wrecks nothing."""

import json
from dataclasses import replace

from tokmend.core import folders
from tokmend.core.loaders import AUTO_TOKENIZER
from tokmend.core.text import listed, printable, shorten
from tokmend.loaders.observing import usage_of
from tokmend.loaders.resets import Reset, edits_of
from tokmend.loaders.results import result_of
from tokmend.loaders.search import Cure
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, Problem, recommended_if
from tokmend.tokenizer.classes import GENERIC
from tokmend.tokenizer.config_values import is_respelling
from tokmend.tokenizer.declaring import is_replaceable
from tokmend.tokenizer.layout import defines_tokenizer

_MOST_NAMED = 8
# Without one of these, the tokenizer loads and is another tokenizer.
_NEEDED_KEYS = ("tokenizer_class", "auto_map", "chat_template")


def problem_of(bundle: Bundle, cure: Cure, symptom: str, *, effect: str, advice: str) -> Problem:
    """Report the symptom at the place of its cause. `effect` says what the cure brings about."""
    specs = [result.spec for result in cure.results]
    if not (resets := cure.resets):
        return Problem(_main_file(bundle), (), symptom, len(specs), runtimes=specs, advice=advice)
    first = resets[0]
    # A search that ran out of trials knows no more than the file.
    is_vague = len(resets) > _MOST_NAMED and first.removes
    names = first.file if is_vague else listed(list(dict.fromkeys(map(_name, resets))))
    is_absent = first.path and not bundle.json(first.file).has(*first.path)
    message = f"{'for lack of' if is_absent else 'because of'} {names}, {symptom}"
    path = () if is_vague else first.path
    problem = Problem(first.file, path, message, len(resets), runtimes=specs, advice=advice)
    is_harmless = cure.follows_loader or all(_is_harmless(bundle, reset) for reset in resets)
    if is_vague or not is_harmless:
        return problem
    changes = listed(list(map(_change, resets)))
    summary = f"{changes[0].upper()}{changes[1:]}: then {effect}."
    fix = _fix(bundle, cure, summary)
    if any(reset.value == GENERIC for reset in resets) and (lost := _own_methods(bundle)):
        summary += f" Users lose the old class's {listed(lost)}."
        fix = replace(fix, summary=summary, level=FixLevel.UNSAFE)
    return replace(problem, fix=fix)


def _own_methods(bundle: Bundle) -> list[str]:
    releases = filter(AUTO_TOKENIZER.covers, bundle.options.runtimes)
    usages = filter(None, (usage_of(bundle, runtime) for runtime in releases))
    return sorted({name for usage in usages for name in usage.methods})


def _fix(bundle: Bundle, cure: Cure, summary: str) -> Fix:
    specs = listed([result.spec for result in cure.results])
    failed = bool(cure.results[0].failure)
    return Fix(
        summary=summary,
        title=f"Let {specs} use the tokenizer" if failed else "Give every loader the same ids",
        edits=lambda: edits_of(bundle, cure.resets),
        may_change=Aspect.NOTHING if failed else Aspect.IDS | Aspect.FRAMING | Aspect.DECODED,
        level=_level(bundle, cure, failed=failed),
    )


def _level(bundle: Bundle, cure: Cure, *, failed: bool) -> FixLevel:
    changes = [(reset, bundle.json(reset.file).get(*reset.path)) for reset in cure.resets]
    if all(not reset.removes and reset.value != GENERIC for reset, _ in changes):
        is_same = all(old == reset.value or is_respelling(old) for reset, old in changes)
        return FixLevel.SAFE if failed and is_same else FixLevel.RECOMMENDED
    # A loader that works without the value shows that nothing is lost with it.
    releases = filter(AUTO_TOKENIZER.covers, bundle.options.runtimes)
    results = (result_of(bundle, runtime) for runtime in releases)
    has_witness = any(result.works and result not in cure.results for result in results)
    if failed and has_witness:
        return FixLevel.SAFE
    # A null says no more than an absent key.
    return recommended_if(
        has_witness or all(reset.removes and old is None for reset, old in changes)
    )


def _is_harmless(bundle: Bundle, reset: Reset) -> bool:
    """Without a file, a step or a value of its config, it would be another tokenizer or model."""
    if not reset.path or reset.file == folders.TOKENIZER:
        return False
    if reset.value == GENERIC:
        return is_replaceable(bundle)
    if not reset.removes:
        return True
    is_needed = reset.path[0] in _NEEDED_KEYS and bundle.json(reset.file).get(*reset.path)
    return not (reset.file == folders.MODEL_CONFIG or is_needed)


def _name(reset: Reset) -> str:
    return printable(shorten(".".join(map(str, reset.path)))) or reset.file


def _change(reset: Reset) -> str:
    if reset.removes:
        return f"remove {_name(reset)} from {reset.file}"
    value = printable(shorten(json.dumps(reset.value, ensure_ascii=False)))
    return f"set {_name(reset)} in {reset.file} to {value}"


def _main_file(bundle: Bundle) -> str:
    """A place that does not move keeps the finding's history whole."""
    defining = filter(defines_tokenizer, bundle.names())
    candidates = (folders.TOKENIZER, folders.TOKENIZER_CONFIG, *defining, *bundle.names())
    return next(filter(bundle.has, candidates))

"""Word a cause that the search found, and offer its cure as a fix."""

import json
from dataclasses import replace

from tokmend.core import folders
from tokmend.core.text import listed, printable, shorten
from tokmend.loaders.resets import Reset
from tokmend.loaders.search import Cure
from tokmend.rules import Aspect, Bundle, Fix, Problem, Safety
from tokmend.tokenizer.classes import GENERIC
from tokmend.tokenizer.config_values import is_respelling

_MOST_NAMED = 4


def problem_of(bundle: Bundle, cure: Cure, symptom: str, *, effect: str, advice: str) -> Problem:
    """The symptom at the place of its cause. `effect` says what the cure brings about."""
    specs = [each.spec for each in cure.results]
    if not (resets := cure.resets):
        return Problem(_main_file(bundle), (), symptom, len(specs), runtimes=specs, advice=advice)
    first = resets[0]
    # A search that ran out of trials knows no more than the file.
    vague = len(resets) > _MOST_NAMED and first.removes
    changes = listed([_change(each) for each in resets])
    sentence = f"{changes[0].upper()}{changes[1:]}: then {effect}."
    cause = f"one of {len(resets):,} values" if vague else listed(list(map(_name, resets)))
    problem = Problem(
        first.file,
        () if vague else first.path,
        f"because of {cause}, {symptom}",
        len(resets),
        runtimes=specs,
        advice=advice if vague else f"{sentence} {advice}",
    )
    if vague or not all(map(_may_be_kept, resets)):
        return problem
    return replace(problem, fix=_fix(bundle, cure, sentence))


def _fix(bundle: Bundle, cure: Cure, summary: str) -> Fix:
    old = [bundle.json(each.file).get(*each.path) for each in cure.resets]
    retyped = all(not each.removes and each.value != GENERIC for each in cure.resets)
    failed = bool(cure.results[0].failure)
    # A loader that works without the value shows that nothing is lost with it.
    witnessed = len(cure.results) < len(bundle.options.runtimes)
    is_safe = failed and (all(map(is_respelling, old)) if retyped else witnessed)
    specs = listed([each.spec for each in cure.results])
    return Fix(
        summary=summary,
        title=f"Let {specs} use the tokenizer" if failed else "Give every loader the same ids",
        edits=[each.edit for each in cure.resets],
        safety=Safety.SAFE if is_safe else Safety.UNSAFE,
        may_change=Aspect.NOTHING if failed else Aspect.IDS | Aspect.FRAMING | Aspect.DECODED,
        one_answer=retyped or witnessed,
    )


def _may_be_kept(reset: Reset) -> bool:
    """Without a file, a step or a value of its config, it would be another model."""
    if not reset.path or reset.file == folders.TOKENIZER:
        return False
    return not (reset.removes and (reset.file == folders.MODEL_CONFIG or _is_class(reset)))


def _is_class(reset: Reset) -> bool:
    return reset.path[0] in ("tokenizer_class", "auto_map")


def _name(reset: Reset) -> str:
    return printable(shorten(".".join(map(str, reset.path)))) or reset.file


def _change(reset: Reset) -> str:
    where = f"{_name(reset)} {'from' if reset.removes else 'in'} {reset.file}"
    if reset.removes:
        return f"remove {where if reset.path else reset.file}"
    return f"set {where} to {printable(shorten(json.dumps(reset.value, ensure_ascii=False)))}"


def _main_file(bundle: Bundle) -> str:
    """A place that does not move keeps the finding's history whole."""
    defining = filter(folders.defines_tokenizer, bundle.names())
    candidates = (folders.TOKENIZER, folders.TOKENIZER_CONFIG, *defining, *bundle.names())
    return next(filter(bundle.has, candidates))

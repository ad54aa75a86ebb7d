"""Word a cause that the search found, and offer its cure as a fix."""

import json
from dataclasses import replace

from tokmend.core import folders
from tokmend.core.text import listed, printable, shorten
from tokmend.loaders.reference import opens_folder
from tokmend.loaders.resets import Reset, edits_of
from tokmend.loaders.results import loader_results
from tokmend.loaders.search import Cure
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, Problem, recommended_if
from tokmend.tokenizer.classes import GENERIC
from tokmend.tokenizer.config_values import is_respelling
from tokmend.tokenizer.declaring import is_replaceable
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.layout import defines_tokenizer

_MOST_NAMED = 8


def problem_of(bundle: Bundle, cure: Cure, symptom: str, *, effect: str, advice: str) -> Problem:
    """The symptom at the place of its cause. `effect` says what the cure brings about."""
    specs = [each.spec for each in cure.results]
    if not (resets := cure.resets):
        return Problem(_main_file(bundle), (), symptom, len(specs), runtimes=specs, advice=advice)
    first = resets[0]
    # A search that ran out of trials knows no more than the file.
    vague = len(resets) > _MOST_NAMED and first.removes
    names = listed(list(dict.fromkeys(map(_name, resets))))
    is_absent = first.path and not bundle.json(first.file).has(*first.path)
    cause = f"{'for lack of' if is_absent else 'because of'} {first.file if vague else names}"
    place = first.file, () if vague else first.path
    problem = Problem(*place, f"{cause}, {symptom}", len(resets), runtimes=specs)
    changes = listed(list(map(_change, resets)))
    # Without its vocabulary, transformers 5 makes up a tokenizer of a few tokens.
    if vague or any(not e.path and e.file == main_format(bundle).file for e in resets):
        return replace(problem, advice=advice)
    if all(_may_be_kept(bundle, each) for each in resets):
        summary = f"{changes[0].upper()}{changes[1:]}: then {effect}."
        return replace(problem, fix=_fix(bundle, cure, summary))
    return replace(problem, advice=f"If you {changes}, {effect}. {advice}")


def _fix(bundle: Bundle, cure: Cure, summary: str) -> Fix:
    old = [bundle.json(each.file).get(*each.path) for each in cure.resets]
    retyped = all(not each.removes and each.value != GENERIC for each in cure.resets)
    failed = bool(cure.results[0].failure)
    # A loader that works without the value shows that nothing is lost with it.
    shown = zip(bundle.options.runtimes, loader_results(bundle), strict=True)
    others = (result for r, result in shown if opens_folder(r) and result not in cure.results)
    witnessed = any(each.works for each in others)
    is_safe = failed and (all(map(is_respelling, old)) if retyped else witnessed)
    specs = listed([each.spec for each in cure.results])
    return Fix(
        summary=summary,
        title=f"Let {specs} use the tokenizer" if failed else "Give every loader the same ids",
        edits=lambda: edits_of(bundle, cure.resets),
        may_change=Aspect.NOTHING if failed else Aspect.IDS | Aspect.FRAMING | Aspect.DECODED,
        # A null says no more than an absent key.
        level=FixLevel.SAFE
        if is_safe
        else recommended_if(retyped or witnessed or all(map(_is_null, cure.resets, old))),
    )


def _is_null(reset: Reset, value: object) -> bool:
    return reset.removes and value is None


def _may_be_kept(bundle: Bundle, reset: Reset) -> bool:
    """Without a file, a step or a value of its config, it would be another model."""
    if not reset.path or reset.file == folders.TOKENIZER:
        return False
    if reset.value == GENERIC:
        return is_replaceable(bundle)
    names_class = reset.path[0] in ("tokenizer_class", "auto_map")
    is_needed = names_class and bundle.json(reset.file).get(*reset.path)
    return not (reset.removes and (reset.file == folders.MODEL_CONFIG or is_needed))


def _name(reset: Reset) -> str:
    return printable(shorten(".".join(map(str, reset.path)))) or reset.file


def _change(reset: Reset) -> str:
    where = f"{_name(reset)} {'from' if reset.removes else 'in'} {reset.file}"
    if reset.removes:
        return f"remove {where if reset.path else reset.file}"
    return f"set {where} to {printable(shorten(json.dumps(reset.value, ensure_ascii=False)))}"


def _main_file(bundle: Bundle) -> str:
    """A place that does not move keeps the finding's history whole."""
    defining = filter(defines_tokenizer, bundle.names())
    candidates = (folders.TOKENIZER, folders.TOKENIZER_CONFIG, *defining, *bundle.names())
    return next(filter(bundle.has, candidates))

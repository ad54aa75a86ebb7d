"""Score tokmend's findings and fixes against the judge. The accuracy page defines each figure."""

from dataclasses import dataclass

from benchmarks.accuracy import harm
from benchmarks.accuracy.causes import Verdict, claimed_symptoms

# These say what a loader did, so the judge must see it too.
_SYMPTOM_RULES = ("runtime-load-failure", "runtime-disagreement")


@dataclass(frozen=True)
class Figure:
    measure: str
    count: int
    of: int
    # What counts against tokmend, by the folder's name.
    faults: dict[str, str]


def _successes(measure, names, fault):
    """Count the names for which `fault` gives nothing. It gives a list of what is wrong."""
    faults = {name: "; ".join(wrong) for name in names if (wrong := sorted(fault(name)))}
    return Figure(measure, len(names) - len(faults), len(names), faults)


def _failures(measure, names, fault):
    faults = _successes(measure, names, fault).faults
    return Figure(measure, len(faults), len(names), faults)


def _rules(findings):
    return {finding["rule"] for finding in findings}


def serious(findings):
    return [finding for finding in findings if finding["severity"] != "note"]


def finding_figures(judged, flagged):
    """`flagged` holds each folder's errors and warnings."""

    def missed(name):
        named = any(claimed_symptoms(judged[name], finding) for finding in flagged[name])
        return () if named else judged[name].symptoms

    def missed_lesser(name):
        named = any(finding["runtimes"] for finding in flagged[name])
        return () if named else judged[name].lesser_symptoms

    def unconfirmed(name):
        return () if judged[name].lesser_symptoms else _rules(flagged[name]) & {*_SYMPTOM_RULES}

    broken = [name for name, judgement in judged.items() if judgement.broken]
    sound = [name for name in judged if judged[name].judged and name not in broken]
    lesser = [name for name in sound if judged[name].lesser_symptoms]
    yield _successes("Broken, and flagged on the right loader", broken, missed)
    yield _successes("Sound, but chats, pairs or padding differ: flagged", lesser, missed_lesser)
    yield _failures(
        "Sound, with a loader's symptom that the judge does not see", sound, unconfirmed
    )
    warned = [name for name in sound if flagged[name]]
    yield Figure("Sound, with an error or a warning", len(warned), len(sound), {})


def label_figures(judged, flagged, labels):
    """`labels` holds each folder's row of a label file. A finding is a folder and a rule."""

    def labelled(kind):
        rows = ((name, labels.get(name, {})) for name in judged)
        return [f"{name} {rule}" for name, row in rows for rule in row.get(kind, "").split()]

    reported = {f"{name} {rule}" for name in judged for rule in _rules(flagged[name])}

    def remains(finding):
        return ["an error or a warning"] if finding in reported else ()

    def is_lost(finding):
        return () if finding in reported else ["a note, or nothing"]

    def unflagged(name):
        return () if flagged[name] else [labels[name]["real loaders show"]]

    shown = {name: labels.get(name, {}).get("real loaders show", "sound") for name in judged}
    broken = [name for name in judged if not shown[name].startswith(("sound", "remote", "needs"))]
    yield _successes("Labelled broken, and flagged", broken, unflagged)
    harmless, false = labelled("harmless findings"), labelled("false findings")
    yield _failures("Findings labelled harmless that are errors or warnings", harmless, remains)
    yield _failures("Findings labelled false that are errors or warnings", false, remains)
    yield _successes("Findings labelled true that stay so", labelled("true findings"), is_lost)


def cause_figures(judged, verdicts):
    """`verdicts` holds, for each broken folder, the verdict on each rule that claims a symptom."""

    def unconfirmed(name):
        if Verdict.CONFIRMED in verdicts[name].values():
            return ()
        return [f"{rule} is {found.value}" for rule, found in verdicts[name].items()] or [
            "no cause"
        ]

    def refuted(name):
        return [rule for rule, verdict in verdicts[name].items() if verdict is Verdict.REFUTED]

    broken = [name for name, judgement in judged.items() if judgement.broken]
    yield _successes("Broken, with a cause that the judge confirms", broken, unconfirmed)
    yield _failures("Broken, with a cause that the judge refutes", broken, refuted)


def fix_figures(judged, changes, flagged, outcomes):
    """`changes` holds the judgements before and after, for each folder that `fix` changed."""

    def symptoms_left(name):
        return changes[name][1].symptoms if name in changes else judged[name].symptoms

    def unimproved(name):
        left = serious(outcomes[name]["remaining"]) if name in outcomes else flagged[name]
        return _rules(left) if len(left) >= len(flagged[name]) else ()

    broken = [name for name, judgement in judged.items() if judgement.broken]
    yield _successes("Broken, and mended", broken, symptoms_left)
    yield _successes(
        "Flagged, and improved", [name for name in judged if flagged[name]], unimproved
    )
    harms = (
        ("Fixed, and a candidate's ids changed", harm.harmed_candidates),
        ("Fixed, and another consumer moved away from the candidates", harm.misled_consumers),
        ("Fixed, and a consumer broke or lost something", harm.broken_consumers),
        ("Fixed, and at odds with itself", harm.self_contradictions),
    )
    for measure, fault in harms:
        yield _failures(measure, changes, lambda name, fault=fault: fault(*changes[name]))

    def harms_beyond_slow_classes(name):
        sides = harm.without_slow_classes(*changes[name])
        return [found for _, fault in harms for found in fault(*sides)]

    yield _failures(
        "Fixed, and any of these, but for a slow class beside tokenizer.json",
        changes,
        harms_beyond_slow_classes,
    )

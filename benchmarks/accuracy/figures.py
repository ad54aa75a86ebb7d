"""Score tokmend's findings and fixes against the judge. docs/accuracy.md defines each figure."""

from dataclasses import dataclass

from benchmarks.accuracy.judge import RAW

# These say what a loader did. They name a cause only where they have a JSON path or a fix.
_SYMPTOM_RULES = ("runtime-load-failure", "runtime-disagreement")


@dataclass(frozen=True)
class Figure:
    measure: str
    count: int
    of: int
    # The folders that count against tokmend, each with what is wrong.
    faults: dict[str, str]


def _successes(measure, names, fault):
    faults = {name: text for name in names if (text := fault(name))}
    return Figure(measure, len(names) - len(faults), len(names), faults)


def _failures(measure, names, fault):
    faults = _successes(measure, names, fault).faults
    return Figure(measure, len(faults), len(names), faults)


def _rules(findings):
    return {each["rule"] for each in findings}


def finding_figures(judged, flagged, labels):
    """`flagged` holds each folder's errors and warnings, and `labels` its row of labels.tsv."""

    def labelled(name, *kinds):
        return {
            r for kind in kinds for r in labels.get(name, {}).get(f"{kind} findings", "").split()
        }

    def naming(name):
        """tokmend's own tokenizers stands in for `raw`, and is named in no finding."""
        loaders = {loader for shown in judged[name].symptoms.values() for loader in shown}
        return [f for f in flagged[name] if loaders == {RAW} or loaders & set(f["runtimes"])]

    def missed(name):
        return "" if naming(name) else " ".join(judged[name].symptoms)

    def unplaced(name):
        causes = (f for f in naming(name) if f["rule"] not in labelled(name, "false"))
        placed = any(f["rule"] not in _SYMPTOM_RULES or f["pointer"] or f["fix"] for f in causes)
        return "" if placed else " ".join(judged[name].symptoms)

    def about_chat(name):
        return [each for each in flagged[name] if each["runtimes"] and judged[name].chat_differs]

    def alarms(name):
        doubted = _rules(flagged[name]) & {*labelled(name, "false"), *_SYMPTOM_RULES}
        return " ".join(sorted(doubted - _rules(about_chat(name)) - labelled(name, "true")))

    def unlabelled(name):
        known = labelled(name, "true", "harmless", "false") | _rules(about_chat(name))
        return " ".join(sorted(_rules(flagged[name]) - known))

    broken = [name for name, each in judged.items() if each.broken]
    sound = [name for name, each in judged.items() if each.judged and not each.symptoms]
    yield _successes("Broken, and flagged on the right loader", broken, missed)
    yield _successes("Broken, with its cause and place", broken, unplaced)
    yield _successes(
        "Sound, but a chat gets other ids, flagged",
        [name for name in sound if judged[name].chat_differs],
        lambda name: "" if about_chat(name) else "no finding names a loader",
    )
    yield _failures("Sound, with a false alarm", sound, alarms)
    if labels:
        yield _failures("Sound, with a finding that has no label", sound, unlabelled)
        yield _failures(
            "A finding that is labelled false remains",
            [name for name in judged if labelled(name, "false")],
            lambda name: " ".join(sorted(labelled(name, "false") & _rules(flagged[name]))),
        )
        yield _successes(
            "Every finding that is labelled true stays",
            [name for name in judged if labelled(name, "true")],
            lambda name: " ".join(sorted(labelled(name, "true") - _rules(flagged[name]))),
        )


def fix_figures(before, after, flagged, left):
    """`before` and `after` are judgements; `flagged` and `left` are errors and warnings."""

    def unimproved(name):
        return " ".join(sorted(_rules(left[name]))) if len(left[name]) >= len(flagged[name]) else ""

    def stopped(name):
        return " ".join(sorted(before[name].working.keys() - after[name].working.keys()))

    def new_ids(name):
        known = list(before[name].working.values())
        return " ".join(loader for loader, ids in after[name].working.items() if ids not in known)

    broken = [name for name, each in before.items() if each.broken]
    worked = [name for name, each in before.items() if each.working]
    agreed = [name for name in worked if len(set(map(str, before[name].working.values()))) == 1]
    yield _successes("Broken, and mended", broken, lambda name: " ".join(after[name].symptoms))
    yield _successes("Flagged, and improved", [n for n in before if flagged[n]], unimproved)
    yield _failures("A loader that worked now fails", worked, stopped)
    yield _failures("Ids on which the loaders agreed have changed", agreed, new_ids)
    yield _failures("Ids that no loader gave before", worked, new_ids)

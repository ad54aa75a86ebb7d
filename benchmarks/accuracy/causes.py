"""Test the causes that tokmend names: take one away on a copy, and see if the symptom goes."""

import json
import shutil
from collections import defaultdict
from enum import Enum

from benchmarks.accuracy.judge import RAW, judge


class Verdict(Enum):
    CONFIRMED = "confirmed"
    # Its own cure was applied, and every symptom that it claims is as it was.
    REFUTED = "refuted"
    # It has no cure, and deleting the value that it points at shows nothing.
    UNTESTED = "untested"


def claimed_symptoms(judgement, finding):
    """Return the symptoms on the loaders that a finding names.

    tokmend's own tokenizers library stands in for `raw`, and is named in no finding.
    """
    return {
        name: symptom
        for name, symptom in judgement.symptoms.items()
        if symptom.consumers == (RAW,)
        or any(
            consumer.release and consumer.release in runtime
            for consumer in symptom.consumers
            for runtime in finding["runtimes"]
        )
    }


def try_causes(releases, tokmend, judged, flagged, scratch):
    """Return, for each broken folder, a verdict on each rule that claims one of its symptoms."""
    claims = defaultdict(dict)
    for name, judgement in judged.items():
        for finding in flagged[name] if judgement.broken else ():
            is_claim = finding["runtimes"] or not _shown_by_transformers(judgement)
            if is_claim and claimed_symptoms(judgement, finding):
                claims[finding["rule"]].setdefault(name, finding)
    verdicts = defaultdict(dict)
    for rule, findings in claims.items():
        curable = [judged[name].files.root for name, found in findings.items() if found["fix"]]
        outcomes = tokmend.fix(curable, scratch / rule, "--select", rule, "--unsafe")
        for name, finding in findings.items():
            before, copy = judged[name], scratch / rule / name
            is_cured = bool(name in outcomes and outcomes[name]["applied"])
            if not is_cured and not _delete_place(before.files.root, copy, finding):
                verdicts[name][rule] = Verdict.UNTESTED
                continue
            after = judge(releases, copy, like=before, every_consumer=False)
            # One of many bad merges, once deleted, lets the loader reach the next.
            is_partial = is_cured or finding["pointer"].rpartition("/")[2].isdigit()
            if _relieves(claimed_symptoms(before, finding), after, is_partial):
                verdicts[name][rule] = Verdict.CONFIRMED
            else:
                verdicts[name][rule] = Verdict.REFUTED if is_cured else Verdict.UNTESTED
    return verdicts


def _shown_by_transformers(judgement):
    return any(symptom.consumers != (RAW,) for symptom in judgement.symptoms.values())


def _relieves(symptoms, after, is_partial):
    """Tell whether a symptom is gone, touches fewer texts, or has given way to a later failure."""
    left = after.symptoms
    for name, symptom in symptoms.items():
        if name not in left:
            if all(consumer in after.working for consumer in symptom.consumers) or is_partial:
                return True
        elif isinstance(symptom.extent, int):
            if left[name].extent < symptom.extent:
                return True
        elif is_partial and left[name].extent != symptom.extent:
            return True
    return False


def _delete_place(root, copy, finding):
    """Copy a folder without the value at a finding's JSON pointer. False if there is none."""
    shutil.copytree(root, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
    path = copy / finding["file"]
    keys = [key.replace("~1", "/").replace("~0", "~") for key in finding["pointer"].split("/")[1:]]
    try:
        parent = document = json.loads(path.read_bytes())
        for key in keys[:-1]:
            parent = parent[int(key) if isinstance(parent, list) else key]
        del parent[int(keys[-1]) if isinstance(parent, list) else keys[-1]]
    except (OSError, ValueError, LookupError, TypeError):
        return False
    path.write_text(json.dumps(document))
    return True

"""Every hand edit that stops a default loader is found, nearly always in the edited file."""

from random import Random

import pytest

from tests.lint.hand_edits import edit_at_random, sound_folders, stopped_by
from tests.loaders.fixtures import V4, V5, bundle_of, findings_in
from tokmend.analysis.diagnose import diagnose


@pytest.mark.parametrize(
    "count",
    [pytest.param(70, marks=pytest.mark.slow), pytest.param(700, marks=pytest.mark.exhaustive)],
)
def test_an_edit_that_stops_a_loader_is_found_in_its_file(tmp_path, real_runtimes, count):
    random, sound = Random(count), list(sound_folders().values())
    edited = {
        directory: edit_at_random(random, sound[number % len(sound)], directory)
        for number in range(count)
        if (directory := tmp_path / str(number))
    }
    runtimes = real_runtimes[V4], real_runtimes[V5]
    stopped = {each.spec: stopped_by(each.python, list(edited)) for each in runtimes}
    broken = sorted(set().union(*stopped.values()))
    assert len(broken) > count / 5
    missed, misplaced = [], []
    for directory in broken:
        found = findings_in(diagnose(bundle_of(directory, *runtimes)))
        flagged = [each for each in found if each.severity != "note"]
        hurt = {spec for spec in stopped if directory in stopped[spec]}
        if hurt - {spec for each in flagged for spec in each.runtimes}:
            missed.append(directory.name)
        if not any(e.file == edited[directory] and hurt & set(e.runtimes) for e in flagged):
            misplaced.append(directory.name)
    print(f"{len(broken)} edits stop a loader; missed: {missed}; misplaced: {misplaced}")
    assert not missed
    assert len(misplaced) <= len(broken) / 10

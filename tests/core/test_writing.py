from pathlib import Path

import pytest

from tests.support import read_tree, write_tree
from tokmend.core.errors import TokmendError
from tokmend.core.paths import write_files


@pytest.mark.parametrize("failing", range(3))
def test_all_files_change_or_none(tmp_path, monkeypatch, failing):
    write_tree(tmp_path, {"a": "old a", "c": "old c"})
    real, calls = Path.replace, iter(range(100))

    def replace(source, target):
        if next(calls) == failing:
            raise OSError(28, "No space left on device")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(TokmendError, match="No space left"):
        write_files({tmp_path / name: b"new" for name in "abc"})
    assert read_tree(tmp_path) == {"a": b"old a", "c": b"old c"}


def test_a_folder_in_the_way_is_a_clear_error(tmp_path):
    (tmp_path / "report").mkdir()
    with pytest.raises(TokmendError, match="Is a directory"):
        write_files({tmp_path / "report": b"new"})
    assert read_tree(tmp_path) == {}

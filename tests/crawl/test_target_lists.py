import random

import pytest

from tokmend.core.errors import TokmendError
from tokmend.core.target_lists import read_hub_targets, read_targets
from tokmend.settings.scan import parse_size

TARGETS = ["acme", "acme/bert@v1", "https://huggingface.co/lab/t5#files", "my runs/step 5"]


def test_any_way_of_saving_a_list_gives_the_same_targets(tmp_path):
    chance, path = random.Random(0), tmp_path / "repos.txt"
    forms = [
        "{}",
        "  {}\t",
        "{}  # why",
        '"{}",',
        "{};;",
        "\ufeff{}\u00a0",
        "\n# note\n{}",
        ",\n{}",
    ]
    for _ in range(100):
        text = "\n".join(chance.choice(forms).format(target) for target in TARGETS)
        encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16"])
        path.write_text(text, encoding, newline=chance.choice(["\n", "\r\n", "\r"]))
        assert read_targets(path) == TARGETS


@pytest.mark.parametrize(
    ("text", "message"),
    [("acme\n\nnot a repo\n", "line 3: 'not a repo' is not"), ("# empty\n", "names no targets")],
)
def test_a_bad_list_names_its_fault(tmp_path, text, message):
    (tmp_path / "repos.txt").write_text(text)
    with pytest.raises(TokmendError, match=message):
        read_hub_targets(tmp_path / "repos.txt")


def test_sizes():
    assert [*map(parse_size, ("0", "10 B", "2k", " 1.5 GiB"))] == [0, 10, 2048, 3 << 29]
    for text in ("10", "-1 GB", "1,5 GB", "big"):
        with pytest.raises(ValueError, match="not a size"):
            parse_size(text)

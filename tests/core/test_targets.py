from functools import partial
from pathlib import Path

import pytest

from tokmend.core.errors import TokmendError
from tokmend.core.targets import HubTarget, parse_target
from tokmend.hub.reader import covers
from tokmend.tokenizer.layout import plan_folders


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (" acme/Bert-2.5/ ", HubTarget("acme/Bert-2.5")),
        ("gpt2", HubTarget("gpt2")),
        ("acme/bert@refs/pr/3", HubTarget("acme/bert", "refs/pr/3")),
        ("https://huggingface.co/acme/bert?library=x#top", HubTarget("acme/bert")),
        ("HTTPS://HF.CO/acme/bert.git", HubTarget("acme/bert")),
        ("huggingface.co/acme", HubTarget("acme")),
        ("https://huggingface.co/acme/bert/tree/v1/sub", HubTarget("acme/bert", "v1", "sub")),
        (
            "https://huggingface.co/acme/bert/tree/refs%2Fpr%2F3",
            HubTarget("acme/bert", "refs/pr/3"),
        ),
        ("https://huggingface.co/acme/bert/discussions/3", HubTarget("acme/bert", "refs/pr/3")),
        ("hf://models/acme/bert/sub", HubTarget("acme/bert", None, "sub")),
        ("hf://acme/bert@refs/pr/3/vocab.txt", HubTarget("acme/bert", "refs/pr/3", "vocab.txt")),
        ("./acme/bert", Path("acme/bert")),
        ("out/tokenizer.json", Path("out/tokenizer.json")),
        ("a/b/c", Path("a/b/c")),
    ],
)
def test_targets_as_people_type_them(typed, expected):
    assert parse_target(typed) == expected


def test_a_folder_wins_over_a_repo_of_the_same_name():
    Path("acme/bert").mkdir(parents=True)
    assert parse_target("acme/bert") == Path("acme/bert")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "empty"),
        ("https://example.org/acme/bert", "not the Hub"),
        ("https://huggingface.co/datasets/acme/texts", "not a model repo"),
        ("https://huggingface.co/acme/..", "not an owner or a repo"),
    ],
)
def test_wrong_targets_name_their_cause(typed, cause):
    with pytest.raises(TokmendError, match=cause):
        parse_target(typed)


def test_a_path_within_a_repo_narrows_its_tokenizers():
    prefixes = ["", "sub", "sub/deep", "subway"]
    assert list(filter(partial(covers, HubTarget("a/b", path="sub")), prefixes)) == [
        "sub",
        "sub/deep",
    ]
    assert list(filter(partial(covers, HubTarget("a/b", path="tokenizer.json")), prefixes)) == [""]


def test_folders_are_planned_without_weights_or_paths_that_escape():
    plans = plan_folders(
        [
            *("config.json", "spiece.model", "word2vec.model", "additional_chat_templates/t.jinja"),
            *("1_Pooling/config.json", "tok/vocab.txt", "../vocab.txt", "/etc/vocab.txt"),
        ]
    )
    assert [(plan.prefix, plan.wanted) for plan in plans] == [
        ("", ("additional_chat_templates/t.jinja", "config.json", "spiece.model")),
        ("tok", ("vocab.txt",)),
    ]

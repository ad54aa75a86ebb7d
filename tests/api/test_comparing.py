import json

import pytest
from tokenizers import Tokenizer
from typer.testing import CliRunner

import tokmend
from tests.loaders.fixtures import OLD, corpus_of, part, repo
from tests.rules.cases import BASES, folder_of
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.cli.app import app
from tokmend.compare.differences import DiffRequest, TokenChange, compare
from tokmend.core.options import LintOptions


def compared(before, after, **options):
    old, new = folder_of(before), folder_of(after)
    request = DiffRequest(
        before=old, after=new, targets=("a", "b"), options=LintOptions(**options), quote_corpus=True
    )
    return compare(new, request)


def places(diff):
    return [change.file + change.pointer for change in diff.changes]


def run(*arguments):
    return CliRunner().invoke(app, ["diff", *map(str, arguments)])


@pytest.mark.parametrize("base", ["bert", "chat", "llama", "unigram"])
def test_saving_again_is_no_difference(tmp_path, base):
    noise = {"name_or_path": "acme/base", "extra_special_tokens": {}, "padding_side": "right"}
    repo(tmp_path, base, tokenizer_config=noise, config={"id2label": {"0": "no"}})
    path = str(tmp_path / "tokenizer.json")
    Tokenizer.from_file(path).save(path)
    assert compared(BASES / base, tmp_path).same


def test_other_spellings_are_no_difference(tmp_path):
    model = part("chat", "model")
    model["merges"] = [" ".join(merge) for merge in model["merges"]]
    template = json.loads((BASES / "chat/tokenizer_config.json").read_bytes())["chat_template"]
    repo(tmp_path, "chat", tokenizer={"model": model}, tokenizer_config={"chat_template": None})
    (tmp_path / "chat_template.jinja").write_text(template)
    assert compared(BASES / "chat", tmp_path).same


def test_tokens_added_removed_and_renumbered(tmp_path):
    model = part("bert", "model")
    vocabulary, was = model["vocab"], part("bert", "model", "vocab")
    vocabulary["a"], vocabulary["b"] = was["b"], was["a"]
    vocabulary["zebra"] = vocabulary.pop("z")
    diff = compared(BASES / "bert", repo(tmp_path, "bert", tokenizer={"model": model}))
    assert diff.added == (TokenChange("zebra", None, was["z"]),)
    assert diff.removed == (TokenChange("z", was["z"], None),)
    swapped = {TokenChange("a", was["a"], was["b"]), TokenChange("b", was["b"], was["a"])}
    assert set(diff.renumbered) == swapped
    changed = {each.text: each for each in diff.loaders[0].texts}
    assert changed["zebra"].after[1:-1] == (was["z"],)


def merges_swapped():
    model = part("chat", "model")
    model["merges"][:2] = model["merges"][1::-1]
    return {"model": model}


def flag_changed():
    first, *others = part("chat", "added_tokens")
    return {"added_tokens": [first | {"rstrip": True}, *others]}


@pytest.mark.parametrize(
    ("edits", "place"),
    [
        ({"tokenizer": {"normalizer": {"type": "NFC"}}}, "tokenizer.json/normalizer"),
        ({"tokenizer": merges_swapped()}, "tokenizer.json/model/merges"),
        ({"tokenizer": flag_changed()}, "tokenizer.json/added_tokens"),
        ({"tokenizer_config": {"eos_token": "<|endoftext|>"}}, "tokenizer_config.json/eos_token"),
        ({"tokenizer_config": {"padding_side": "left"}}, "tokenizer_config.json/padding_side"),
        (
            {"tokenizer_config": {"chat_template": "x"}},
            "tokenizer_config.json/chat_template/default",
        ),
        ({"generation_config": {"eos_token_id": [0, 2]}}, "generation_config.json/eos_token_id"),
    ],
)
def test_a_change_is_reported_once_at_its_place(tmp_path, edits, place):
    diff = compared(BASES / "chat", repo(tmp_path, "chat", **edits))
    assert places(diff) == [place] and not diff.same


def test_unigram_scores_and_slow_files_count(tmp_path):
    model = part("unigram", "model")
    model["vocab"][-1][1] -= 0.5
    scored = repo(tmp_path / "scored", "unigram", tokenizer={"model": model})
    assert places(compared(BASES / "unigram", scored)) == ["tokenizer.json/model/vocab"]
    path = repo(tmp_path / "slow", "bert") / "vocab.txt"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert compared(BASES / "bert", path.parent).same
    path.write_bytes(path.read_bytes() + b"more\r\n")
    assert places(compared(BASES / "bert", path.parent)) == ["vocab.txt"]


def test_a_setting_is_compared_by_its_value_whatever_the_class(tmp_path):
    def named(name, **settings):
        config = {"tokenizer_class": name, **settings}
        return repo(tmp_path / f"{name}{settings}", "byte-bpe", tokenizer_config=config)

    generic = named("PreTrainedTokenizerFast", add_prefix_space=False)
    for before in (named("GPT2Tokenizer", add_prefix_space=False), named("GPT2Tokenizer")):
        assert "tokenizer_config.json/add_prefix_space" not in places(compared(before, generic))
    (change,) = compared(
        named("GPT2Tokenizer"), named("GPT2Tokenizer", add_prefix_space=True)
    ).changes
    assert (change.before, change.after) == ("false", "true")


def test_decoding_and_the_corpus_are_compared(tmp_path):
    repo(tmp_path, "byte-bpe", tokenizer={"decoder": None})
    texts = (
        compared(BASES / "byte-bpe", tmp_path, corpus=corpus_of(tmp_path, "my own"))
        .loaders[0]
        .texts
    )
    assert {each.kind for each in texts} == {"decoded"}
    assert [each.before for each in texts if each.text == "my own"] == ["my own"]


@pytest.mark.parametrize("case", ["merges-with-spaces", "added-not-in-vocab"])
def test_a_fix_shows_as_a_difference(tmp_path, case):
    tokmend.fix(FOUNDING / case, unsafe=True, output=tmp_path / "fixed")
    diff = compared(FOUNDING / case, tmp_path / "fixed")
    assert any(place.startswith("tokenizer.json/model/") for place in places(diff))
    assert not (diff.added or diff.removed or diff.renumbered or diff.same)


def test_two_revisions_on_the_hub(hub, tmp_path):
    first = hub.add_repo("acme/chat", BASES / "chat").sha
    hub.push(
        "acme/chat",
        read_tree(repo(tmp_path, "chat", tokenizer={"normalizer": {"type": "Lowercase"}})),
    )
    result = run(f"acme/chat@{first}", "acme/chat")
    assert result.exit_code == 1
    assert '+ {"type": "Lowercase"}' in result.stdout and '= text "The quick' in result.stdout
    same = run("acme/chat", tmp_path, "--format", "json")
    assert (same.exit_code, json.loads(same.stdout)["same"]) == (0, True)


def test_tokenizers_are_matched_by_folder(tmp_path):
    for name in ("a/one", "a/two", "b/one", "b/three"):
        repo(tmp_path / name, "bert")
    result = tokmend.diff(tmp_path / "a", tmp_path / "b")
    found = [(each.folder, each.same, each.sizes[0] is None) for each in result.tokenizers]
    assert found == [("one", True, False), ("three", False, True), ("two", False, False)]


def test_a_file_is_compared_without_its_neighbours(tmp_path):
    write_tree(tmp_path, {"old.json": (BASES / "chat/tokenizer.json").read_bytes()})
    assert tokmend.diff(tmp_path / "old.json", BASES / "chat").same


@pytest.mark.parametrize("files", [{"README.md": ""}, {"tokenizer.json": "{"}])
def test_what_cannot_be_read_is_never_the_same(tmp_path, files):
    result = run(write_tree(tmp_path, files), tmp_path)
    assert result.exit_code == 3 and f"{tmp_path}: " in result.stdout


@pytest.mark.slow
def test_a_runtime_can_tell_spellings_apart(tmp_path, real_runtimes):
    model = part("chat", "model")
    model["merges"] = [" ".join(merge) for merge in model["merges"]]
    repo(tmp_path, "chat", tokenizer={"model": model})
    diff = compared(tmp_path, BASES / "chat", runtimes=(real_runtimes[OLD],))
    before, after = diff.loaders[1].problems
    assert before is None and after.startswith("fails") and not diff.same

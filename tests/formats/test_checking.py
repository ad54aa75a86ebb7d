"""Commands on folders that hold tekken.json, tokenizer.model.v3 or a tiktoken table."""

import json

import pytest
from msgspec.structs import replace

import tokmend
from tests.formats.tables import BYTES, random_tokens, table_of, tekken_of
from tests.loaders.fixtures import V5, bundle_of
from tests.rules.cases import BASES
from tests.support import DATA, read_tree, write_tree
from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.core.loaders import Runtime
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders.on_demand import options_for, provided
from tokmend.tokenizer.formats.ranks import MAX_TOKEN_BYTES, MAX_TOKENS

TOKENS = random_tokens(0)
TABLE, TEKKEN = table_of(TOKENS), tekken_of(TOKENS)
MODEL = (BASES / "llama" / "tokenizer.model").read_bytes()
SOUND = {"tiktoken.model": TABLE, "tekken.json": TEKKEN, "tokenizer.model.v3": MODEL}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
RANKS = "damaged-ranks"
DAMAGED = {
    "cut table": ("a.tiktoken", TABLE[:-5], RANKS, "is not a token in base64"),
    "empty table": ("tiktoken.model", b"", RANKS, "it is empty"),
    "rank twice": ("tokenizer.model", TABLE + b"eHl6 7\n", RANKS, "repeats the rank 7"),
    "token twice": ("a.tiktoken", TABLE + b"AA== 900\n", RANKS, "repeats the token"),
    "UTF-16 table": ("a.tiktoken", TABLE.decode().encode("utf-16"), RANKS, "UTF-16"),
    "too many lines": ("a.tiktoken", b"AA== 0\n" * (MAX_TOKENS + 1), RANKS, "limit of 2,000,000"),
    "huge rank": ("a.tiktoken", TABLE + b"eHl6 4000000000\n", RANKS, "the limit is"),
    "huge token": ("a.tiktoken", table_of([b"a" * (MAX_TOKEN_BYTES + 1)]), RANKS, "the limit is"),
    "table behind LFS": ("tiktoken.model", POINTER, "lfs-pointer", "LFS"),
    "cut tekken": ("tekken.json", TEKKEN[:-50], "invalid-json", ""),
    "huge tekken": ("tekken.json", tekken_of(BYTES, 10**10), RANKS, "2000000"),
    "short tekken": ("tekken.json", tekken_of(BYTES, default_vocab_size=999), RANKS, "lists 256"),
    "tekken's bytes": ("tekken.json", tekken_of(BYTES[::-1]), RANKS, "is not the byte 0"),
    "cut model": ("tokenizer.model.v3", MODEL[:900], "load-failure", ""),
}


def serious(target):
    result = tokmend.check(target)
    assert result.status == "checked"
    return [found for found in result.findings if found.severity != "note"]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_file_is_clean(name, tmp_path):
    assert serious(write_tree(tmp_path, {name: SOUND[name]})) == []


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_or_oversized_file_gets_one_error(damage, tmp_path):
    name, content, rule, words = DAMAGED[damage]
    (found,) = serious(write_tree(tmp_path, {name: content}))
    assert (found.rule, found.file, found.severity) == (rule, name, "error")
    assert words in found.message


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND)
def test_the_vocabulary_is_held_against_the_model(name, tmp_path):
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 100}
    write_tree(tmp_path, {name: SOUND[name], "config.json": json.dumps(config)})
    assert [found.severity for found in serious(tmp_path) if "100" in found.message] == ["error"]


@pytest.mark.slow
def test_the_layout_of_mistrals_own_repos_is_clean(tmp_path, default_runtimes):
    files = read_tree(DATA / "reports" / "template-differs-from-mistral-common" / "good")
    kept = ("tekken.json", "config.json", "generation_config.json")
    write_tree(tmp_path, {name: files[name] for name in kept})
    assert serious(tmp_path) == []
    ids = {row.loader: row.ids for row in tokmend.encode(tmp_path, "b").encodings}
    assert ids["mistral-common"] == ids[V5] == (1, 118)


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND)
def test_no_token_is_added_where_the_library_would_never_read_it(name, tmp_path):
    with pytest.raises(tokmend.RefusedError, match="tokmend convert"):
        tokmend.edit(write_tree(tmp_path, {name: SOUND[name]}), add_tokens="<a>")
    assert list(read_tree(tmp_path)) == [name]


def test_a_folder_does_not_pass_without_the_only_library_that_reads_it(tmp_path):
    bundle = bundle_of(write_tree(tmp_path, {"tekken.json": TEKKEN}))
    options = LintOptions(runtimes=(Runtime(spec=V5, library="transformers", version=(5,)),))
    with provided({"mistral-common": "no index"}), pytest.raises(NotCheckedError, match="no index"):
        options_for(bundle, options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tekken.json", "tokenizer.model.v3"])
def test_diff_compares_texts_with_a_tokenizer_json(name, tmp_path):
    source = write_tree(tmp_path / "source", {name: SOUND[name]})
    tokmend.convert(source, tmp_path / "out")
    ((compared,),) = (found.loaders for found in tokmend.diff(source, tmp_path / "out").tokenizers)
    assert compared.probed > 0 == compared.changed


def test_nor_does_one_whose_tekken_json_could_not_be_held_against_its_tokenizer_json(tmp_path):
    files = read_tree(DATA / "reports" / "template-differs-from-mistral-common" / "bad")
    bundle = bundle_of(write_tree(tmp_path, files))
    options = LintOptions(runtimes=(Runtime(spec=V5, library="transformers", version=(5,)),))
    with provided({"mistral-common": "no index"}):
        options = replace(options_for(bundle, options), runtimes=())
    assert "no index" in analyse(bundle.folder, AnalysisRequest(options=options)).failure


def test_a_turn_end_beside_a_table_must_be_a_stop_token(tmp_path):
    files = read_tree(DATA / "reports" / "tiktoken-id-gaps" / "good")
    write_tree(tmp_path, files | {"generation_config.json": '{"eos_token_id": 340}'})
    assert "turn-end-not-stop-token" in {found.rule for found in serious(tmp_path)}


def test_a_table_on_the_hub_is_fetched_with_the_code_that_holds_its_pattern(hub, tmp_path):
    hub.add_repo(
        "acme/kimi", {"tiktoken.model": TABLE, "tokenization_k.py": r'pat_str = r"\S+|\s+"'}
    )
    assert tokmend.convert("acme/kimi", tmp_path).source == "tiktoken.model"
    assert r"\\S+|\\s+" in (tmp_path / "tokenizer.json").read_text()

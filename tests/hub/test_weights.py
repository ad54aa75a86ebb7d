"""Reading embedding tables, from disk and from the Hub."""

import json
import os
import random

import pytest

from tests.rules.cases import BASES
from tests.rules.weights import HEAD, TABLE, random_rows, safetensors, with_embeddings, with_header
from tests.support import read_tree, write_tree
from tokmend.api.checking import check
from tokmend.core.findings import Status
from tokmend.core.limits import MB
from tokmend.core.snapshots import NotCheckedError

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
RULES = ["token-beyond-embeddings", "untrained-special-token", "vocab-size-mismatch"]
CHAT = read_tree(BASES / "chat")
ROWS = random_rows(20)
SOUND = safetensors({"model.norm": [[1.0]], TABLE: ROWS})


def read(directory, files, wanted=(3, 4, 9)):
    return with_embeddings(write_tree(directory, CHAT | files), lambda *_: wanted).embeddings


def index(shards):
    return json.dumps({"metadata": {"total_size": 1}, "weight_map": shards}, indent=2)


def entry(**changes):
    return {TABLE: {"dtype": "F16", "shape": [20, 8], "data_offsets": [0, 320], **changes}}


def experts(count):
    return {f"model.layers.0.experts.{n}.weight": "absent.safetensors" for n in range(count)}


@pytest.mark.parametrize("dtype", ["F64", "F32", "F16", "BF16"])
def test_reads_the_rows_asked_for_and_the_last(tmp_path, dtype):
    content = safetensors({HEAD: random_rows(18), TABLE: ROWS}, dtype)
    table = read(tmp_path, {WEIGHTS: content}, wanted=(3, 4, 9, -1, 20)).table
    assert (table.tensor, table.rows, table.width, table.head_rows) == (TABLE, 20, 8, 18)
    assert sorted(table.sampled) == [3, 4, 9, 19]
    for row in table.sampled:
        assert table.row(row) == pytest.approx(ROWS[row], rel=0.01)


@pytest.mark.parametrize(
    "name",
    [
        "wte.weight",
        "shared.weight",
        "gpt_neox.embed_in.weight",
        "bert.embeddings.word_embeddings.weight",
        "model.embeddings.tok_embeddings.weight",
        "backbone.embeddings.weight",
        "text_model.embeddings.token_embedding.weight",
    ],
)
def test_tells_the_token_table_from_other_embeddings(tmp_path, name):
    decoys = [
        "embeddings.position_embeddings.weight",
        "audio_tower.embed_tokens.weight",
        "model.layers.61.embed_tokens.weight",
        "speaker.embedding.weight",
    ]
    content = safetensors({**dict.fromkeys(decoys, random_rows(30)), name: ROWS})
    table = read(tmp_path, {WEIGHTS: content}).table
    assert (table.tensor, table.other_rows) == (name, ())


def test_shards(tmp_path):
    files = {
        INDEX: index({HEAD: "b.safetensors", TABLE: "a.safetensors", **experts(3)}),
        "a.safetensors": SOUND,
        "b.safetensors": safetensors({HEAD: random_rows(21)}),
    }
    table = read(tmp_path, files).table
    assert (table.file, table.rows, table.head_rows) == ("a.safetensors", 20, 21)


@pytest.mark.parametrize("table_first", [True, False])
def test_a_long_index_is_read_only_as_far_as_needed(tmp_path, table_first):
    parts = [{TABLE: "a.safetensors"}, experts(6000)]
    shards = parts[0] | parts[1] if table_first else parts[1] | parts[0]
    table = read(tmp_path, {INDEX: index(shards), "a.safetensors": SOUND}).table
    assert (table.rows, table.heads_known) == (20, not table_first)


def test_wide_rows_stay_within_the_budget(tmp_path):
    size = 64 * 1024
    header = entry(shape=[20, size // 2], data_offsets=[0, 20 * size])
    table = read(tmp_path, {WEIGHTS: with_header(header, bytes(20 * size))}, range(20)).table
    assert sorted(table.sampled) == [*range(7), 19]


UNUSABLE = {
    "absent": ({}, "no safetensors"),
    "empty": ({WEIGHTS: b""}, "cut short"),
    "pointer": ({WEIGHTS: "version https://git-lfs.github.com/spec/v1\n"}, "LFS pointer"),
    "huge header": ({WEIGHTS: b"\xff" * 64}, "the limit is 25 MB"),
    "cut header": ({WEIGHTS: SOUND[:40]}, "cut short"),
    "cut data": ({WEIGHTS: SOUND[:-1]}, "cut short"),
    "no object": ({WEIGHTS: with_header([])}, "malformed"),
    "deep": ({WEIGHTS: with_header(b'{"a":' + b"[" * 100_000)}, "malformed"),
    "not UTF-8": ({WEIGHTS: with_header(b'{"\xff": 1}')}, "malformed"),
    "negative": ({WEIGHTS: with_header(entry(data_offsets=[-320, 0]))}, "malformed"),
    "vast": ({WEIGHTS: with_header(entry(shape=[10**30, 8]))}, "malformed"),
    "wrong span": ({WEIGHTS: with_header(entry(data_offsets=[320, 0]))}, "do not fit"),
    "far": ({WEIGHTS: with_header(entry(data_offsets=[2**47, 2**47 + 320]))}, "cut short"),
    "no table": ({WEIGHTS: safetensors({HEAD: ROWS})}, "no token embedding"),
    "packed": ({WEIGHTS: safetensors({TABLE: ROWS}, "U8")}, "quantised"),
    "bad index": ({INDEX: '{"weight_map": []}'}, "malformed"),
    "lost shard": ({INDEX: index({TABLE: "a.safetensors"})}, "is missing"),
    "parent": ({INDEX: index({TABLE: "../a.safetensors"})}, "no shard in its folder"),
    "absolute": ({INDEX: index({TABLE: "/a.safetensors"})}, "no shard in its folder"),
    "other file": ({INDEX: index({TABLE: "config.json"})}, "no shard in its folder"),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_unusable_weights_give_a_reason(tmp_path, name):
    files, reason = UNUSABLE[name]
    (tmp_path / "a.safetensors").write_bytes(SOUND)
    embeddings = read(tmp_path / "repo", files)
    assert embeddings.table is None
    assert reason in embeddings.reason


def test_damaged_headers_never_crash(tmp_path):
    generator = random.Random(1)
    for _ in range(100):
        content = bytearray(SOUND)
        content[generator.randrange(200)] = generator.choice(b'019-"[]{},\xff\0')
        embeddings = read(tmp_path, {WEIGHTS: bytes(content)})
        assert embeddings.reason or len(embeddings.table.row(3)) == embeddings.table.width


def test_a_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / WEIGHTS)
    with pytest.raises(NotCheckedError, match="no regular file"):
        read(tmp_path, {})


@pytest.fixture
def large_repo(hub):
    """Sharded weights of over 2 MB, with four rows too many and a zero row for a marker."""
    rows = random_rows(4, width=2048)
    table = safetensors(
        {TABLE: [rows[0], [0.0] * 2048, rows[1], *[rows[2], rows[3]] * 150, rows[2]]}, "F32"
    )
    files = {INDEX: index({TABLE: "a.safetensors"}), "a.safetensors": table}
    hub.add_repo("acme/chat", {f"text/{name}": each for name, each in (CHAT | files).items()})
    return "acme/chat"


def test_the_hub_is_asked_for_ranges_only(hub, large_repo):
    result = check(large_repo, select=RULES, weights=True)
    assert (result.status, result.skipped) == (Status.CHECKED, ())
    assert sorted((each.rule, each.file) for each in result.findings) == [
        ("untrained-special-token", "text/tokenizer.json"),
        ("vocab-size-mismatch", "text/config.json"),
    ]
    assert 0 < sum(request.sent for request in hub.requests("cdn")) < MB // 8


@pytest.mark.parametrize("options", [{}, {"weights": True, "select": ["invalid-json"]}])
def test_weights_that_no_rule_needs_are_not_read(hub, large_repo, options):
    assert check(large_repo, **options).status is Status.CHECKED
    assert not [request for request in hub.log if "safetensors" in request.path]


def test_a_failed_read_is_not_checked(hub, large_repo):
    hub.switches.ignore_range = True
    result = check(large_repo, select=RULES, weights=True)
    assert result.status is Status.ERROR
    assert "text/a.safetensors" in result.reason
    assert sorted(each.rule for each in result.skipped) == RULES


def test_a_repo_without_weights_skips_the_rules(hub):
    hub.add_repo("acme/chat", CHAT | {INDEX: index({TABLE: "a.safetensors"})})
    result = check("acme/chat", select=RULES, weights=True)
    assert result.status is Status.CHECKED
    assert [each.reason for each in result.skipped] == ['the shard "a.safetensors" is missing'] * 3

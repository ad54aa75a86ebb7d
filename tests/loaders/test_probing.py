"""The probe, on the loaders that tokmend itself has installed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from tests.loaders.fixtures import bundle_of, part, repo
from tests.rules.cases import BASES
from tests.support import BAD_FILES
from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders.backends import all_backends
from tokmend.loaders.environments import built_in
from tokmend.loaders.observing import observe
from tokmend.loaders.tolerances import without_rare

RAW, PIECES = built_in("tokenizers"), built_in("sentencepiece")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def probes_of(pid):
    """The children of this process's fork servers."""
    servers = psutil.Process(pid).children()
    return {Path("/proc", str(child.pid)) for server in servers for child in server.children()}


def test_ids_text_and_sizes():
    seen = observe(bundle_of(BASES / "bert"), RAW, ["A b"])
    vocabulary = part("bert", "model", "vocab")
    encoded = seen.encoded["A b"]
    assert encoded.ids == tuple(vocabulary[token] for token in ("[CLS]", "a", "b", "[SEP]"))
    assert encoded.bare == encoded.ids[1:-1]
    assert encoded.decoded == ("[CLS] a b [SEP]", "a b")
    assert seen.traits["len(tokenizer)"] == str(len(vocabulary))


def test_edits_in_memory_are_what_the_loader_sees():
    edited = bundle_of(BASES / "bert").with_files({"tokenizer.json": b"{}"})
    assert "Model missing" in observe(edited, RAW, ["a"]).failure


def test_saved_truncation_and_dropout_are_switched_off(tmp_path):
    truncation = {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    model = part("byte-bpe", "model") | {"dropout": 1.0}
    repo(tmp_path, "byte-bpe", tokenizer={"truncation": truncation, "model": model})
    texts = ["the quick brown fox"]
    sound = observe(bundle_of(BASES / "byte-bpe"), RAW, texts)
    assert observe(bundle_of(tmp_path), RAW, texts).encoded == sound.encoded


@pytest.mark.parametrize(
    ("runtime", "changes", "reason"),
    [
        (PIECES, {}, "there is no sentencepiece model"),
        (RAW, {"tokenizer": None}, "there is no tokenizer.json"),
        (
            replace(RAW, library="transformers"),
            {"tokenizer_config": {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}},
            "it needs the repo's own code, which tokmend never runs",
        ),
    ],
)
def test_a_loader_that_does_not_apply_has_not_failed(tmp_path, runtime, changes, reason):
    seen = observe(bundle_of(repo(tmp_path, "bert", **changes)), runtime, ["a"])
    assert (seen.skipped, seen.failure) == (reason, None)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("pad_4e9.json", None),
        ("charsmap_null.json", "PanicException"),
        ("charsmap_huge_header.json", ""),
    ],
)
def test_a_bad_file_costs_at_most_one_probe(name, said):
    seen = observe(bundle_of(BAD_FILES / name), RAW, ["a"])
    assert seen.works if said is None else said in seen.failure
    assert observe(bundle_of(BASES / "bert"), RAW, ["a"]).works


def test_a_runtime_that_does_not_start_is_no_verdict(tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho 'library not found' >&2\nexit 1\n")
    python.chmod(0o755)
    with pytest.raises(NotCheckedError, match=r"does not run.*library not found") as raised:
        observe(bundle_of(BASES / "bert"), replace(RAW, python=str(python)), ["a"])
    assert raised.value.status is Status.ERROR


def test_a_config_cannot_point_a_loader_at_a_file_of_this_machine(tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("not for loaders")
    paths = {"vocab_file": str(private), "merges_file": "../private.txt", "sep_token": "/"}
    bundle = bundle_of(repo(tmp_path / "repo", "bert", tokenizer_config=paths))
    backend = all_backends()["transformers"]
    written = json.loads(backend.content(bundle, "tokenizer_config.json", tmp_path / "out"))
    assert "private" not in written["vocab_file"] + written["merges_file"]
    assert written["sep_token"] == "/"


@on_linux
def test_a_probe_stays_warm():
    observe(bundle_of(BASES / "bert"), RAW, ["not yet asked"])
    first = probes_of(os.getpid())
    observe(bundle_of(BASES / "llama"), RAW, ["not yet asked"])
    assert first and probes_of(os.getpid()) == first


@on_linux
def test_a_probe_is_limited_has_no_token_and_ends_with_its_worker():
    script = (
        "import sys; from pathlib import Path; from tokmend.tokenizer.bundle import Bundle\n"
        "from tokmend.targets.local import local_snapshot\n"
        "from tokmend.loaders import environments, observing\n"
        "bundle = Bundle(local_snapshot(Path(sys.argv[1])).folders[0])\n"
        "observing.observe(bundle, environments.built_in('tokenizers'), ['a'])\n"
        "print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, BASES / "bert"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"HF_TOKEN": "hf_secret"}, **pipes) as worker:
        worker.stdout.readline()
        (probe,) = probes_of(worker.pid)
        environment, limits = (probe / "environ").read_bytes(), (probe / "limits").read_text()
        worker.kill()
    assert b"hf_secret" not in environment and b"HF_HUB_OFFLINE=1" in environment
    for line in limits.splitlines():
        if line.startswith(("Max cpu time", "Max address space")):
            assert line.split()[3].isdecimal()
    deadline = time.monotonic() + 30
    while is_running(probe):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process):
    try:
        return bool((process / "cmdline").read_bytes())
    except OSError:
        return False


def test_rare_means_controls_and_code_points_that_unicode_added_or_changed():
    assert without_rare("a\u061d\u166d\u2e43\x00\u200bb") == "ab"
    assert without_rare("é\u4000😀\t\r\n") == "é\u4000😀\t\r\n"


def test_ports_are_excused_more_than_tokenizers_is():
    text = " Cafe\u0301<s>  x "
    raw, slow, pieces = map(
        all_backends().get, ("tokenizers", "transformers-slow", "sentencepiece")
    )
    assert raw.matching.simplifier(["<s>"])(text) == text
    assert slow.matching.simplifier(["<s>", "  "])(text) == "Café  x"
    assert pieces.matching.simplifier(["<s>"])(text) == "cafe  x"
    assert slow.matching.simplifier(["<s>"])("<s>") == "<s>"

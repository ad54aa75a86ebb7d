"""`fix` on files on disk."""

import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

import tokmend
from tests.gguf.defects import DEFECTS
from tests.gguf.files import converted, gguf_folder, read_back, write_gguf
from tests.support import read_tree
from tokmend.loaders.backends.llama_cpp import STOP_TOKENS
from tokmend.loaders.observing import observe
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.probes import STANDARD_TEXTS

EOS = "tokenizer.ggml.eos_token_id"


def broken(path, **options):
    return write_gguf(path, converted("chat") | {"eos_token_id": None}, **options)


def test_each_quant_gets_the_key_and_keeps_all_else(tmp_path):
    paths = [
        broken(tmp_path / "q4.gguf"),
        broken(tmp_path / "q8" / "a.gguf", quant=7, alignment=64),
    ]
    sound = write_gguf(tmp_path / "sound.gguf", converted("chat"))
    before, stamp = list(map(read_back, paths)), sound.stat().st_mtime_ns
    result = tokmend.fix(tmp_path, unsafe=True)
    assert [each.finding.rule for each in result.applied] == ["gguf-role-id"]
    assert sorted(result.written) == sorted(map(str, paths))
    for path, (keys, tensors) in zip(paths, before, strict=True):
        assert read_back(path) == (keys | {EOS: read_back(sound)[0][EOS]}, tensors)
    assert sound.stat().st_mtime_ns == stamp
    assert tokmend.check(tmp_path).findings == ()


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out", "out/mended.gguf"])
def test_output_leaves_the_original(output, tmp_path):
    path = broken(tmp_path / "in" / "q4.gguf")
    content = path.read_bytes()
    (written,) = tokmend.fix(path, unsafe=True, output=tmp_path / output).written
    assert path.read_bytes() == content
    assert read_back(written)[0][EOS][1] == 2
    assert read_back(written)[1] == read_back(path)[1]


def test_a_full_disk_is_noticed_before_anything_is_written(tmp_path, monkeypatch):
    size = broken(tmp_path / "q4.gguf").stat().st_size
    before = read_tree(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=size - 1))
    with pytest.raises(tokmend.RefusedError, match="MB free"):
        tokmend.fix(tmp_path, unsafe=True)
    assert read_tree(tmp_path) == before


def test_a_file_that_is_named_by_its_hash_is_not_changed_in_place(tmp_path):
    path = broken(tmp_path / f"sha256-{'0' * 64}")
    with pytest.raises(tokmend.RefusedError, match="named by its hash"):
        tokmend.fix(path, unsafe=True)
    assert tokmend.fix(path, unsafe=True, output=tmp_path / "copy.gguf").written


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_the_original_whole(ending, tmp_path):
    path = broken(tmp_path / "q4.gguf")
    head = path.read_bytes()
    os.truncate(path, 5 * 2**30)
    before = path.stat()
    command = [sys.executable, "-m", "tokmend", "fix", "--unsafe", path]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not list(tmp_path.glob(".tokmend-*.new*")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        process.send_signal(ending)
    with path.open("rb") as stream:
        assert stream.read(len(head)) == head
    assert (path.stat().st_ino, path.stat().st_size) == (before.st_ino, before.st_size)
    assert [each.rule for each in tokmend.check(path).findings] == ["gguf-role-id"]
    assert list(tmp_path.iterdir()) == [path]


def seen_by(runtime, path):
    bundle = Bundle(gguf_folder(path))
    seen = observe(bundle, runtime, [*STANDARD_TEXTS, "<|im_start|>user\nHi"])
    return seen.failure, [each.ids for each in seen.encoded.values()], seen.traits.get(STOP_TOKENS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["pre-wrong", "marker-normal", "turn-end", "bos-not-added", "spare-rows", "template-syntax"],
)
def test_llama_cpp_gives_a_mended_file_the_ids_and_stops_of_the_sound_one(
    name, llama_cpp, tmp_path
):
    path = DEFECTS[name].write(tmp_path / "bad", source=True)
    sound = seen_by(llama_cpp, write_gguf(tmp_path / "a.gguf", converted(DEFECTS[name].base)))
    assert seen_by(llama_cpp, path) != sound
    result = tokmend.fix(path, unsafe=True, runtimes=["llama.cpp"])
    assert [row.loader for row in result.applied[0].loaders] == ["llama.cpp"]
    assert seen_by(llama_cpp, path) == sound


@pytest.mark.slow
@pytest.mark.parametrize(("source", "level"), [(True, "recommended"), (False, "unsafe")])
def test_a_fix_is_recommended_when_llama_cpp_then_agrees_with_the_source(
    source, level, llama_cpp, tmp_path
):
    path = DEFECTS["marker-normal"].write(tmp_path, source=source)
    (applied,) = tokmend.fix(path, unsafe=True, runtimes=["llama.cpp"], dry_run=True).applied
    assert applied.level == level

"""`check`, `encode` and `diff` on GGUF files, sound and not."""

import struct

import pytest

import tokmend
from tests import support
from tests.gguf.defects import DEFECTS
from tests.gguf.files import converted, write_gguf
from tests.rules.cases import BASES

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def test_damaged_files_are_findings_and_hide_nothing(tmp_path):
    sound = write_gguf(tmp_path / "sound.GGUF", converted("chat")).read_bytes()
    counted = sound[:16] + struct.pack("<Q", 2**60) + sound[24:]
    files = {"cut.gguf": sound[:900], "count.gguf": counted, "empty.gguf": b"", "lfs.gguf": POINTER}
    support.write_tree(tmp_path, files)
    write_gguf(tmp_path / "adapter.gguf", {})
    result = tokmend.check(tmp_path)
    assert result.status == "checked"
    assert {each.file: each.rule for each in result.findings} == {
        **dict.fromkeys(files, "invalid-gguf"),
        "lfs.gguf": "lfs-pointer",
    }
    assert "adapter.gguf" in {each.folder for each in result.skipped}


def test_a_header_past_a_limit_is_not_checked(tmp_path):
    path = tmp_path / "a.gguf"
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 20_000) + bytes(300_000))
    result = tokmend.check(path)
    assert (result.status, "the limit is 16,384" in result.reason) == ("too-large", True)


def test_encode_gives_the_ids_of_the_source(tmp_path):
    text = "<|im_start|>user\nHello, world"
    (own,) = tokmend.encode(write_gguf(tmp_path / "a.gguf", converted("chat")), text).encodings
    (source,) = tokmend.encode(BASES / "chat", text).encodings
    assert (own.loader, own.ids, own.decoded) == ("a.gguf", source.ids, text)


@pytest.mark.parametrize("base", ["chat", "bert"])
def test_a_sound_file_has_the_tokens_and_settings_of_its_source(base, tmp_path):
    (found,) = tokmend.diff(
        BASES / base, write_gguf(tmp_path / "a.gguf", converted(base))
    ).tokenizers
    assert (found.added, found.removed, found.renumbered, found.changes) == ((), (), (), ())
    assert found.loaders[0].probed > 30


def test_diff_names_the_key_and_shows_texts(tmp_path):
    sound = write_gguf(tmp_path / "a.gguf", converted("chat"))
    assert tokmend.diff(sound, write_gguf(tmp_path / "b.gguf", converted("chat"), quant=3)).same
    path = DEFECTS["marker-normal"].write(tmp_path / "bad", source=False)
    (found,) = tokmend.diff(sound, path).tokenizers
    assert [(c.pointer, c.count) for c in found.changes] == [("/tokenizer.ggml.token_type/1", 2)]
    assert found.loaders[0].changed
    assert not tokmend.diff(BASES / "chat", path).same


def test_a_missing_program_is_named_with_a_way_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tokmend.TokmendError, match=r"needs llama-server.*conda install"):
        tokmend.check(write_gguf(tmp_path / "a.gguf", converted("chat")), runtimes=["llama.cpp"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pre-wrong", "pre-unknown", "duplicate", "spare-rows"])
def test_what_llama_cpp_shows_goes_to_the_finding_that_explains_it(name, llama_cpp, tmp_path):
    path = DEFECTS[name].write(tmp_path, source=name == "pre-wrong")
    findings = tokmend.check(path, runtimes=["llama.cpp"]).findings
    (found,) = (each for each in findings if each.severity != "note")
    assert (found.rule, found.severity) == (DEFECTS[name].rule, "error")
    assert found.runtimes == ("llama.cpp",)
    assert any(each.observed for each in found.evidence)


@pytest.mark.slow
def test_a_template_that_only_llama_cpp_fails_on_is_shown_with_its_tag(llama_cpp, tmp_path):
    keys = converted("chat")
    keys["chat_template"] += "{% set least = [1, 2] | min %}"
    findings = tokmend.check(write_gguf(tmp_path / "a.gguf", keys), runtimes=["llama.cpp"]).findings
    (found,) = (each for each in findings if each.severity != "note")
    assert (found.rule, found.runtimes) == ("template-engine-mismatch", ("llama.cpp",))
    assert "| min" in found.message

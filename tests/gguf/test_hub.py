"""GGUF files on the loopback Hub."""

import gguf
import numpy as np
import pytest

import tokmend
from tests.gguf.files import converted, write_gguf
from tests.rules.cases import BASES
from tokmend.tokenizer.formats.gguf.header import parse_header

GB = 2**30


def whole(tmp_path, quant=0, **keys):
    return write_gguf(tmp_path / "m.gguf", converted("chat") | keys, quant=quant).read_bytes()


def stored(db):
    with tokmend.Database(db) as database:
        return database.sql("select rule, file, message from current_findings order by rule")


@pytest.mark.slow
def test_twenty_large_quants_are_one_finding_from_their_headers_alone(hub, tmp_path):
    keys = {"eos_token_id": None, "general.description": "x" * 1_000_000}
    heads = {f"m-q{n:02}.gguf": whole(tmp_path, n, **keys) for n in range(19)}
    heads["f16/m-00001-of-00002.gguf"] = whole(tmp_path, 19, **keys)
    never = {"f16/m-00002-of-00002.gguf": b"GGUF", "mmproj-f16.gguf": b"GGUF"}
    files = {path: hub.large_file(content, 5 * GB) for path, content in (heads | never).items()}
    hub.add_repo("acme/m-GGUF", files)

    def read_of(path):
        return sum(r.sent for r in hub.requests("cdn") if r.file == files[path].sha256)

    tokmend.scan(["acme"], db=tmp_path / "db")
    (row,) = stored(tmp_path / "db")
    assert (row["rule"], row["file"]) == ("gguf-role-id", "f16/m-00001-of-00002.gguf")
    assert "also in m-q00.gguf, m-q01.gguf, m-q02.gguf and 16 more" in row["message"]
    assert all(0 < read_of(path) <= 2 * len(heads[path]) + 1_000_000 for path in heads)
    assert not any(map(read_of, never))

    hub.log.clear()
    files["new.gguf"] = hub.large_file(whole(tmp_path), 5 * GB)
    hub.push("acme/m-GGUF", {"new.gguf": files["new.gguf"]})
    tokmend.scan(["acme"], db=tmp_path / "db")
    assert {request.file for request in hub.requests("cdn")} == {files["new.gguf"].sha256}
    assert {each.folder for each in tokmend.check("acme/m-GGUF").skipped} == never.keys()


@pytest.mark.parametrize("mirror", [False, True])
def test_a_url_names_one_quant(hub, mirror, tmp_path):
    hub.switches.mirror = mirror
    hub.add_repo(
        "acme/m", {"a.gguf": whole(tmp_path, pre=None), "b.gguf": whole(tmp_path, pre=None)}
    )
    (finding,) = tokmend.check(f"{hub.endpoint}/acme/m/blob/main/b.gguf").findings
    assert (finding.file, "also in" in finding.message) == ("b.gguf", False)


def test_a_repo_may_be_named_like_a_file(hub, tmp_path):
    hub.add_repo("acme/m.gguf", {"a.gguf": whole(tmp_path)})
    assert tokmend.check("acme/m.gguf").status == "checked"


def test_a_file_that_cannot_be_read_is_never_clean(hub, tmp_path):
    hub.add_repo(
        "acme/m", {"a.gguf": whole(tmp_path), "b.gguf": whole(tmp_path, eos_token_id=None)}
    )
    hub.fail("resolve", file="a.gguf", status=404, times=None)
    result = tokmend.check("acme/m")
    assert (result.status, [each.file for each in result.findings]) == ("error", ["b.gguf"])
    assert "cannot read a.gguf" in result.reason


def test_a_cached_header_is_no_leave_to_read_a_gated_repo(hub, tmp_path):
    hub.add_repo("acme/open", {"a.gguf": whole(tmp_path)})
    hub.add_repo("acme/gated", {"a.gguf": whole(tmp_path)}, gated="manual")
    assert [tokmend.check(f"acme/{n}").status for n in ("open", "gated")] == ["checked", "denied"]


def test_a_quant_goes_stale_when_its_source_is_mended(hub, tmp_path):
    hub.add_repo("lab/m", BASES / "chat")
    hub.add_repo(
        "acme/q", {"a.gguf": whole(tmp_path)}, base_model="lab/m", base_relation="quantized"
    )
    tokmend.scan(["acme"], db=tmp_path / "db")
    assert stored(tmp_path / "db") == []
    hub.push("lab/m", {"chat_template.jinja": "Be brief.\n" + converted("chat")["chat_template"]})
    tokmend.scan(["acme"], db=tmp_path / "db")
    (row,) = stored(tmp_path / "db")
    assert row["rule"] == "gguf-template-differs"
    assert '"lab/m"' in row["message"] and "stale" in row["message"]


def test_the_bot_never_uploads_a_gguf(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    hub.add_repo("acme/m", {"a.gguf": whole(tmp_path, eos_token_id=np.int32(2))})
    tokmend.scan(["acme"], db=tmp_path / "db")
    tokmend.open_pull_requests(db=tmp_path / "db", allow=["acme"], submit=True)
    assert not hub.writes
    (finding,) = tokmend.check("acme/m").findings
    assert finding.fix == "safe"
    assert "`tokmend fix a.gguf`" in finding.help
    assert "--override-kv tokenizer.ggml.eos_token_id=int:2" in finding.help


@pytest.mark.slow
@pytest.mark.parametrize("mirror", [False, True])
def test_a_quant_that_is_cut_off_after_its_header_is_an_error(hub, mirror, tmp_path):
    hub.switches.mirror = mirror
    sound = whole(tmp_path)
    files = {"a.gguf": sound, "b.gguf": sound[:-1]}
    files["c.gguf"] = sound[: parse_header(sound).data_offset]
    hub.add_repo("acme/m", files)
    (tmp_path / "copy").mkdir()
    for name, content in files.items():
        (tmp_path / "copy" / name).write_bytes(content)
    for target in ("acme/m", tmp_path / "copy"):
        (finding,) = tokmend.check(target).findings
        assert (finding.rule, finding.severity, finding.file) == ("invalid-gguf", "error", "b.gguf")
        assert f"cut off before the {len(sound):,} bytes" in finding.message
        assert "also in c.gguf" in finding.message


def test_a_quant_that_is_cut_off_is_not_fixed(tmp_path):
    cut = whole(tmp_path, eos_token_id=None)[:-100]
    (tmp_path / "m.gguf").write_bytes(cut)
    assert not tokmend.fix(tmp_path / "m.gguf", fixes="unsafe").files
    assert (tmp_path / "m.gguf").read_bytes() == cut


@pytest.mark.parametrize("kind", [k for k in gguf.GGMLQuantizationType if k.name != "Q8_1"])
def test_the_needed_length_is_that_of_the_gguf_package(kind, tmp_path):
    per_block, block_size = gguf.GGML_QUANT_SIZES[kind]
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_tensor("t", np.zeros((32, 512 // per_block * block_size), "u1"), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    content = (tmp_path / "m.gguf").read_bytes()
    assert parse_header(content).file_size == len(content)

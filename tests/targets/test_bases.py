"""An organisation of derived repos, on the loopback Hub."""

import hashlib
import json

import pytest
from msgspec.structs import replace

import tokmend
from tests.crawl.support import (  # noqa: F401
    module_workers,
    quick_retries,
    shared_workers,
)
from tests.rules.cases import BASES, folder_of
from tests.rules.weights import safetensors
from tests.support import read_tree, write_tree
from tokmend.analysis.jobs import RepairRequest, repair
from tokmend.core.findings import FixLevel
from tokmend.core.folders import Base
from tokmend.core.options import LintOptions

CHAT, GPT2, LLAVA, BERT = (read_tree(BASES / n) for n in ("chat", "byte-bpe", "llava", "bert"))
SPLIT_AT_E = {"type": "Split", "pattern": {"String": "e"}, "behavior": "Isolated", "invert": False}


def edited(files, name, **changes):
    return files | {name: json.dumps(json.loads(files.get(name, "{}")) | changes, indent=2)}


def with_step(files, step=SPLIT_AT_E):
    steps = [step, json.loads(files["tokenizer.json"])["pre_tokenizer"]]
    return edited(
        files, "tokenizer.json", pre_tokenizer={"type": "Sequence", "pretokenizers": steps}
    )


def with_token(files, text="<|tool|>"):
    listed = json.loads(files["tokenizer.json"])["added_tokens"]
    return edited(
        files, "tokenizer.json", added_tokens=[*listed, listed[0] | {"id": 300, "content": text}]
    )


def resized(files):
    return edited(with_token(files), "config.json", vocab_size=301)


def tokenizer_of(files):
    return {name: content for name, content in files.items() if name.startswith(("tok", "vocab"))}


def adapter(files, base="acme/base", **settings):
    return edited(
        tokenizer_of(files), "adapter_config.json", base_model_name_or_path=base, **settings
    )


def within(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def pipeline(second):
    """Two tokenizers, of which only the second fits in the second encoder."""
    index = {f"text_encoder{n}": ["transformers", "CLIPTextModel"] for n in ("", "_2")}
    clip = {"model_type": "clip_text_model", "max_position_embeddings": 77, "pad_token_id": 1}
    first = edited(tokenizer_of(GPT2), "tokenizer_config.json", model_max_length=77, pad_token="!")
    return {
        "model_index.json": json.dumps(index),
        "text_encoder/config.json": json.dumps(clip | {"vocab_size": 300}),
        "text_encoder_2/config.json": json.dumps(
            clip | {"vocab_size": 300, "max_position_embeddings": 64}
        ),
        **within("tokenizer", first),
        **within("tokenizer_2", edited(first, "tokenizer_config.json", model_max_length=second)),
    }


def scan():
    return tokmend.scan("acme", db="tokmend.db", workers=1)


def found():
    query = "SELECT repo, rule, file FROM current_findings WHERE severity <> 'note'"
    with tokmend.Database("tokmend.db") as database:
        return sorted(tuple(row.values()) for row in database.sql(query))


def serious(result):
    return [each.rule for each in result.findings if each.severity > "note"]


def skipped(result):
    return {each.rule: each.reason for each in result.skipped if "base" in each.reason}


def test_an_organisation_gives_each_defect_once(hub):
    base = with_step(CHAT)
    plain = edited(
        edited(base, "generation_config.json", eos_token_id=0), "config.json", eos_token_id=0
    )
    plain = edited(plain, "tokenizer_config.json", chat_template=None, eos_token="<|endoftext|>")
    table = {"base_model.model.model.embed_tokens.weight": [[1.0, 2.0]] * 301}
    lora = {"adapter_model.safetensors": safetensors({"q_proj.lora_A.weight": [[1.0, 2.0]]})}
    unlimited = edited(tokenizer_of(BERT), "tokenizer_config.json", model_max_length=None)
    repos = {
        "base": base,
        "plain": plain,
        "bert": BERT,
        "lora": adapter(base) | lora,
        "lora-beyond": adapter(with_token(base)) | lora,
        "lora-declares": adapter(with_token(base), modules_to_save=["embed_tokens", "lm_head"]),
        "lora-saves": adapter(with_token(base)) | {"adapter_model.safetensors": safetensors(table)},
        "lora-chats": adapter(base, "acme/plain"),
        "lora-ends": adapter(
            edited(plain, "tokenizer_config.json", eos_token="<|im_end|>"), "acme/plain"
        ),
        "lora-long": adapter(unlimited, "acme/bert"),
        "vlm": LLAVA,
        "vlm-stale": edited(LLAVA, "config.json", image_token_index=300),
        "diffusion": pipeline(64),
        "diffusion-long": pipeline(77),
        "exported": BERT | within("onnx", tokenizer_of(BERT)),
        "exported-stale": base | within("onnx", tokenizer_of(CHAT)),
        "modules": {"modules.json": "[]", "config.json": BERT["config.json"]}
        | within("0_Transformer", unlimited),
        "exported-long": BERT | within("onnx", unlimited),
    }
    for name, files in repos.items():
        hub.add_repo(f"acme/{name}", files)
    hub.add_repo("acme/tuned", resized(base), base_model="acme/base")
    hub.add_repo("acme/retrained", BERT, base_model="acme/base")
    hub.add_repo("acme/merged", CHAT, base_model="acme/base", base_relation="merge")
    hub.add_repo("acme/resaved", resized(CHAT), base_model="acme/base")
    assert scan().covered
    assert found() == [
        ("acme/diffusion-long", "max-length-wrong", "tokenizer_2/tokenizer_config.json"),
        ("acme/exported-long", "max-length-wrong", "onnx/tokenizer_config.json"),
        ("acme/exported-stale", "differs-from-base", "onnx/tokenizer.json"),
        ("acme/lora-beyond", "token-beyond-embeddings", "tokenizer.json"),
        ("acme/lora-chats", "turn-end-not-stop-token", "tokenizer_config.json"),
        ("acme/lora-ends", "config-token-id-mismatch", "tokenizer_config.json"),
        ("acme/lora-long", "max-length-wrong", "tokenizer_config.json"),
        ("acme/modules", "max-length-wrong", "0_Transformer/tokenizer_config.json"),
        ("acme/resaved", "differs-from-base", "tokenizer.json"),
        ("acme/vlm-stale", "media-token-id-mismatch", "config.json"),
    ]
    weights = {r.repo for r in hub.log if (r.file or "").endswith(".safetensors")}
    assert weights == {"acme/lora-beyond", "acme/lora-saves"}


def test_a_base_is_read_once_and_its_repair_reaches_its_descendants(hub):
    hub.add_repo("lab/Base", CHAT)
    for n in range(6):
        hub.add_repo(f"acme/tuned-{n}", resized(CHAT), base_model="lab/Base")
    scan()
    # A mirror knows a repo by its own spelling alone.
    of_base = [(r.kind, r.file) for r in hub.log if "lab/Base" in r.path]
    assert 0 < len(of_base) == len(set(of_base)) and found() == []
    assert not [r for r in hub.log if "lab/base" in r.path]
    hub.log.clear()
    assert scan().unchanged == 6 and [r.kind for r in hub.log] == ["list", "info"]

    hub.push("lab/base", with_step(CHAT))
    assert scan().new == 6
    result = tokmend.fix("acme/tuned-0", select="differs-from-base", unsafe=True, dry_run=True)
    assert [each.level for each in result.applied] == ["unsafe"]
    mended = json.loads(result.files["tokenizer.json"][1])
    assert mended == json.loads(with_step(with_token(CHAT))["tokenizer.json"])


def test_a_base_in_the_listing_costs_a_rescan_nothing(hub):
    hub.add_repo("acme/base", CHAT)
    hub.add_repo("acme/tuned", CHAT, base_model="acme/base")
    scan()
    hub.log.clear()
    assert scan().unchanged == 2 and [r.kind for r in hub.log] == ["list"]


def test_a_base_that_fails_is_a_skip_and_is_tried_again(hub):
    hub.add_repo("lab/base", with_step(CHAT))
    hub.add_repo("acme/lora", adapter(CHAT, "lab/base"))
    hub.fail("info", repo="lab/base", status=500, times=None)
    assert {"differs-from-base", "token-beyond-embeddings"} <= {
        *skipped(tokmend.check("acme/lora"))
    }
    assert scan().covered and found() == []
    hub.faults.clear()
    assert scan().new == 1


@pytest.mark.parametrize(
    "secret",
    [{"private": True}, pytest.param({"gated": True, "granted": {"bot"}}, marks=pytest.mark.slow)],
    ids=str,
)
def test_nothing_of_a_private_base_reaches_a_public_repo(hub, monkeypatch, secret):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    hub.add_repo("acme/base", with_step(CHAT), **secret)
    hub.add_repo("acme/public", CHAT, base_model="acme/base")
    hub.add_repo("acme/private", CHAT, base_model="acme/base", private=True)
    scan()
    assert [repo for repo, *_ in found()] == ["acme/private", "acme/public"]
    tokmend.open_pull_requests(
        db="tokmend.db", allow="acme", unsafe_rules="differs-from-base", submit=True
    )
    assert (len(hub.prs("acme/private")), len(hub.prs("acme/public"))) == (1, 0)
    assert not tokmend.fix("acme/public", unsafe=True, dry_run=True).files


@pytest.mark.parametrize("secret", [{}, {"private": True}, {"gated": "manual"}])
def test_a_local_fix_draws_only_on_a_base_known_to_be_public(hub, tmp_path, monkeypatch, secret):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    hub.add_repo("acme/base", with_step(CHAT), **secret)
    clone = write_tree(tmp_path / "clone", CHAT | {"README.md": "---\nbase_model: acme/base\n---"})
    assert serious(tokmend.check(clone)) == ["differs-from-base"]
    fixed = tokmend.fix(clone, unsafe=True, dry_run=True)
    assert bool(fixed.files) == (not secret)
    assert ("differs-from-base" in [finding.rule for finding in fixed.remaining]) == bool(secret)
    cache = tmp_path / "hub" / "models--acme--base"
    write_tree(cache, within("snapshots/abc", with_step(CHAT)) | {"refs/main": "abc"})
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache.parent))
    assert not tokmend.fix(clone, unsafe=True, dry_run=True).files


def test_no_token_is_added_blindly_to_an_adapter_of_a_private_base(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    hub.add_repo("acme/base", CHAT, private=True)
    lora = write_tree(tmp_path, adapter(CHAT))
    with pytest.raises(tokmend.RefusedError, match="may have no embedding row for id 300"):
        tokmend.edit(lora, add_tokens="<new>")
    assert tokmend.edit(lora, add_tokens="<new>", will_resize=True).targets[0].resize_code


def test_a_local_folder_finds_its_base_on_disk_on_the_hub_or_in_the_cache(
    hub, tmp_path, monkeypatch
):
    hub.add_repo("lab/base", with_step(CHAT))
    cache = tmp_path / "hub" / "models--lab--base"
    write_tree(cache, within("snapshots/abc", with_step(CHAT)) | {"refs/main": "abc"})
    write_tree(tmp_path / "base", with_step(CHAT))
    card = "\ufeff---\r\nbase_model:\r\n- lab/base\r\n---\r\n# Tuned"
    tuned = write_tree(tmp_path / "tuned", CHAT | {"README.md": card})
    assert serious(tokmend.check(tuned)) == ["differs-from-base"]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in skipped(tokmend.check(tuned))["differs-from-base"]
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache.parent))
    assert serious(tokmend.check(tuned)) == ["differs-from-base"]
    lora = write_tree(tmp_path / "lora", adapter(with_token(with_step(CHAT)), "./base"))
    assert serious(tokmend.check(lora)) == ["token-beyond-embeddings"]


def test_a_local_check_asks_an_unreachable_hub_only_once(hub, tmp_path):
    hub.fail(status=503, times=None)
    for n in range(3):
        write_tree(tmp_path / f"lora-{n}", adapter(CHAT, f"lab/base-{n}"))
    result = tokmend.check(tmp_path)
    assert result.status == "checked" and len(hub.log) == 1
    assert "HTTP 503" in skipped(result)["token-beyond-embeddings"]


def test_a_pipeline_is_mended_in_place_also_from_within(tmp_path):
    files = edited(
        pipeline(77), "text_encoder/config.json", model_type="t5", architectures=["T5EncoderModel"]
    )
    root = write_tree(tmp_path / "repo", files)
    asked = {"unsafe": True, "ignore": "added-token-only-in-config"}
    copy = tokmend.fix(root / "tokenizer_2", output=tmp_path / "out" / "copy", **asked)
    assert [each.finding.rule for each in copy.applied] == ["max-length-wrong"]
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["copy"]
    changed = tokmend.fix(root, **asked).files
    assert sorted(changed) == ["text_encoder/config.json", "tokenizer_2/tokenizer_config.json"]


def test_weights_are_those_of_the_encoder_or_the_base(hub):
    rows = {"model.safetensors": safetensors({"wte.weight": [[1.0, 2.0]] * 299})}
    hub.add_repo("acme/base", CHAT | rows)
    hub.add_repo("acme/lora", adapter(CHAT))
    hub.add_repo("acme/diffusion", pipeline(64) | within("text_encoder_2", rows))
    for name, source in (("lora", "the base's model"), ("diffusion", "text_encoder_2/model")):
        result = tokmend.check(f"acme/{name}", weights=True, select="token-beyond-embeddings")
        (finding,) = result.findings
        assert f"{source}.safetensors has 299 rows" in finding.message


def pointer_to(content):
    digest = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"


TEMPLATE = json.loads(CHAT["tokenizer_config.json"])["chat_template"]
FIRST_ONLY = TEMPLATE.replace("in messages", "in messages[:1]")
HOPELESS = {
    "absent": ({"tokenizer.json": None}, True),
    "pointer": ({"tokenizer.json": pointer_to(CHAT["tokenizer.json"])}, True),
    "cut short": ({"tokenizer.json": CHAT["tokenizer.json"][:-200]}, True),
    "template": (edited(CHAT, "tokenizer_config.json", chat_template=FIRST_ONLY), True),
    "another size": (edited(CHAT, "config.json", vocab_size=900) | {"tokenizer.json": None}, False),
    "own prompt": (edited(CHAT, "tokenizer_config.json", chat_template=f"Hi{FIRST_ONLY}"), False),
}


@pytest.mark.parametrize("case", HOPELESS)
def test_the_base_mends_what_the_own_files_cannot(tmp_path, case):
    damage, is_mended = HOPELESS[case]
    files = {name: content for name, content in (CHAT | damage).items() if content}
    alone = folder_of(write_tree(tmp_path, files))
    base = Base(name="lab/base", relation="finetune", folder=folder_of(BASES / "chat"))
    request = RepairRequest(options=LintOptions(), fixes=FixLevel.UNSAFE)
    for without in (None, replace(base, confidential=True)):
        assert not repair(replace(alone, base=without), request).files
    patch = repair(replace(alone, base=base), request)
    assert is_mended == (not any(each.severity > "note" for each in patch.remaining))
    assert all(json.loads(new) == json.loads(CHAT[name]) for name, new in patch.files.items())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dialect", "level"), [({"backend": "tokenizers"}, "recommended"), ({}, "unsafe")]
)
def test_the_bases_repair_is_recommended_if_the_reference_agrees(
    tmp_path, default_runtimes, dialect, level
):
    """Version 5 builds GPT-2's pipeline itself, so it never saw the stray step."""
    base = edited(GPT2, "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    stamped = edited(with_step(base), "config.json", transformers_version="5.0.0")
    tuned = edited(stamped, "tokenizer_config.json", **dialect)
    write_tree(tmp_path / "base", base)
    folder = write_tree(tmp_path / "tuned", tuned | {"README.md": "---\nbase_model: ../base\n---"})
    result = tokmend.fix(folder, select="differs-from-base", unsafe=True, dry_run=True)
    assert [each.level for each in result.applied] == [level]

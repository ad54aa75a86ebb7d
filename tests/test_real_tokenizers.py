"""No false alarms on real tokenizers, and their known defects are found."""

import json

import pytest

from tests.support import SHARED, needs_shared, tokmend

pytestmark = needs_shared

# Model-labelled: every error and warning of each set, and the notes that it must have.
THIRD_PARTY = {
    "bora": (set(), {"bos-eos-flag-mismatch", "prefix-space-conflict"}),
    "minimind-2025": (set(), {"token-type-ids"}),
    "minimind-2026": (set(), {"token-type-ids"}),
    "ortx-added-tokens": (
        {
            *("invalid-merge", "added-token-id-mismatch", "vocab-holes", "special-token-missing"),
            *("incomplete-byte-alphabet", "generation-prompt-ignored", "template-drops-message"),
        },
        set(),
    ),
    "ortx-chatglm": ({"token-name-conflict"}, set()),
    "ortx-falcon": (set(), {"incomplete-byte-alphabet"}),
    "ortx-llama2": ({"merge-with-space", "normalized-special-token"}, set()),
    "ortx-nmt": ({"missing-tokenizer-file", "special-token-missing", "byte-fallback-lost"}, set()),
    "ortx-phi2": ({"lossy-space-cleanup"}, set()),
    "ortx-phi3-mini": (set(), {"prefix-space-conflict", "turn-end-not-stop-token"}),
}


@pytest.mark.slow
def test_third_party_tokenizers():
    done = tokmend("check", SHARED / "third-party", "--format", "json")
    findings = json.loads(done.stdout)["targets"][0]["findings"]
    for name, (serious, notes) in THIRD_PARTY.items():
        own = [each for each in findings if each["file"].startswith(f"{name}/")]
        assert {each["rule"] for each in own if each["severity"] != "note"} == serious, name
        assert {each["rule"] for each in own} >= notes, name


@pytest.mark.slow
def test_public_repos(default_runtimes):
    assert tokmend("scan", "--from-file", SHARED / "real-repos.txt").returncode == 1
    findings = json.loads(tokmend("findings", "--format", "json").stdout)

    def found(**wanted):
        matching = (each for each in findings if wanted.items() <= each.items())
        return {(each["repo"].partition("/")[2], each["rule"]) for each in matching}

    assert found(severity="error") == {
        ("Kokoro-82M-v1.0-ONNX", "load-failure"),
        ("bart-large-cnn", "token-beyond-embeddings"),
    }
    assert found() >= {
        ("bart-large-cnn", "max-length-wrong"),
        ("all-MiniLM-L6-v2", "saved-truncation"),
        ("SmolLM2-135M-Instruct", "class-rebuilds-pipeline"),
        ("SmolLM2-135M-Instruct", "incomplete-byte-alphabet"),
        ("paraphrase-multilingual-MiniLM-L12-v2", "config-token-id-mismatch"),
        ("flan-t5-small", "local-path-leak"),
    }
    assert len(found(rule="added-token-not-in-vocab", count=1607)) == 3

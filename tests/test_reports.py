"""The defects of public bug reports are found and mended, and their sound twins are left alone."""

import json
import shutil

import pytest

import tokmend
from tests.support import DATA
from tests.support import tokmend as command
from tokmend.jsonedit.pointers import follow

REPORTS = DATA / "reports"
ABSENT = None

# The rule that finds each, and values that the recommended fixes must leave in the files.
RIGHT_RESULTS = {
    "config-key-shadows-method": (
        "config-key-shadows-method",
        {("tokenizer_config.json", "add_special_tokens"): ABSENT},
    ),
    "added-tokens-only-in-config": (
        "added-token-only-in-config",
        {("tokenizer.json", "added_tokens", 6, "id"): 346},
    ),
    "base-model-adds-no-bos": ("bos-eos-flag-mismatch", {}),
    "config-ids-off-by-one": (
        "config-token-id-mismatch",
        {
            (file, key): value
            for file in ("config.json", "generation_config.json")
            for key, value in (("bos_token_id", 1), ("eos_token_id", 2))
        },
    ),
    "tokenizer-eos-not-turn-end": (
        "turn-end-not-stop-token",
        {("tokenizer_config.json", "eos_token"): "<|im_end|>"},
    ),
    "stray-added-token": ("token-beyond-embeddings", {("added_tokens.json", "<pad>"): ABSENT}),
    "image-token-id-stale": (
        "media-token-id-mismatch",
        {("config.json", "image_token_index"): 403},
    ),
    "processor-patch-size-missing": (
        "processor-token-count",
        {("processor_config.json", "patch_size"): 14},
    ),
    "vlm-text-only-template": ("template-drops-media", None),
    "template-no-eos-after-answer": ("turn-without-stop-token", None),
    "template-drops-tool-calls": ("template-drops-message", None),
    "tool-call-end-not-stop": (
        "tool-call-end-not-stop-token",
        {("generation_config.json", "eos_token_id"): [342, 340, 346]},
    ),
    "mask-omits-stop-token": ("assistant-mask-wrong", {}),
    "tool-args-unescaped": ("template-tool-call-error", {}),
    "whisper-generation-tables-missing": (
        "whisper-table-mismatch",
        {
            ("generation_config.json", "lang_to_id"): {"<|en|>": 342, "<|zh|>": 343, "<|de|>": 344},
            ("generation_config.json", "task_to_id"): {"translate": 345, "transcribe": 346},
            ("generation_config.json", "no_timestamps_token_id"): 349,
        },
    ),
    "pipeline-max-length-unset": (
        "max-length-wrong",
        {("tokenizer/tokenizer_config.json", "model_max_length"): 77},
    ),
    "add-eos-on-prompt": (
        "prompt-ends-in-eos",
        {("tokenizer_config.json", "add_eos_token"): False},
    ),
    "classifier-no-pad-id": ("head-pad-id-missing", {("config.json", "pad_token_id"): 340}),
    "processor-token-names-missing": (
        "processor-token-unnamed",
        {
            ("tokenizer_config.json", "extra_special_tokens"): {
                "start_image_token": "<img>",
                "end_image_token": "</img>",
                "context_image_token": "<IMG_CONTEXT>",
                "video_token": "<video>",
            }
        },
    ),
    "reranker-no-tokenizer-json": (
        "missing-tokenizer-file",
        {("tokenizer.json", "model", "type"): "WordPiece"},
    ),
    "template-differs-from-mistral-common": ("tekken-chat-differs", None),
    "tiktoken-id-gaps": (
        "rank-gap",
        {
            ("tokenizer_config.json", "added_tokens_decoder", "343", "content"): (
                "<|reserved_token_343|>"
            )
        },
    ),
}
# These need no real loader: the first is a note, and the second shows only in the weights.
FOUND_IN_FILES = {
    "st-lowercase-breaks-specials": ("lowercased-special-token", "note"),
    "adapter-stop-token-untrained": ("untrained-special-token", "error"),
}
MENDED = {name: values for name, (_, values) in RIGHT_RESULTS.items() if values is not None}


def test_every_report_has_a_right_result():
    cases = {path.name for path in REPORTS.iterdir() if path.is_dir()}
    assert cases == RIGHT_RESULTS.keys() | FOUND_IN_FILES.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", FOUND_IN_FILES)
def test_the_files_alone_show_it(name):
    def found(twin):
        result = tokmend.check(REPORTS / name / twin, weights=True, runtimes=["none"])
        return {(finding.rule, finding.severity) for finding in result.findings}

    assert found("bad") - found("good") == {FOUND_IN_FILES[name]}
    assert {severity for _, severity in found("good")} <= {"note"}


@pytest.mark.parametrize(
    "trained", [{"trainable_token_indices": [341, 342]}, {"modules_to_save": ["embed_tokens"]}]
)
def test_an_adapter_may_train_the_rows_that_its_base_lacks(trained, tmp_path):
    case = shutil.copytree(REPORTS / "adapter-stop-token-untrained", tmp_path / "case")
    config = case / "bad" / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | trained))
    result = tokmend.check(case / "bad", weights=True, runtimes=["none"])
    assert "untrained-special-token" not in {found.rule for found in result.findings}
    assert "untrained-special-token" not in {skipped.rule for skipped in result.skipped}


@pytest.mark.slow
def test_the_defects_are_found_and_the_twins_are_clean(default_runtimes):
    expected = {}
    for name, (rule, _) in RIGHT_RESULTS.items():
        expected |= {str(REPORTS / name / "bad"): {rule}, str(REPORTS / name / "good"): set()}
    targets = json.loads(command("check", *expected, "--format", "json").stdout)["targets"]
    assert {each["status"] for each in targets} == {"checked"}
    assert expected == {
        each["target"]: {found["rule"] for found in each["findings"] if found["severity"] != "note"}
        for each in targets
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", MENDED)
def test_recommended_fixes_mend_it(name, tmp_path, default_runtimes):
    repo = shutil.copytree(REPORTS / name / "bad", tmp_path / "repo")
    assert {each.severity for each in tokmend.fix(repo, fixes="recommended").remaining} <= {"note"}
    for (file, *path), value in MENDED[name].items():
        assert follow(json.loads((repo / file).read_bytes()), tuple(path)) == value

"""The edit job, run in this process and checked with the libraries themselves."""

import json

import pytest

from tests.changes.test_rename import (
    BERT,
    CHAT,
    CONFIG,
    LLAMA,
    RESERVED,
    TOKENIZER,
    UNIGRAM,
    changed,
    fast,
    with_slow_files,
    without,
)
from tests.loaders.fixtures import SLOW, V4, V5
from tests.rules.cases import folder_of
from tests.support import write_tree
from tokmend.analysis.editing import EditRequest, edit_folder
from tokmend.changes.operations.edits import Edits
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.options import LintOptions
from tokmend.tokenizer.probes import STANDARD_TEXTS

MODEL, GENERATION = "config.json", "generation_config.json"
ROOMY = changed(CHAT, MODEL, vocab_size=320)
TEMPLATE = json.loads(CHAT[CONFIG])["chat_template"]
OTHER_TEMPLATE = TEMPLATE.replace("{{ message.role }}", "{{ message.role | upper }}")


@pytest.fixture
def run(tmp_path_factory):
    def run(files, *runtimes, **edits):
        folder = folder_of(write_tree(tmp_path_factory.mktemp("repo"), files))
        return edit_folder(folder, EditRequest(Edits(**edits), LintOptions(runtimes=runtimes)))

    return run


@pytest.fixture
def edited(run):
    return lambda files, **edits: files | run(files, **edits).patch.files


def value(files, name, key):
    return json.loads(files[name])[key]


def notes(result):
    return " ".join(note for each in result.patch.requested for note in each.notes)


def test_new_tokens_take_the_next_ids_in_every_file(edited):
    before = changed(with_slow_files(ROOMY), "added_tokens.json")
    after = edited(before, add_tokens=("<|tool|>", "<think>"))
    assert fast(after).encode("<|tool|><think>").ids == [300, 301]
    assert fast(after).decode([300, 301]) == "<think>"
    assert json.loads(after["added_tokens.json"]) == {"<|tool|>": 300, "<think>": 301}
    assert value(after, CONFIG, "added_tokens_decoder")["301"]["content"] == "<think>"
    assert all(fast(after).encode(t).ids == fast(before).encode(t).ids for t in STANDARD_TEXTS)


def test_a_word_matches_as_the_normalizer_spells_it_and_splits_no_longer_word(edited):
    after = fast(edited(changed(BERT, MODEL, vocab_size=128), add_tokens=("Covid",)))
    assert fast(BERT).get_vocab_size() in after.encode("a covid b").ids
    assert after.decode(after.encode("covids").ids) == "covids"


@pytest.mark.parametrize("files", [RESERVED, without(UNIGRAM, MODEL)], ids=["prepend", "metaspace"])
def test_a_word_that_would_corrupt_text_is_refused(files, run):
    with pytest.raises(RefusedError, match=r"would corrupt text.* would decode as"):
        run(files, add_tokens=("ibuprofen",), will_resize=True)


def test_a_rename_to_such_a_word_is_refused_too(run):
    with pytest.raises(RefusedError, match="would corrupt text"):
        run(RESERVED, renames=(("<reserved_7>", "ibuprofen"),))


def test_a_word_is_added_where_text_survives_it(edited):
    after, text = fast(edited(ROOMY, add_tokens=("ibuprofen",))), "Take ibuprofen, or"
    assert 300 in after.encode(text).ids and after.decode(after.encode(text).ids) == text


def test_without_tokenizer_json_the_token_goes_into_added_tokens_json(edited):
    after = edited(changed(without(BERT, TOKENIZER), MODEL, vocab_size=128), add_tokens=("[ENT]",))
    assert json.loads(after["added_tokens.json"]) == {"[ENT]": 101}


def test_a_full_embedding_table_refuses_and_offers_the_ways_out(run):
    files = changed(RESERVED, MODEL, vocab_size=fast(RESERVED).get_vocab_size())
    with pytest.raises(RefusedError, match=r'rename.*such as "<reserved_\d+>".*will_resize'):
        run(files, add_tokens=("<new>",))
    result = run(files, add_tokens=("<new>",), will_resize=True)
    assert "resize the embeddings" in notes(result) and MODEL not in result.patch.files


def test_the_model_still_loads_until_it_is_resized_for_a_pad_token(run):
    result = run(CHAT, add_tokens=("<pad>",), roles={"pad": "<pad>"}, will_resize=True)
    assert MODEL not in result.patch.files and "to 300 after resizing" in notes(result)


def test_removing_undoes_adding_in_any_order(edited):
    before = changed(ROOMY, CONFIG, additional_special_tokens=["<|im_start|>"])
    after = edited(before, add_tokens=("<a>", "<b>"))
    assert edited(after, remove_tokens=("<a>", "<b>")) == before
    with pytest.raises(RefusedError, match='shift the ids of 1 later token, from "<b>"'):
        edited(after, remove_tokens=("<a>",))


def test_the_last_word_piece_leaves_both_vocabularies(edited):
    model = value(BERT, TOKENIZER, "model")
    files = changed(BERT, TOKENIZER, model=model | {"vocab": model["vocab"] | {"[spare]": 101}})
    after = edited(
        files | {"vocab.txt": BERT["vocab.txt"] + b"[spare]\n"}, remove_tokens=("[spare]",)
    )
    assert (fast(after).get_vocab_size(), after["vocab.txt"]) == (101, BERT["vocab.txt"])


def test_a_new_token_can_pad_at_once(edited):
    padded = fast(ROOMY)
    padded.enable_padding(pad_token="<|endoftext|>")
    before = changed(ROOMY, "special_tokens_map.json", pad_token={"content": "<|endoftext|>"})
    before[TOKENIZER] = padded.to_str().encode()
    after = edited(before, add_tokens=("<pad>",), roles={"pad": "<pad>"})
    assert value(after, CONFIG, "pad_token") == "<pad>"
    assert value(after, "special_tokens_map.json", "pad_token") == {"content": "<pad>"}
    assert value(after, MODEL, "pad_token_id") == value(after, GENERATION, "pad_token_id") == 300
    assert fast(after).encode_batch(["", "a"])[0].ids == [300]


def test_a_new_eos_joins_a_stop_list_and_replaces_a_lone_id(edited):
    before = changed(CHAT, GENERATION, eos_token_id=[2])
    after = edited(before, roles={"eos": "<|endoftext|>"})
    assert value(after, GENERATION, "eos_token_id") == [2, 0]
    assert value(after, MODEL, "eos_token_id") == 0


def test_a_forced_id_follows_its_role(edited):
    before = changed(CHAT, GENERATION, forced_eos_token_id=2)
    after = edited(before, roles={"eos": "<|endoftext|>"})
    assert value(after, GENERATION, "forced_eos_token_id") == 0


def test_a_first_list_of_special_tokens_keeps_those_of_the_map(edited):
    key, roomy = "additional_special_tokens", changed(BERT, MODEL, vocab_size=128)
    before = changed(roomy, "special_tokens_map.json", **{key: ["[MASK]"]})
    assert value(edited(before, add_tokens=("[ENT]",)), CONFIG, key) == ["[MASK]", "[ENT]"]


def test_a_role_that_the_model_depends_on_stays(run):
    with pytest.raises(RefusedError, match="CTC blank"):
        run(changed(BERT, MODEL, architectures=["HubertForCTC"]), roles={"pad": "[MASK]"})
    with pytest.raises(RefusedError, match="must be in the vocabulary"):
        run(without(BERT, MODEL), add_tokens=("<x>",), roles={"unk": "<x>"})


def test_the_post_processor_follows_a_role(edited):
    after = edited(BERT, roles={"cls": "[unused0]"})
    assert fast(after).encode("[unused0]", "").ids == [1, 1, 4, 4]
    assert fast(edited(LLAMA, roles={"bos": "<unk>"})).encode("").ids == [0]


@pytest.mark.parametrize(
    ("files", "lists"),
    [
        (CHAT, {GENERATION: [2, 1], MODEL: [2, 1]}),
        (changed(CHAT, GENERATION, eos_token_id=None), {GENERATION: [2, 1], MODEL: [2, 1]}),
        (without(CHAT, GENERATION), {MODEL: [2, 1]}),
        (without(CHAT, GENERATION, MODEL), {GENERATION: [2, 1]}),
        (changed(CHAT, MODEL, is_encoder_decoder=True), {GENERATION: [2, 1]}),
    ],
)
def test_a_stop_token_joins_the_old_ones(files, lists, run):
    patch = run(files, add_stop_tokens=("<|im_start|>",)).patch
    assert {name: value(patch.files, name, "eos_token_id") for name in patch.files} == lists
    assert patch.requested[0].title == "Stop generation at <|im_start|>"


def test_every_copy_of_the_default_template_is_replaced(run):
    named = [{"name": name, "template": TEMPLATE} for name in ("rag", "default")]
    files = changed(CHAT, CONFIG, chat_template=named) | {"chat_template.jinja": TEMPLATE}
    result = run(
        changed(files, "chat_template.json", chat_template=TEMPLATE), chat_template=OTHER_TEMPLATE
    )
    after = result.patch.files
    assert after["chat_template.jinja"].decode() == OTHER_TEMPLATE
    assert value(after, "chat_template.json", "chat_template") == OTHER_TEMPLATE
    templates = [each["template"] for each in value(after, CONFIG, "chat_template")]
    assert templates == [TEMPLATE, OTHER_TEMPLATE] and '"rag" stays' in notes(result)


def test_a_first_template_goes_where_every_loader_looks(edited):
    after = edited(changed(CHAT, CONFIG, chat_template=None), chat_template=TEMPLATE)
    assert value(after, CONFIG, "chat_template") == TEMPLATE


def test_a_new_warning_is_told_unless_another_edit_settles_it(run):
    template = TEMPLATE.replace("<|im_end|>", "<|endoftext|>")
    assert "turn-end-not-stop-token" in notes(run(CHAT, chat_template=template))
    assert not notes(run(CHAT, chat_template=template, roles={"eos": "<|endoftext|>"}))


def test_what_is_so_already_changes_nothing(run):
    edits = {"add_tokens": ("<|im_end|>",), "add_stop_tokens": ("<|im_end|>",)}
    patch = run(CHAT, roles={"eos": "<|im_end|>"}, chat_template=TEMPLATE, **edits).patch
    assert not patch.files and not patch.requested


def test_a_folder_that_lacks_a_token_is_left_alone(run):
    result = run(CHAT, roles={"pad": "<absent>"}, chat_template=OTHER_TEMPLATE)
    assert (result.absent, result.patch.files) == (("<absent>",), {})


def with_last(token, **config):
    loaded = fast(ROOMY)
    loaded.add_special_tokens([token])
    return changed(ROOMY | {TOKENIZER: loaded.to_str().encode()}, CONFIG, **config)


ONLY_IN_CONFIG = {**json.loads(CHAT[CONFIG])["added_tokens_decoder"], "300": {"content": "<a>"}}
REMOVAL = {"remove_tokens": ("<a>",)}
REFUSALS = [
    (CHAT, {"remove_tokens": ("<|im_start|>",)}, "would shift"),
    (with_last("<a>", pad_token="<a>"), REMOVAL, "it is the pad_token"),
    (with_last("<a>", fim_token="<a>"), REMOVAL, "would still name it"),
    (with_last("<a>", chat_template=f"<a>{TEMPLATE}"), REMOVAL, "template in"),
    (changed(with_last("<a>"), GENERATION, eos_token_id=[2, 300]), REMOVAL, "as eos_token_id"),
    (
        changed(CHAT, CONFIG, chat_template=None),
        {"remove_tokens": (fast(CHAT).id_to_token(299),)},
        "would not load",
    ),
    (changed(ROOMY, CONFIG, added_tokens_decoder=ONLY_IN_CONFIG), {"add_tokens": ("<b>",)}, "301"),
    (changed(ROOMY, CONFIG, mask_token="<made up>"), {"add_tokens": ("<b>",)}, "keep its id"),
    (CHAT, {"roles": {"pad": "e"}}, "other text would change"),
    (changed(BERT, MODEL, model_type="roberta"), {"roles": {"pad": "[MASK]"}}, "its positions"),
    (CHAT, {"chat_template": "{% if %}"}, "renders no chat"),
    (CHAT | {TOKENIZER: "{"}, {"chat_template": TEMPLATE}, "does not load"),
]


@pytest.mark.parametrize(("files", "edits", "reason"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(files, edits, reason, run):
    with pytest.raises(RefusedError, match=reason):
        run(files, **edits)


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"will_resize": True}, "name an edit"),
        ({"add_tokens": ("",)}, "empty"),
        ({"chat_template": " \n"}, "empty"),
        ({"add_tokens": ("<a>",), "remove_tokens": ("<a>",)}, "both"),
    ],
)
def test_unusable_edits(edits, reason):
    with pytest.raises(TokmendError, match=reason):
        Edits(**edits).require_usable()


ROOMY_LLAMA, ROOMY_BERT = (
    changed(LLAMA, MODEL, vocab_size=384),
    changed(BERT, MODEL, vocab_size=128),
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "files",
    [
        ROOMY,
        ROOMY_LLAMA,
        without(ROOMY_LLAMA, TOKENIZER),
        ROOMY_BERT,
        without(ROOMY_BERT, TOKENIZER),
        changed(without(without(UNIGRAM, TOKENIZER), MODEL), CONFIG, tokenizer_class="T5Tokenizer"),
    ],
    ids=["chat", "llama", "sentencepiece-only", "bert", "vocab-txt", "class-adds-tokens"],
)
def test_real_loaders_show_every_edit_and_its_undoing(files, run, real_runtimes):
    runtimes = [real_runtimes[spec] for spec in (V4, SLOW, V5)]
    edits = {"roles": {"pad": "<P>"}, "add_stop_tokens": ("<P>",), "chat_template": OTHER_TEMPLATE}
    patch = run(files, *runtimes, add_tokens=("<P>", "[covid]"), **edits).patch
    assert len(patch.requested) == 5
    rows = patch.requested[0].loaders
    assert {V4, V5} <= {row.loader for row in rows}
    assert all(row.after.startswith('"<P>" encodes to') for row in rows)
    removal = run(files | patch.files, *runtimes, remove_tokens=("[covid]",)).patch
    assert not any(b"covid" in content for content in removal.files.values())


@pytest.mark.slow
def test_real_loaders_decide_whether_text_survives_a_word(run, real_runtimes):
    runtimes = [real_runtimes[spec] for spec in (V4, V5)]
    assert run(ROOMY_BERT, *runtimes, add_tokens=("covid",)).patch.files
    with pytest.raises(RefusedError, match="would corrupt text: under transformers"):
        legacy = changed(without(ROOMY_LLAMA, TOKENIZER), CONFIG, legacy=True)
        run(legacy, *runtimes, add_tokens=("covid",))

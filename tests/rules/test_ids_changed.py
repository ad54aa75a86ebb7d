"""What `ids-changed` takes for harm, and what for a harmless change."""

import pytest
from msgspec.structs import replace

import tokmend
from tests.rules.cases import BASES, all_cases, folder_of
from tests.support import read_tree, write_tree
from tests.targets import changes
from tests.targets.changes import CHAT
from tokmend.core.folders import Earlier
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle, UnreadableError

BERT, LLAMA = read_tree(BASES / "bert"), read_tree(BASES / "llama")
RESERVED = changes.with_token(CHAT, "<|reserved_0|>")
START = "<|im_start|>"
TEMPLATE_FILE = {"chat_template.jinja": changes.template_of(CHAT).encode()}


def problems(old, new, options=None):
    folder = replace(new, earlier=Earlier(name="commit 1a2b3c4", folder=old))
    return list(all_rules()["ids-changed"].check(Bundle(folder, options)))


def judge(before, after):
    old, new = folder_of(write_tree("old", before)), folder_of(write_tree("new", after))
    return [(problem.severity or "error", problem.message) for problem in problems(old, new)]


def without(files, name):
    return {key: content for key, content in files.items() if key != name}


def unframed(files):
    return changes.edited(files, "tokenizer.json", lambda doc: doc.update(post_processor=None))


def deleting(files, **pattern):
    step = {"type": "Replace", "pattern": pattern, "content": ""}
    return changes.edited(files, "tokenizer.json", lambda doc: doc.update(normalizer=step))


def unmarked(files):
    """The token that opens a turn keeps its id, and is no longer matched whole."""

    def unmark(document):
        (entry,) = (token for token in document["added_tokens"] if token["content"] == START)
        document["added_tokens"].remove(entry)
        document["model"]["vocab"][START] = entry["id"]

    files = changes.configured(files, added_tokens_decoder={}, additional_special_tokens=[])
    return changes.edited(files, "tokenizer.json", unmark)


@pytest.mark.parametrize(
    ("before", "after", "severity", "words"),
    [
        (CHAT, changes.swapped(CHAT), "error", '"Ġthe" has id 281 but had id 261'),
        (changes.with_token(CHAT, "<a>"), CHAT, "error", '"<a>" is gone'),
        (changes.with_token(CHAT, "<a>"), changes.with_token(CHAT, "<b>"), "error", "is gone"),
        (CHAT, changes.lowercased(CHAT), "warning", "ordinary text"),
        (CHAT, changes.with_token(changes.lowercased(CHAT), "<a>"), "warning", "ordinary text"),
        (CHAT, deleting(CHAT, String="₽"), "warning", "ordinary text"),
        (CHAT, unmarked(CHAT), "warning", "ordinary text"),
        (BERT, unframed(BERT), "warning", "ordinary text"),
        (CHAT, changes.reworded(CHAT), "warning", "renders otherwise"),
        (CHAT, changes.configured(CHAT, chat_template=None), "warning", "no longer renders"),
        # A cure excuses only what it calls for.
        (changes.truncating(CHAT), changes.lowercased(CHAT), "warning", "ordinary text"),
        (changes.without_prompt(CHAT), changes.swapped(CHAT), "error", "Ġthe"),
        (changes.without_prompt(CHAT), changes.lowercased(CHAT), "warning", "ordinary text"),
        (
            changes.without_prompt(CHAT),
            changes.configured(CHAT, chat_template=None),
            "warning",
            "no longer renders",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_harmful_change_is_one_finding(before, after, severity, words):
    ((found, message),) = judge(before, after)
    assert found == severity
    assert words in message


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (CHAT, changes.saved_again(CHAT)),
        (CHAT, changes.with_token(CHAT, "<tool>")),
        (CHAT, changes.with_token(CHAT, "quick")),
        (RESERVED, changes.with_token(CHAT, "<tool>")),
        (CHAT, changes.configured(CHAT, chat_template=None) | TEMPLATE_FILE),
        (changes.configured(CHAT, chat_template=None), CHAT),
        (changes.without_prompt(CHAT), CHAT),
        (unframed(BERT), BERT),
        (without(BERT, "tokenizer.json"), BERT),
        (without(LLAMA, "tokenizer.json"), LLAMA),
        (LLAMA, without(LLAMA, "tokenizer.model")),
        (CHAT | {"tokenizer.json": b"{"}, CHAT),
    ],
    ids=lambda files: "",
)
def test_a_harmless_change_is_none(before, after):
    assert judge(before, after) == []


def test_the_corpus_shows_what_no_probe_does_and_is_not_quoted():
    old, new = write_tree("old", CHAT), write_tree("new", deleting(CHAT, Regex="[₽₴]"))
    write_tree(".", {"texts.txt": "Ivanova owes 5 ₽ since May\n"})
    assert not tokmend.check(new, against=old, select=["ids-changed"]).findings
    (found,) = tokmend.check(new, against=old, select=["ids-changed"], corpus="texts.txt").findings
    assert "₽" in found.evidence[0].text
    assert "Ivanova" not in repr(found)


def test_files_that_no_longer_load_are_a_skip():
    with pytest.raises(UnreadableError):
        judge(CHAT, CHAT | {"tokenizer.json": b"{"})


@pytest.mark.slow
def test_no_fix_of_ours_counts_as_harm(tmp_path):
    blamed = {}
    for case in all_cases():
        fixed = read_tree(case.path / "out")
        if fixed and case.rule != "ids-changed" and not case.spec.options.weights:
            old = case.lay_out(tmp_path / str(case) / "old")
            new = case.lay_out(tmp_path / str(case) / "new", fixed)
            try:
                found = [problem.message for problem in problems(old, new, case.spec.options)]
            except UnreadableError:
                continue
            blamed |= {str(case): found} if found else {}
    assert blamed == {}

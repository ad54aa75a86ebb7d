"""No text of the corpus reaches a finding, a proof, a pull request or the webhook."""

import json
import random
import re

import msgspec
import pytest

import tokmend
from tests.loaders.fixtures import part, repo
from tests.rules.cases import BASES
from tests.schedule.support import configure, run
from tests.support import read_tree, write_tree
from tokmend.loaders.corpus.distilling import distil
from tokmend.processes.guard import StepError, confidential, guarded

LINE = "Invoice 4711 for Ludmila Petrova: 900 ₽ overdue"
SECRET = re.compile("Invoice|4711|Ludmila|Petrova|overdue")
RUBLE = {"type": "Replace", "pattern": {"String": "₽"}, "content": "RUB"}


def test_a_pull_request_shows_the_character_at_fault_and_not_the_line(
    hub,
    token,
    webhook,
    tmp_path,
):
    hub.add_repo("lab/base", repo(tmp_path / "base", "chat", tokenizer={"normalizer": RUBLE}))
    hub.add_repo("other/tuned", read_tree(BASES / "chat"), base_model="lab/base")
    corpus = write_tree(tmp_path, {"mine.txt": f"plain words\n{LINE}\n"}) / "mine.txt"
    configure(
        f'[scan]\ntargets = ["other"]\n[lint]\ncorpus = "{corpus}"\n'
        '[publish]\nallow = ["other"]\nunsafe-rules = ["differs-from-base"]\n'
    )
    run("--config", "tokmend.toml", "--submit")
    (pull,) = hub.prs("other/tuned")
    published = repr(vars(pull)) + " ".join(webhook.texts)
    assert "₽" in published and webhook.texts
    assert not SECRET.search(published)


def test_a_difference_without_a_publishable_example_is_never_clean(tmp_path):
    step = RUBLE | {"pattern": {"String": LINE}}
    repo(tmp_path / "base", "chat", tokenizer={"normalizer": step})
    card = {"README.md": "---\nbase_model: ../base\n---"}
    tuned = write_tree(tmp_path / "tuned", read_tree(BASES / "chat") | card)
    corpus = write_tree(tmp_path, {"mine.txt": f"See {LINE}."}) / "mine.txt"
    result = tokmend.check(tuned, corpus=corpus)
    assert result.status == "error" and "texts of the corpus get other ids" in result.reason
    assert not SECRET.search(repr(result))


def test_a_refusal_and_a_failure_show_no_line_either(tmp_path):
    corpus = write_tree(tmp_path, {"mine.txt": LINE}) / "mine.txt"
    model = part("bert", "model") | {"unk_token": "[GONE]"}
    results = [
        tokmend.check(repo(tmp_path / "a", "bert", tokenizer={"model": model}), corpus=corpus),
        tokmend.check(BASES / "unigram", corpus=corpus),
        tokmend.edit(
            [BASES / "chat"], add_tokens="₽", will_resize=True, dry_run=True, corpus=corpus
        ),
    ]
    assert results[0].findings and results[1].findings and results[2].targets[0].applied
    assert not SECRET.search(repr(msgspec.to_builtins(results)))


def test_a_template_that_quotes_a_message_in_its_error_is_given_none(tmp_path):
    template = "{{ raise_exception('no ' + messages[0].content) if messages | length > 2 }}"
    folder = repo(tmp_path / "a", "chat", tokenizer_config={"chat_template": template})
    chat = {"messages": [{"role": "user", "content": LINE}] * 3}
    corpus = write_tree(tmp_path, {"mine.jsonl": json.dumps(chat)}) / "mine.jsonl"
    (finding,) = tokmend.check(folder, corpus=corpus, select="corpus-loss").findings
    assert 'first with "no x"' in finding.message and not SECRET.search(repr(finding))


def test_a_step_on_private_text_keeps_no_detail():
    with pytest.raises(StepError) as raised, confidential(), guarded("encode", LINE):
        raise MemoryError
    assert raised.value.detail == ""


def showing(pattern):
    return lambda texts: [bool(re.search(pattern, text)) for text in texts]


@pytest.mark.parametrize(
    ("pattern", "examples"),
    [("₽", {"₽"}), (r"\d{4}", {"0000"}), ("₽|ru?o", {"₽", "ro"}), (r"for .{7}", {"for aaaaaaa"})],
)
def test_an_example_keeps_only_what_the_fault_needs(pattern, examples):
    assert set(distil([LINE], showing(pattern)).texts) == examples


def test_a_fault_that_needs_much_of_a_text_gets_no_example():
    assert distil([LINE], showing(re.escape(LINE))) == ((), True)


@pytest.mark.parametrize("seed", range(20))
def test_examples_do_not_depend_on_the_rest_of_the_text(seed):
    chance = random.Random(seed)
    faults = chance.sample(["₽", "zqx", "§§", "\u200b"], 2)
    words = ["".join(chance.choices("bcdefg123", k=chance.randint(1, 9))) for _ in range(30)]
    text = " ".join(chance.sample([*words, *faults], 32))
    assert set(distil([text], showing("|".join(faults))).texts) == set(faults)

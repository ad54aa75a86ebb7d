"""No output destroys a file: in a Hugging Face cache, of another model, or that a command read."""

import sqlite3
from contextlib import closing

import pytest

import tokmend
from tests.crawl.support import module_workers, shared_workers  # noqa: F401
from tests.rules.cases import BASES
from tests.support import FOUNDING, read_tree, write_tree
from tests.support import tokmend as run
from tokmend.core.errors import RefusedError
from tokmend.targets.writing import write_files, write_output

BROKEN = read_tree(FOUNDING / "merges-with-spaces")
RESERVED = read_tree(FOUNDING / "reserved-tokens")
WRITERS = {
    "fix": lambda source, output: tokmend.fix(source, output=output),
    "edit": lambda source, output: tokmend.edit(source, roles={"pad": "</s>"}, output=output),
    "rename": lambda source, output: tokmend.rename(source, {"<slot_1>": "<x>"}, output=output),
}


@pytest.fixture
def cached(tmp_path):
    """The link to a tokenizer.json in a Hugging Face cache."""
    repo = write_tree(tmp_path / "models--acme--base", {"blobs/abc": BROKEN["tokenizer.json"]})
    link = repo / "snapshots/main/tokenizer.json"
    link.parent.mkdir(parents=True)
    link.symlink_to("../../blobs/abc")
    return link


def test_nothing_is_written_into_a_hub_cache(cached, tmp_path):
    (outside := tmp_path / "report.json").symlink_to(cached.resolve())
    before = read_tree(tmp_path)
    for write in (
        lambda: tokmend.fix(cached, output=cached),
        lambda: tokmend.fix(cached, output=cached.with_name("fixed.json")),
        lambda: write_output(outside, b"report"),
        lambda: write_files(tmp_path, {"models--acme--base/blobs/abc": b"preview"}),
    ):
        with pytest.raises(RefusedError, match="Hugging Face cache"):
            write()
    assert read_tree(tmp_path) == before


def test_a_link_to_a_tokenizer_is_replaced_and_never_written_through(cached, tmp_path):
    (link := tmp_path / "tokenizer.json").symlink_to(cached)
    assert tokmend.fix(link, output=link).applied
    assert cached.read_bytes() == BROKEN["tokenizer.json"] != link.read_bytes()


@pytest.mark.parametrize("writer", WRITERS)
def test_another_models_files_are_kept(hub, tmp_path, writer):
    hub.add_repo("acme/base", RESERVED | {"config.json": "{}"})
    theirs = RESERVED | {"config.json": b'{"mine": 1}', "model.safetensors": b"weights"}
    tuned = write_tree(tmp_path / "my-finetune", theirs)
    with pytest.raises(RefusedError, match="exists and would be lost"):
        WRITERS[writer]("acme/base", tuned)
    assert read_tree(tuned) == theirs


@pytest.mark.parametrize("name", ["tokenizer_config.json", "chat_template.jinja", "vocab.txt"])
def test_a_copy_is_never_mixed_with_another_tokenizers_files(tmp_path, name):
    source = write_tree(tmp_path / "source", {"tokenizer.json": BROKEN["tokenizer.json"]})
    with pytest.raises(RefusedError, match=f"another tokenizer's {name}"):
        tokmend.fix(source, output=write_tree(tmp_path / "output", {name: "{}"}))


def test_a_file_is_not_fixed_over_another_tokenizer(tmp_path):
    other = write_tree(tmp_path, read_tree(BASES / "bert")) / "tokenizer.json"
    with pytest.raises(RefusedError, match="exists and would be lost"):
        tokmend.fix(FOUNDING / "merges-with-spaces/tokenizer.json", output=other)
    assert read_tree(tmp_path) == read_tree(BASES / "bert")


def test_an_earlier_copy_is_replaced_until_someone_edits_it(tmp_path):
    source, output = FOUNDING / "reserved-tokens", tmp_path / "copy"
    WRITERS["rename"](source, output)
    WRITERS["edit"](source, output)
    assert b"<x>" not in (output / "tokenizer.json").read_bytes()
    with (output / "tokenizer_config.json").open("a") as config:
        config.write("\n\n")
    with pytest.raises(RefusedError, match=r"tokenizer_config\.json exists"):
        WRITERS["rename"](source, output)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind"),
    [("config.json", "a model's file"), ("texts.txt", "an input"), ("scans", "a database")],
)
def test_a_report_replaces_no_model_input_or_database(tmp_path, name, kind):
    write_tree(tmp_path, read_tree(BASES / "bert") | {"texts.txt": "my text\n"})
    with closing(sqlite3.connect(tmp_path / "scans")) as database:
        database.execute("create table kept (a)")
    before = read_tree(tmp_path)
    done = run("check", ".", "--corpus", "texts.txt", "--output", name, cwd=tmp_path)
    assert done.returncode == 2 and f"is {kind}" in done.stderr
    assert read_tree(tmp_path) == before

"""The manual keeps up with the product."""

import re

import pytest
import typer

import tokmend
from tests.support import ROOT
from tests.support import tokmend as run
from tokmend.cli.app import app

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield pytest.param(prefix + name, command, id=prefix + name)


@pytest.mark.parametrize(("name", "command"), list(commands(typer.main.get_command(app))))
def test_every_command_and_flag_is_documented(name, command):
    assert f"tokmend {name}" in MANUAL or f"`{name}" in MANUAL
    flags = [flag for each in command.params for flag in each.opts if flag.startswith("--")]
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", MANUAL)] == []


def test_help_lists_every_command_under_a_heading():
    sections = run("--help").stdout.partition("Check a model:")[2]
    listed = re.findall(r"(?m)^  ([a-z]+)  ", sections)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert "Look after an organisation:" in sections


def test_every_public_name_exists_and_is_documented():
    page = (ROOT / "docs" / "python.md").read_text()
    for name in tokmend.__all__:
        assert callable(getattr(tokmend, name))
        assert f"`{name}" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}

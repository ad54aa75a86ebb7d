"""Whatever a release offered stays.

Each VERSION.txt is the surface of a release, and is never edited. `--update` records additions in
unreleased.txt, which is renamed at the next release.
"""

from pathlib import Path

from tests.release.surface import surface

HERE = Path(__file__).parent
UNRELEASED = HERE / "unreleased.txt"


def lines(*paths):
    return {line for path in paths for line in path.read_text().splitlines()}


def test_the_public_surface_only_grows(hub, monkeypatch, request):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    today, released = surface(hub), lines(*HERE.glob("[0-9]*.txt"))
    if request.config.getoption("--update"):
        UNRELEASED.write_text("".join(f"{line}\n" for line in sorted(today - released)))
    assert sorted(released - today) == [], "a release offered these"
    assert sorted(today - released) == sorted(lines(UNRELEASED)), "--update records additions"

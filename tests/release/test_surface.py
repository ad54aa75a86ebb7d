"""Whatever a release's docs showed stays.

released.txt lists it. At a release, `--update` adds what the docs show by then. A line is deleted
only together with an upgrade step in CHANGELOG.md.
"""

from pathlib import Path

from tests.release.surface import documented, surface

RELEASED = Path(__file__).parent / "released.txt"


def test_what_a_release_documented_is_still_there(hub, monkeypatch, request):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    today, released = surface(hub), set(RELEASED.read_text().splitlines())
    if request.config.getoption("--update"):
        RELEASED.write_text("".join(f"{fact}\n" for fact in sorted(released | documented(today))))
    assert sorted(released - today) == []

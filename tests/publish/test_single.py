import pytest

from tokmend.core.errors import RefusedError
from tokmend.core.patches import Patch
from tokmend.publish.single import open_patch

PATCH = Patch(files={"vocab.txt": b"new\n"})


@pytest.fixture
def offer(stage, hub):
    sha = hub.add_repo("acme/one", {"vocab.txt": "old\n"}).sha
    return lambda patch=PATCH: open_patch("ACME/one", sha, patch, "Rename a token")


def test_the_same_patch_is_opened_once(offer, hub):
    first, second = offer(), offer()
    assert (first.is_new, second.is_new, first.url) == (True, False, second.url)
    assert hub.files("acme/one", "refs/pr/1") == PATCH.files
    assert offer(Patch(files={"vocab.txt": b"other\n"})).is_new


def test_a_lost_answer_is_looked_up(offer, hub):
    hub.fail("commit", after=True, status=504)
    assert offer().url.endswith("/acme/one/discussions/1")


def test_a_closed_change_is_not_repeated(offer, hub):
    offer()
    hub.close("acme/one", 1)
    with pytest.raises(RefusedError, match="was closed in"):
        offer()


def test_a_patch_made_on_an_older_commit_is_refused(offer, hub):
    hub.push("acme/one", {"vocab.txt": "newer\n"})
    with pytest.raises(RefusedError, match="not the head of main"):
        offer()
    assert not hub.writes


def test_sync_leaves_it_alone(offer, stage):
    offer()
    stage.scan()
    assert stage.sync() == stage.rows() == []

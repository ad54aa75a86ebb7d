"""The real client must accept everything that the loopback Hub says."""

import hashlib
import time

import pytest
from huggingface_hub import CommitOperationAdd, HfApi
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import get_session

from tests.loopback.server import HubProcess

FILES = {"vocab.txt": b"a\nb\n", "sub/spiece.model": b"\0binary"}


@pytest.fixture
def api(hub):
    hub.add_repo("acme/one", FILES, downloads=1, base_model="acme/two")
    hub.add_repo("acme/two", FILES, downloads=2)
    return HfApi(hub.endpoint, token=hub.add_account("bot"))


def test_listing_pages_filters_and_sorts(hub, api):
    hub.add_repo("acme/secret", private=True)
    hub.add_repo("other/three")
    hub.switches.page_size = 1
    listed = list(api.list_models(author="acme", sort="downloads", expand=["sha", "siblings"]))
    assert [(model.id, model.sha) for model in listed] == [
        (name, hub.repo(name).sha) for name in ("acme/two", "acme/one")
    ]
    assert [model.id for model in api.list_models(filter="base_model:acme/two")] == ["acme/one"]


@pytest.mark.parametrize("switch", ["gzip", "mirror", "direct_files", "sha256_ids"])
def test_files_download(hub, api, tmp_path, switch):
    setattr(hub.switches, switch, True)
    hub.rename("acme/one", "acme/new")
    for name, content in FILES.items():
        api.hf_hub_download("acme/one", name, local_dir=tmp_path, cache_dir=tmp_path / "cache")
        assert (tmp_path / name).read_bytes() == content
    assert not any(request.token for request in hub.requests("cdn"))


def test_tree_gives_content_ids(hub, api):
    hub.switches.tree_page_size = 2
    entries = {entry.path: entry for entry in api.list_repo_tree("acme/one", recursive=True)}
    assert entries["vocab.txt"].blob_id == hashlib.sha1(b"blob 4\0a\nb\n").hexdigest()
    assert entries["sub/spiece.model"].lfs.sha256 == hashlib.sha256(b"\0binary").hexdigest()


def test_access_errors(hub, api, tmp_path):
    hub.repo("acme/one").gated = True
    with pytest.raises(GatedRepoError):
        api.hf_hub_download("acme/one", "vocab.txt", cache_dir=tmp_path)
    with pytest.raises(RepositoryNotFoundError):
        api.model_info("acme/none")


def test_range_quota_and_cut(hub, api):
    url = f"{hub.endpoint}/acme/one/resolve/main/vocab.txt"
    assert get_session().get(url, headers={"Range": "bytes=2-9"}).content == b"b\n"
    hub.fail("resolve-cache", cut=1)
    with pytest.raises(Exception, match="peer closed"):
        get_session().get(url)
    hub.switches.quotas = {"resolvers": 4}
    refused = get_session().get(url)
    assert (refused.status_code, refused.headers["RateLimit"][:15]) == (429, '"resolvers";r=0')


@pytest.mark.parametrize("chunk", [None, 40])
def test_pull_request_from_upload_to_merge(hub, api, chunk):
    hub.switches.lfs_threshold, hub.switches.multipart_chunk = 100, chunk
    new = {"vocab.txt": b"c\n", "tokenizer.json": bytes(range(100))}
    operations = [CommitOperationAdd(path, content) for path, content in new.items()]
    made = api.create_commit(
        "acme/one", operations, commit_message="Fix", commit_description="Why", create_pr=True
    )
    assert [pr.num for pr in api.get_repo_discussions("acme/one", author="bot")] == [made.pr_num]
    assert api.get_discussion_details("acme/one", 1).events[0].content == "Why"
    hub.merge("acme/one", 1)
    assert hub.files("acme/one").items() >= new.items()
    assert b"tokenizer.json filter=lfs" in hub.files("acme/one")[".gitattributes"]


def test_lost_answer_lag_and_conflict(hub, api):
    hub.switches.listing_lag = 60
    hub.fail("commit", after=True, status=504)
    change = [CommitOperationAdd("vocab.txt", b"c\n")]
    with pytest.raises(HfHubHTTPError):
        api.create_commit("acme/one", change, commit_message="Fix", create_pr=True)
    assert not list(api.get_repo_discussions("acme/one"))
    hub.clock = lambda: time.time() + 61
    hub.push("acme/one", {"vocab.txt": "d\n"})
    assert api.get_discussion_details("acme/one", 1).conflicting_files == ["vocab.txt"]
    api.change_discussion_status("acme/one", 1, "closed", comment="Bye")
    assert [pr.status for pr in api.get_repo_discussions("acme/one")] == ["closed"]


def test_hub_in_its_own_process():
    with HubProcess(lambda built: built.add_repo("acme/one", FILES)) as remote:
        sha = remote.call("push", "acme/one", {"new.txt": "x"})
        assert get_session().get(f"{remote.endpoint}/api/models/acme/one").json()["sha"] == sha
        assert remote.get("counts")["info"] == 1

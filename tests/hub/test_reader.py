import asyncio
import gzip
from pathlib import Path

import pytest

from tests.crawl.support import CLEAN, fine_tune, quick_retries, snapshot, with_reader  # noqa: F401
from tokmend.core import limits
from tokmend.core.errors import TokmendError
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.targets import HubTarget
from tokmend.hub.listing import Query
from tokmend.settings import Settings
from tokmend.settings.scan import ScanSettings
from tokmend.targets.session import open_session

FILES = {**CLEAN, "spiece.model": b"pieces", "a b#c/vocab.txt": b"[UNK]\n", "config.json": b""}
WEIGHTS = {"model.safetensors": bytes(range(200))}


def contents(found):
    return {
        folder.path_of(name): Path(file.path).read_bytes()
        for folder in found.folders
        for name, file in folder.files.items()
    }


def refusal(typed):
    with pytest.raises(NotCheckedError) as raised:
        snapshot(typed)
    return raised.value.status, str(raised.value)


def listed(query):
    async def collect(reader):
        return [repo async for page in reader.pages(query) for repo in page.repos]

    return with_reader(collect)


@pytest.mark.parametrize(
    "switches",
    [{}, {"mirror": True, "tree_page_size": 2}, {"gzip": True}, {"sha256_ids": True}],
    ids=str,
)
def test_fetches_tokenizer_files_once_and_never_weights(hub, switches):
    vars(hub.switches).update(switches)
    repo = hub.add_repo("acme/m", FILES | WEIGHTS)
    found = snapshot("acme/m")
    assert contents(found) == FILES
    assert (found.repo, found.revision) == ("acme/m", repo.sha)
    assert found.folders[0].others == ("model.safetensors",)
    assert {request.revision for request in hub.requests("resolve", "tree")} == {repo.sha}
    assert snapshot("acme/m") == found
    assert len(hub.downloads) == len(FILES)


@pytest.mark.parametrize("etags", [True, False])
def test_a_server_without_trees_is_read_through_its_files(hub, etags):
    hub.switches.mirror = True
    hub.add_repo("acme/m", FILES)
    hub.fail("tree", status=404, times=None)
    if not etags:
        hub.fail("resolve", headers={"ETag": '"opaque"'}, times=None)
    assert contents(snapshot("acme/m")) == FILES


def test_a_push_during_the_read_is_not_mixed_in(hub):
    hub.add_repo("acme/m", CLEAN)
    hub.fail("resolve", call=lambda _: hub.push("acme/m", {"tokenizer.json": "{}"}))
    assert contents(snapshot("acme/m")) == CLEAN


def test_old_ids_revisions_and_paths(hub):
    hub.add_repo("gpt2", FILES)
    hub.rename("gpt2", "acme/gpt2")
    hub.open_pr("acme/gpt2", {"config.json": "{}"}, author="someone")
    assert snapshot("gpt2").repo == snapshot("ACME/GPT2").repo == "acme/gpt2"
    assert contents(snapshot("acme/gpt2@refs/pr/1"))["config.json"] == b"{}"
    assert list(contents(snapshot("hf://acme/gpt2/a b#c"))) == ["a b#c/vocab.txt"]
    assert snapshot("hf://acme/gpt2/tokenizer.json").only_file == "tokenizer.json"
    assert refusal("hf://acme/gpt2/absent") == ("not-found", "the repo has no absent")
    assert refusal("acme/gpt2@v9") == ("not-found", "the repo has no such revision")


@pytest.mark.parametrize("signed_in", [False, True])
def test_repos_that_cannot_be_read(hub, monkeypatch, signed_in):
    if signed_in:
        monkeypatch.setenv("HF_TOKEN", hub.add_account("bot"))
    hub.add_repo("acme/open", CLEAN)
    for name in ("gated", "private", "disabled"):
        hub.add_repo(f"acme/{name}", CLEAN, **{name: True})
    # The same files are now in the cache, which must not open the other repos.
    snapshot("acme/open")
    statuses = [refusal(f"acme/{name}")[0] for name in ("gated", "private", "disabled", "absent")]
    assert statuses == ["denied", "not-found", "denied", "not-found"]


def test_a_granted_repo_with_masked_hashes(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot"))
    hub.switches.mask_gated_lfs = True
    hub.add_repo("acme/m", FILES, gated=True, granted=("bot",))
    assert contents(snapshot("acme/m")) == FILES


def test_a_rejected_token_is_fatal_and_never_shown(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    hub.fail("info", status=401, message="Invalid credentials: hf_secret")
    with pytest.raises(TokmendError, match="rejects the token") as raised:
        snapshot("acme/m")
    assert not isinstance(raised.value, NotCheckedError)
    assert "hf_secret" not in str(raised.value)


def test_the_stored_login_goes_to_the_hub_alone(hub, monkeypatch, tmp_path):
    token = hub.add_account("bot", orgs=["acme"])
    (tmp_path / "token").write_text(f"{token}\r\n")
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "token"))
    hub.switches.page_size, hub.switches.link_origin = 1, hub.cdn_endpoint
    for name in "ab":
        hub.add_repo(f"acme/{name}", FILES, private=True)
    snapshot("acme/a")
    assert len(listed(Query(owner="acme"))) == 2
    assert {(r.kind == "cdn", r.token) for r in hub.log} == {(False, token), (True, None)}


def test_a_proxy_carries_the_requests(hub, monkeypatch):
    hub.add_repo("acme/m", CLEAN)
    monkeypatch.setenv("HF_ENDPOINT", hub.cdn_endpoint)
    monkeypatch.setenv("http_proxy", hub.endpoint)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name)
    hub.fail(None, status=403, message="seen by the proxy")
    assert "seen by the proxy" in refusal("acme/m")[1]
    assert hub.log[0].path.startswith(hub.cdn_endpoint)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("HF_HUB_OFFLINE", "1", "HF_HUB_OFFLINE is set"),
        ("HF_ENDPOINT", "127.0.0.1:1", "HF_ENDPOINT is not a URL"),
        ("HF_TOKEN", "“hf_a”", "characters that no token has"),
    ],
)
def test_an_unusable_environment(hub, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(TokmendError, match=message):
        snapshot("acme/m")
    assert not hub.log


FAULTS = {
    "cut": {"cut": 10},
    "dropped": {"drop": True},
    "busy": {"status": 503},
    "throttled": {"status": 429, "headers": {"Retry-After": "0"}},
    "short": {"body": CLEAN["tokenizer.json"][:-1]},
    "altered": {"body": CLEAN["tokenizer.json"][::-1]},
    "bomb": {"body": gzip.compress(bytes(20_000_000), 1), "headers": {"Content-Encoding": "gzip"}},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_download_is_retried_and_never_kept(hub, fault):
    hub.add_repo("acme/m", CLEAN)
    hub.fail("resolve-cache", file="tokenizer.json", times=None, **FAULTS[fault])
    status, reason = refusal("acme/m")
    assert status == "error"
    assert reason.startswith("cannot fetch tokenizer.json")
    hub.faults.clear()
    hub.fail("resolve-cache", file="tokenizer.json", times=2, **FAULTS[fault])
    assert contents(snapshot("acme/m")) == CLEAN


def test_answers_that_are_not_the_hubs(hub):
    hub.add_repo("acme/m", CLEAN)
    hub.fail("info", body=b"<html>Sign in to the network</html>", times=5)
    assert "not the Hub's JSON" in refusal("acme/m")[1]
    hub.fail("info", status=307, headers={"Location": "/api/models/acme/m"}, times=10)
    assert "redirects more than" in refusal("acme/m")[1]
    hub.fail("resolve", status=404)
    assert refusal("acme/m")[0] == "error"


def test_a_damaged_cache_file_is_fetched_again(hub):
    hub.add_repo("acme/m", CLEAN)
    cached = Path(snapshot("acme/m").folders[0].files["tokenizer.json"].path)
    cached.write_bytes(CLEAN["tokenizer.json"][::-1])
    assert contents(snapshot("acme/m")) == CLEAN


def test_an_oversize_file_is_refused_before_any_download(hub, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    hub.add_repo("acme/m", CLEAN)
    assert refusal("acme/m")[0] == "too-large"
    assert not hub.requests("resolve")


def test_shared_files_are_downloaded_once_within_the_concurrency(hub):
    hub.switches.latency = 0.01
    targets = [HubTarget(hub.add_repo(f"acme/{n}", fine_tune(n)).name) for n in range(12)]

    async def fetch_all():
        await asyncio.gather(*(session.fetch(target, None) for target in targets))

    with open_session(Settings(scan=ScanSettings(concurrency=4))) as session:
        session.run(fetch_all())
    assert len(hub.downloads) == len(CLEAN) + 12
    assert hub.peak_in_flight == 4


def test_ranges(hub):
    sha = hub.add_repo("acme/m", WEIGHTS).sha

    def read(start, length):
        return with_reader(lambda r: r.read_range("acme/m", sha, *WEIGHTS, start, length))

    hub.fail("cdn", cut=1)
    assert read(5, 3) == bytes([5, 6, 7])
    assert read(198, 10) == bytes([198, 199])
    assert read(500, 10) == b""
    hub.switches.ignore_range = True
    assert read(0, 2) == bytes([0, 1])
    with pytest.raises(NotCheckedError, match="ignores range"):
        read(5, 3)


def test_the_base_model_comes_from_the_listing_or_the_tags(hub):
    hub.add_repo("acme/m", CLEAN, base_model="lab/base", base_relation="adapter", downloads=7)
    for info in (*listed(Query()), with_reader(lambda reader: reader.repo_info("acme/m"))):
        assert (info.base_model, info.base_relation, info.downloads) == ("lab/base", "adapter", 7)


def test_a_listing_survives_a_server_that_lacks_a_field(hub):
    sha = hub.add_repo("acme/m", CLEAN).sha
    hub.fail("list", status=400)
    assert [repo.revision for repo in listed(Query())] == [sha]


def test_a_listing_that_never_ends_is_refused(hub):
    hub.fail("list", headers={"Link": '</api/models?limit=5>; rel="next"'}, times=None)
    with pytest.raises(NotCheckedError, match="circle"):
        listed(Query())

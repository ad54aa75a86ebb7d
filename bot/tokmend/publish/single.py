"""Open one patch that a user asked for by name, such as a rename. It needs no database."""

import hashlib

import msgspec

from tokmend.core.errors import RefusedError
from tokmend.core.patches import Patch
from tokmend.core.text import printable, shorten
from tokmend.hub.threads import Account, Thread
from tokmend.hub.writer import Failure, HubWriter, WriteError
from tokmend.publish import markers
from tokmend.publish.description import MAX_TITLE, describe_change
from tokmend.publish.session import HubSession
from tokmend.settings.publish import PublishSettings


class SinglePull(msgspec.Struct, frozen=True):
    url: str
    # False when the same patch was already open.
    is_new: bool


def open_patch(
    repo: str, revision: str, patch: Patch, title: str, *, branch: str = "main"
) -> SinglePull:
    """`revision` is the commit that the patch was verified on, and must be the branch's head."""
    digest = hashlib.sha256(msgspec.msgpack.encode(patch.files, order="sorted")).hexdigest()[:24]
    text = f"{describe_change(patch)}\n\n{markers.change_line(digest)}"
    with HubSession() as hub:
        account = hub.account(to_write=True)
        assert account
        head = hub.run(hub.reader.repo_info(repo, branch))
        if earlier := _earlier(hub, head.name, account, digest):
            if not earlier.is_live:
                raise RefusedError(f"this change was closed in {earlier.url}; reopen it there")
            return SinglePull(earlier.url, is_new=False)
        if head.revision != revision:
            raise RefusedError(
                f"the change was made on {revision}, which is not the head of {branch}"
            )
        writer = HubWriter(PublishSettings().timeout_seconds)
        upload = writer.upload(head.name, patch.files, branch)
        try:
            opened = writer.open_pull(upload, revision, shorten(printable(title), MAX_TITLE), text)
        except WriteError as error:
            if error.failure is not Failure.UNCLEAR:
                raise
            if landed := _earlier(hub, head.name, account, digest):
                return SinglePull(landed.url, is_new=True)
            advice = "The pull request may still appear; wait a few minutes before trying again."
            raise WriteError(error.failure, f"{error}. {advice}") from None
    return SinglePull(opened.url, is_new=True)


def _earlier(hub: HubSession, repo: str, account: Account, digest: str) -> Thread | None:
    own = hub.threads(repo, lambda t: account.is_named(t.author) and t.status != "merged")
    same = (thread for thread in own if markers.change_digest(thread) == digest)
    return max(same, key=lambda thread: thread.is_live, default=None)

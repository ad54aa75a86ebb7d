"""The only code that writes to the Hub."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from typing import Any

import huggingface_hub
from huggingface_hub import CommitInfo, CommitOperationAdd, HfApi, constants, get_session
from msgspec import Struct

from tokmend.core.containers import is_model_file
from tokmend.core.errors import TokmendError
from tokmend.core.text import printable, shorten
from tokmend.hub import environment

# The client has one session, and one set of switches, for the whole process.
_CLIENT_LOCK = threading.Lock()


class Failure(StrEnum):
    # These three did not take effect.
    REFUSED = "refused"
    DISCUSSIONS_OFF = "discussions-off"
    RATE_LIMITED = "rate-limited"
    # This one may have.
    UNCLEAR = "unclear"


class WriteError(TokmendError):
    def __init__(self, failure: Failure, reason: str, http_status: int | None = None) -> None:
        super().__init__(reason)
        self.failure = failure
        self.http_status = http_status


class Upload(Struct, frozen=True):
    """Files that are ready to be committed, once."""

    repo: str
    branch: str
    operations: list[CommitOperationAdd]


class Opened(Struct, frozen=True):
    number: int
    url: str


class HubWriter:
    """Every method raises WriteError, and none sends a commit or a status change twice."""

    def __init__(self, timeout_seconds: float) -> None:
        environment.require_online()
        if huggingface_hub.__version__.startswith("0."):
            raise TokmendError(
                "writing to the Hub needs huggingface_hub 1.0 or later; "
                "install tokmend in an environment of its own"
            )
        self._timeout = timeout_seconds
        self._api = HfApi(environment.endpoint(), user_agent=environment.USER_AGENT)
        self._tokens: set[str] = set()
        self._ignored: list[str] = []
        self.sent = 0

    def upload(self, repo: str, files: Mapping[str, bytes], branch: str) -> Upload:
        """Send the large files ahead. Owners see nothing of this, and it is safe to repeat."""
        if reason := unwritable(repo):
            raise WriteError(Failure.REFUSED, reason)
        if any(map(is_model_file, files)):
            raise WriteError(Failure.REFUSED, "tokmend never uploads a file that holds weights")
        self._ignored.clear()
        with self._calling() as token:
            operations = [CommitOperationAdd(path, content) for path, content in files.items()]
            self._api.preupload_lfs_files(
                repo,
                operations,
                token=token,
                revision=branch,
                create_pr=not branch.startswith("refs/pr/"),
                free_memory=False,
            )
        if self._ignored:
            # The client would leave the file out, and half a patch is not a verified patch.
            raise self._error(Failure.REFUSED, f"the repo's .gitignore excludes {self._ignored[0]}")
        return Upload(repo, branch, operations)

    def open_pull(self, upload: Upload, parent: str, title: str, description: str) -> Opened:
        commit = self._commit(upload, parent, title, description, create_pr=True)
        if commit.pr_num is None or commit.pr_url is None:
            raise WriteError(Failure.REFUSED, "the repo already has these changes")
        return Opened(commit.pr_num, commit.pr_url)

    def add_commit(self, upload: Upload, parent: str, subject: str) -> None:
        """Commit to a pull request's branch. The Hub refuses it unless `parent` is the head."""
        self._commit(upload, parent, subject, "", create_pr=False)

    def comment(self, repo: str, number: int, text: str) -> str:
        """Post a comment, and return its id."""
        with self._calling() as token:
            return self._api.comment_discussion(repo, number, text, token=token).id

    def edit_comment(self, repo: str, number: int, comment_id: str, text: str) -> None:
        with self._calling() as token:
            self._api.edit_discussion_comment(repo, number, comment_id, text, token=token)

    def close_pull(self, repo: str, number: int, comment: str) -> None:
        with self._calling() as token:
            self._api.change_discussion_status(repo, number, "closed", comment=comment, token=token)

    def _commit(
        self, upload: Upload, parent: str, subject: str, description: str, *, create_pr: bool
    ) -> CommitInfo:
        with self._calling() as token:
            return self._api.create_commit(
                upload.repo,
                upload.operations,
                commit_message=subject,
                commit_description=description,
                token=token,
                revision=upload.branch,
                parent_commit=parent,
                create_pr=create_pr,
            )

    @contextmanager
    def _calling(self) -> Iterator[str]:
        """Set the client up for one call, and then leave it as it was. Gives the token."""
        with _CLIENT_LOCK, ExitStack() as restore:
            session = get_session()
            hooks = {"request": self._before_request, "response": self._after_response}
            for owner, name, value in (
                # A Xet upload has no fallback, and plain LFS is the path that the tests cover.
                (constants, "HF_HUB_DISABLE_XET", True),
                # With telemetry on, the client also calls the endpoint that it saw when imported.
                (constants, "HF_HUB_DISABLE_TELEMETRY", True),
                (session, "event_hooks", {k: [*session.event_hooks[k], hooks[k]] for k in hooks}),
            ):
                restore.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            try:
                yield self._token()
            except TokmendError as error:
                raise self._error(Failure.REFUSED, str(error)) from None
            except Exception as error:
                raise self._classify(error) from None

    def _token(self) -> str:
        """Read anew each time, because tokens expire and are replaced."""
        if (token := environment.token()) is None:
            raise TokmendError("writing to the Hub needs a token; set HF_TOKEN")
        self._tokens.add(token)
        return token

    def _before_request(self, request: Any) -> None:
        if not _is_ours(request):
            return
        self.sent += 1
        steps = "connect", "read", "write", "pool"
        request.extensions["timeout"] = dict.fromkeys(steps, self._timeout)
        if request.headers.get("Authorization", "").removeprefix("Bearer ") in self._tokens:
            # The client would send it to whichever address the server names for an LFS check.
            del request.headers["Authorization"]
            hub, url = type(request.url)(self._api.endpoint), request.url
            if (url.scheme, url.host, url.port) == (hub.scheme, hub.host, hub.port):
                request.headers["Authorization"] = f"Bearer {self._token()}"

    def _after_response(self, response: Any) -> None:
        if not _is_ours(response.request):
            return
        # The client would sleep through up to five rate-limit windows, deaf to a request to stop.
        if response.status_code == 429:
            raise _RateLimitedError(response)
        if response.is_success and "/preupload/" in response.request.url.path:
            files = json.loads(response.read())["files"]
            self._ignored += [file["path"] for file in files if file.get("shouldIgnore")]

    def _classify(self, error: Exception) -> WriteError:
        """Whatever is not known to be a refusal may have taken effect."""
        response = getattr(error, "response", None)
        if response is None:
            return self._error(Failure.UNCLEAR, f"no clear answer ({type(error).__name__})")
        status = response.status_code
        message = response.headers.get("X-Error-Message") or getattr(error, "server_message", "")
        said = f"HTTP {status}: {message}" if message else f"HTTP {status}"
        if status == 429:
            return self._error(Failure.RATE_LIMITED, f"the Hub limits the rate ({said})")
        if "discussions are disabled" in said.lower():
            return self._error(Failure.DISCUSSIONS_OFF, "discussions are turned off")
        if 400 <= status < 500 and status not in (408, 499):
            return self._error(Failure.REFUSED, f"the Hub refuses ({said})")
        return self._error(Failure.UNCLEAR, f"no clear answer ({said}); it may still land", status)

    def _error(self, failure: Failure, reason: str, status: int | None = None) -> WriteError:
        for token in self._tokens:
            reason = reason.replace(token, "***")
        return WriteError(failure, shorten(printable(reason), 300), status)


def unwritable(repo: str) -> str | None:
    """Say why the client would refuse to write to a repo of this name, if it would."""
    if "--" in repo or ".." in repo:
        return "huggingface_hub cannot write to a repo whose id holds -- or ..; rename the repo"
    return None


def _is_ours(request: Any) -> bool:
    """Other threads share the session. The parts of a large file go without our name."""
    return request.method == "PUT" or environment.USER_AGENT in request.headers.get(
        "User-Agent", ""
    )


class _RateLimitedError(Exception):
    def __init__(self, response: Any) -> None:
        self.response = response

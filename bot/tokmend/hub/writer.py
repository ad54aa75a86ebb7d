"""The only code that writes to the Hub."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

import huggingface_hub
from huggingface_hub import CommitOperationAdd, HfApi, constants, get_session
from msgspec import Struct

from tokmend import __version__
from tokmend.core.errors import TokmendError
from tokmend.core.text import printable, shorten
from tokmend.hub import environment

# The client has one session for the whole process.
_HOOKS_LOCK = threading.Lock()


class Failure(StrEnum):
    # These three did not take effect.
    REFUSED = "refused"
    DISCUSSIONS_OFF = "discussions-off"
    RATE_LIMITED = "rate-limited"
    # This one may have.
    UNCLEAR = "unclear"


class WriteError(TokmendError):
    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__(reason)
        self.failure = failure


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
        self._token = environment.token()
        if self._token is None:
            raise TokmendError("writing to the Hub needs a token; set HF_TOKEN")
        # A Xet upload has no fallback, and plain LFS is the path that the tests cover.
        constants.HF_HUB_DISABLE_XET = True
        # With telemetry on, the client also calls the endpoint that it saw when imported.
        constants.HF_HUB_DISABLE_TELEMETRY = True
        self._api = HfApi(
            environment.endpoint(), self._token, library_name="tokmend", library_version=__version__
        )

    def upload(self, repo: str, files: Mapping[str, bytes], branch: str) -> Upload:
        """Send the large files ahead. Owners see nothing of this, and it is safe to repeat."""
        with self._calling():
            operations = [CommitOperationAdd(path, content) for path, content in files.items()]
            self._api.preupload_lfs_files(
                repo, operations, revision=branch, create_pr=True, free_memory=False
            )
        for operation in operations:
            # The client would leave the file out, and half a patch is not a verified patch.
            if getattr(operation, "_should_ignore", False):
                path = printable(operation.path_in_repo)
                raise WriteError(Failure.REFUSED, f"the repo's .gitignore excludes {path}")
        return Upload(repo, branch, operations)

    def open_pull(self, upload: Upload, parent: str, title: str, description: str) -> Opened:
        with self._calling():
            commit = self._api.create_commit(
                upload.repo,
                upload.operations,
                commit_message=title,
                commit_description=description,
                revision=upload.branch,
                parent_commit=parent,
                create_pr=True,
            )
        if commit.pr_num is None or commit.pr_url is None:
            raise WriteError(Failure.REFUSED, "the repo already has these changes")
        return Opened(commit.pr_num, commit.pr_url)

    def close_pull(self, repo: str, number: int, comment: str) -> None:
        with self._calling():
            self._api.change_discussion_status(repo, number, "closed", comment=comment)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        # The client replaces its session after a connection error, so it is set up each time.
        session = get_session()
        session.timeout = self._timeout
        hooks = {"request": self._keep_token_home, "response": _end_retries}
        with _HOOKS_LOCK:
            session.event_hooks = {k: [*session.event_hooks[k], hook] for k, hook in hooks.items()}
        try:
            yield
        except Exception as error:
            raise self._classify(error) from None
        finally:
            with _HOOKS_LOCK:
                left: dict[str, list[Any]] = {k: [*session.event_hooks[k]] for k in hooks}
                for kind, hook in hooks.items():
                    left[kind].remove(hook)
                session.event_hooks = left

    def _keep_token_home(self, request: Any) -> None:
        """The client would send it to whichever address the server names for an LFS check."""
        hub, url = type(request.url)(self._api.endpoint), request.url
        at_home = (url.scheme, url.host, url.port) == (hub.scheme, hub.host, hub.port)
        if not at_home and request.headers.get("Authorization") == f"Bearer {self._token}":
            del request.headers["Authorization"]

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
        return self._error(Failure.UNCLEAR, f"no clear answer ({said}); it may still land")

    def _error(self, failure: Failure, reason: str) -> WriteError:
        return WriteError(
            failure, shorten(printable(reason.replace(self._token or "", "***")), 300)
        )


class _RateLimitedError(Exception):
    def __init__(self, response: Any) -> None:
        self.response = response


def _end_retries(response: Any) -> None:
    """The client would sleep through up to five rate-limit windows, deaf to a request to stop."""
    if response.status_code == 429:
        raise _RateLimitedError(response)

"""What the Hub's error answers, and its silence, mean for a scan."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import aiohttp

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError

# The Hub's wording differs by kind of token: 'User Access Token "x" is expired' is one.
_BAD_TOKEN = re.compile(
    r"invalid (credentials|username or password)"
    r"|token\b.*\b(expired|revoked|invalid|disabled|verification failed)"
    r"|(expired|revoked|invalid)\b.*\btoken",
    re.IGNORECASE,
)


class HubRefusalError(NotCheckedError):
    """A final answer that is not a success."""

    def __init__(self, status: Status, reason: str, http_status: int) -> None:
        super().__init__(status, reason)
        self.http_status = http_status


class TransientError(Exception):
    """This attempt failed, and another may work."""


class ThrottledError(TransientError):
    """A 429."""


class TooSlowError(TransientError):
    """A body that has stalled, or only drips."""


def refusal(http_status: int, code: str, message: str, *, no_token: str | None) -> TokmendError:
    """Interpret an error answer. `no_token` says why none was sent, if none was.

    A plain TokmendError ends the run, because every other repo would fail in the same way.
    """
    said = f"HTTP {http_status}: {message}" if message else f"HTTP {http_status}"
    is_about_repo = code in ("GatedRepo", "RepoNotFound")
    if http_status == 401 and not no_token and not is_about_repo and _BAD_TOKEN.search(message):
        return rejected_token(said)
    if http_status == 402:
        return TokmendError(f"the account's download allowance is spent ({said})")
    if code == "GatedRepo":
        cause = no_token or "this account has no access"
        status, reason = Status.DENIED, f"the repo is gated, and {cause}"
    elif code == "RevisionNotFound":
        status, reason = Status.NOT_FOUND, "the repo has no such revision"
    elif http_status in (404, 410) or (http_status == 401 and (no_token or code == "RepoNotFound")):
        cause = no_token or "this token cannot see it"
        status, reason = Status.NOT_FOUND, f"no such repo, or it is private and {cause}"
    elif http_status in (401, 403, 451):
        status, reason = Status.DENIED, f"the Hub refuses access ({said})"
    else:
        status, reason = Status.ERROR, f"the Hub answers {said}"
    return HubRefusalError(status, reason, http_status)


def rejected_token(said: str) -> TokmendError:
    return TokmendError(
        f"the Hub rejects the token ({said}). Correct HF_TOKEN, or run `hf auth login`."
    )


def describe_failure(error: Exception) -> str:
    """Say why a request got no answer."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            text = f"cannot verify the certificate of {error.host}; set SSL_CERT_FILE to your CA"
        case aiohttp.ClientConnectorError():
            cause = error.strerror or error.os_error
            if type(error.os_error) is ConnectionRefusedError:
                cause = "connection refused"
            text = f"cannot connect to {error.host}:{error.port} ({cause})"
        case aiohttp.ClientHttpProxyError():
            text = f"the proxy answers HTTP {error.status}"
        case aiohttp.ClientResponseError() | aiohttp.InvalidURL():
            # Their own text holds the URL, which may be signed.
            text = "the server's answer is not valid HTTP"
        case aiohttp.ClientPayloadError():
            text = "the download was cut short"
        case TimeoutError():
            text = "the server does not answer in time"
        case _:
            text = str(error) or type(error).__name__
    return text


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the wait in seconds that an answer asks for."""
    if spent := re.search(r";\s*r=0\s*;\s*t=(\d{1,12})", headers.get("RateLimit", "")):
        return int(spent[1]) + 1
    value = headers.get("Retry-After", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None

"""Say which Hub to talk to, and how: its address, the token, proxies and certificates.

huggingface_hub is imported only where it is used, so that a local check does not wait for it.
"""

import math
import os
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from tokmend import __version__
from tokmend.core.errors import TokmendError
from tokmend.core.folders import is_plain_path

USER_AGENT = f"tokmend/{__version__} (tokenizer linter)"


def endpoint() -> str:
    """Return the Hub's base URL, without a closing slash."""
    url = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or "https://huggingface.co"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise TokmendError("HF_ENDPOINT is not a URL such as https://huggingface.co")
    return url


def require_online() -> None:
    if _is_set("HF_HUB_OFFLINE"):
        raise TokmendError("HF_HUB_OFFLINE is set, and this needs the Hub; unset it to go on")


def token() -> str | None:
    """Return the token that huggingface_hub would use, which renews a short-lived one."""
    from huggingface_hub import get_token

    try:
        found = get_token()
    except Exception as error:  # An unreadable file, or any failure of an OIDC exchange.
        raise TokmendError(f"cannot read the Hub token: {error}") from None
    if found and not (found.isascii() and found.isprintable()):
        raise TokmendError(
            "the Hub token holds characters that no token has; "
            "correct HF_TOKEN, or run `hf auth login`"
        )
    return found


def read_token() -> str | None:
    """Return the token to send with reads."""
    return None if _is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") else token()


def why_no_token() -> str:
    """Say, as a clause, why `read_token` gives none."""
    if _is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") and token():
        return "HF_HUB_DISABLE_IMPLICIT_TOKEN keeps the token from being sent"
    return "no token is set"


def patience() -> float:
    """Return the seconds for which a server may be silent."""
    with suppress(ValueError):
        if 0 < (seconds := float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", ""))) < math.inf:
            return seconds
    return 30


def cached_snapshot(repo: str, revision: str | None) -> Path | None:
    """Return the folder in which huggingface_hub has kept a repo's files, if it has."""
    from huggingface_hub import snapshot_download

    if not is_plain_path(revision or "main"):
        return None
    try:
        # With no pattern to match, a snapshot that lacks some files, such as the weights, will do.
        kept = snapshot_download(repo, revision=revision, local_files_only=True, allow_patterns=[])
    except (OSError, ValueError):
        return None
    return Path(kept)


def proxy_for(url: str) -> str | None:
    """Find the URL's proxy. aiohttp's `trust_env` would also send what .netrc holds."""
    parts = urlsplit(url)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    """Trust the system's authorities, and those that the usual variables name."""
    context = ssl.create_default_context()
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        bundle = os.environ.get(name)
        if bundle and bundle != os.environ.get("SSL_CERT_FILE"):
            try:
                context.load_verify_locations(
                    **{"capath" if Path(bundle).is_dir() else "cafile": bundle}
                )
            except OSError as error:
                raise TokmendError(f"cannot load the certificates in {name}: {error}") from None
    return context


def _is_set(name: str) -> bool:
    return os.environ.get(name, "").strip().upper() in ("1", "ON", "YES", "TRUE")

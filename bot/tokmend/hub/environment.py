"""Which Hub to talk to, and how, from the variables that huggingface_hub reads.

That library fixes them when it is imported, and importing it is slow, so they are read here.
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
from tokmend.core.user_files import read_typed

USER_AGENT = f"tokmend/{__version__} (tokenizer linter)"


def endpoint() -> str:
    """The Hub's base URL, without a closing slash."""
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
    """HF_TOKEN, or else the stored login."""
    given = os.environ.get("HF_TOKEN") or os.environ.get("HUGGING_FACE_HUB_TOKEN") or ""
    found = given.strip() or _stored_token()
    if os.environ.get("HF_OIDC_RESOURCE") or (not given and found.startswith("hf_oauth_")):
        # These are short-lived, and the library knows how to renew them.
        from huggingface_hub import get_token

        found = get_token() or ""
    if not (found.isascii() and found.isprintable()):
        raise TokmendError("the Hub token holds characters that no token has; check HF_TOKEN")
    return found or None


def read_token() -> str | None:
    """The token to send with reads."""
    return None if _is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") else token()


def why_no_token() -> str:
    """A clause for a message, when `read_token` gives none."""
    if _is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") and token():
        return "HF_HUB_DISABLE_IMPLICIT_TOKEN keeps the token from being sent"
    return "no token is set"


def patience() -> float:
    """The seconds for which a server may be silent."""
    with suppress(ValueError):
        if 0 < (seconds := float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", ""))) < math.inf:
            return seconds
    return 30


def cached_snapshot(repo: str, revision: str | None) -> Path | None:
    """The folder in which huggingface_hub has kept a repo's files, if it has."""
    cache = os.environ.get("HF_HUB_CACHE") or f"{_home()}/hub"
    kept = Path(os.path.expandvars(cache)).expanduser() / f"models--{repo.replace('/', '--')}"
    commit = revision or "main"
    if not is_plain_path(commit):
        return None
    with suppress(OSError, ValueError):
        commit = (kept / "refs" / commit).read_text().strip()
    return folder if os.path.isdir(folder := kept / "snapshots" / commit) else None  # noqa: PTH112


def proxy_for(url: str) -> str | None:
    """aiohttp's own `trust_env` would also read .netrc, which clashes with the token."""
    parts = urlsplit(url)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, and those that the usual variables name."""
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


def _home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.environ.get("HF_HOME") or f"{cache}/huggingface"


def _stored_token() -> str:
    path = os.path.expandvars(os.environ.get("HF_TOKEN_PATH") or f"{_home()}/token")
    # This runs for each request, and pathlib takes several times as long.
    exists = os.path.isfile(os.path.expanduser(path))  # noqa: PTH111, PTH113
    return read_typed(Path(path)).strip() if exists else ""


def _is_set(name: str) -> bool:
    return os.environ.get(name, "").strip().upper() in ("1", "ON", "YES", "TRUE")

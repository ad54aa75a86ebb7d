"""Post to a Slack-compatible webhook. Its URL is a secret, so no message repeats it."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import aiohttp
from yarl import URL

from tokmend.core.errors import TokmendError
from tokmend.hub import environment

TIMEOUT_SECONDS = 15.0


class Webhook:
    def __init__(self, url: str) -> None:
        try:
            self._url = URL(url.strip())
            valid = self._url.scheme in ("http", "https") and self._url.host
        except ValueError:
            valid = False
        if not valid:
            raise TokmendError(
                "the webhook URL is not valid; it must start with https:// or http://"
            )

    @classmethod
    def find(cls, configured: str | None) -> "Webhook | None":
        """Return the webhook that the environment, or else the settings, name."""
        url = os.environ.get("TOKMEND_WEBHOOK_URL", "").strip() or configured
        return cls(url) if url else None

    def post(self, text: str) -> None:
        """Post the text once, since a retry after a lost answer would post twice."""
        try:
            # The caller's thread may be running an event loop, as a notebook's is.
            with ThreadPoolExecutor(1) as thread:
                status = thread.submit(asyncio.run, self._post(text)).result()
        except TimeoutError:
            raise TokmendError(f"the webhook gave no answer in {TIMEOUT_SECONDS:.0f} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise TokmendError(f"cannot reach the webhook ({type(error).__name__})") from None
        if not 200 <= status < 300:
            raise TokmendError(f"the webhook answered with status {status}")

    async def _post(self, text: str) -> int:
        async with aiohttp.request(
            "POST",
            self._url,
            json={"text": text, "unfurl_links": False},
            headers={"User-Agent": environment.USER_AGENT},
            # Following one would turn the POST into a GET, and pass for a delivery.
            allow_redirects=False,
            proxy=environment.proxy_for(str(self._url.with_user(None))),
            ssl=environment.tls_context() if self._url.scheme == "https" else True,
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
        ) as response:
            return response.status

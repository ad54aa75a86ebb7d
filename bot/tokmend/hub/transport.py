"""Requests to the Hub: paced, retried, and redirected by hand so that the token stays home."""

import asyncio
import random
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from typing import TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from aiohttp import ClientResponse
from yarl import URL

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.limits import MB
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.text import printable, shorten
from tokmend.hub import environment
from tokmend.hub.bodies import chunks, read_up_to
from tokmend.hub.outage import Outage
from tokmend.hub.payloads import salvage
from tokmend.hub.quota import Bucket, Quota
from tokmend.hub.refusals import (
    HubRefusalError,
    ThrottledError,
    TooSlowError,
    TransientError,
    describe_failure,
    refusal,
    retry_after,
)

T = TypeVar("T")

ATTEMPTS = 5
FIRST_BACKOFF_SECONDS = 0.5
_OWN_ATTEMPTS: dict[type[Exception], int] = {ThrottledError: 10, TooSlowError: 2}
_CONNECT_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 3600
_MAX_REDIRECTS = 10
_MAX_JSON_BYTES = 128 * MB
_REDIRECTS = (301, 302, 303, 307, 308)


class Transport:
    def __init__(self, quota: Quota, concurrency: int) -> None:
        environment.require_online()
        self.quota = quota
        self.sent = 0
        self._endpoint = URL(environment.endpoint())
        self._token: str | None = None
        self._tokens_used: set[str] = set()
        self._renew_token()
        self._outages = {bucket: Outage(_backoff) for bucket in (quota.api, quota.resolvers)}
        self._slots = asyncio.Semaphore(concurrency)
        self._proxies: dict[URL, str | None] = {}

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": environment.USER_AGENT, "Accept-Encoding": "gzip"},
            timeout=aiohttp.ClientTimeout(total=1800, sock_connect=_CONNECT_SECONDS),
            max_field_size=65536,
        )

    async def close(self) -> None:
        await self._session.close()

    @property
    def outage(self) -> str | None:
        """Say why the Hub has been given up on, if it has."""
        return next(filter(None, (outage.reason for outage in self._outages.values())), None)

    @property
    def is_anonymous(self) -> bool:
        return not (self._token or self._endpoint.user)

    def url(self, path: str, query: list[tuple[str, str]] | None = None) -> URL:
        """Build a URL of the Hub. `path` is already percent-encoded."""
        suffix = f"?{urlencode(query)}" if query else ""
        return URL(f"{str(self._endpoint).rstrip('/')}{path}{suffix}", encoded=True)

    def file_url(self, repo: str, revision: str, path: str) -> URL:
        return self.url(f"/{quote(repo)}/resolve/{quote(revision, safe='')}/{quote(path)}")

    def is_hub(self, url: URL) -> bool:
        hub = self._endpoint
        return (url.scheme, url.raw_host, url.port) == (hub.scheme, hub.raw_host, hub.port)

    async def get_json(
        self, url: URL, shape: type[T], *, lenient: bool = False, attempts: int | None = None
    ) -> tuple[T, URL | None]:
        """Fetch one page, with the URL of the next. With `lenient`, an odd field is dropped."""

        async def read(response: ClientResponse) -> tuple[T, URL | None]:
            body = b"".join([chunk async for chunk in chunks(response, _MAX_JSON_BYTES)])
            try:
                page = salvage(body, shape) if lenient else msgspec.json.decode(body, type=shape)
            except (ValueError, RecursionError) as error:
                raise TransientError(f"the answer is not the Hub's JSON ({error})") from None
            return page, _next_page(response)

        return await self.request("GET", url, read, attempts=attempts)

    async def request(
        self,
        method: str,
        url: URL,
        read: Callable[[ClientResponse], Awaitable[T]],
        *,
        headers: Mapping[str, str] | None = None,
        accept: Callable[[ClientResponse], bool] = lambda response: False,
        attempts: int | None = None,
    ) -> T:
        """Give `read` the first success, or the first answer that `accept` takes.

        `read` may raise TransientError to have the request made again.
        """
        outage = self._outages[self._bucket(url) or self.quota.resolvers]
        failures: Counter[type[Exception]] = Counter()
        while True:
            async with outage.turn():
                if self.outage:
                    raise NotCheckedError(Status.ERROR, self.outage)
                try:
                    result = await self._follow(method, url, read, headers or {}, accept)
                except (aiohttp.ClientSSLError, aiohttp.InvalidURL) as error:
                    raise NotCheckedError(
                        Status.ERROR, self._clean(describe_failure(error))
                    ) from None
                except (TransientError, aiohttp.ClientError, OSError) as error:
                    kind, reason = _kind_of(error), self._clean(describe_failure(error))
                    outage.note_failure(self._subject(url), reason)
                except HubRefusalError:
                    outage.note_answer()
                    raise
                else:
                    outage.note_answer()
                    return result
            # An outage is no fault of this request, and has waits and a limit of its own.
            if outage.is_on:
                continue
            failures[kind] += 1
            tried = failures.total()
            if failures[kind] >= (attempts or _OWN_ATTEMPTS.get(kind, ATTEMPTS)):
                told = f"{reason}; tried {tried} times" if tried > 1 else reason
                raise NotCheckedError(Status.ERROR, told)
            await asyncio.sleep(_backoff(min(tried - 1, 5)))

    async def _follow(
        self,
        method: str,
        url: URL,
        read: Callable[[ClientResponse], Awaitable[T]],
        headers: Mapping[str, str],
        accept: Callable[[ClientResponse], bool],
    ) -> T:
        for _ in range(_MAX_REDIRECTS):
            bucket = self._bucket(url)
            async with self._send(method, url, headers, bucket) as response:
                if 200 <= response.status < 300 or accept(response):
                    return await read(response)
                # Reading a short body to its end keeps the connection for the next request.
                body = await read_up_to(response, 4096)
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    raise self._failure(response, body, bucket)
                url = location(response)
        raise NotCheckedError(Status.ERROR, f"the Hub redirects more than {_MAX_REDIRECTS} times")

    @asynccontextmanager
    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], bucket: Bucket | None
    ) -> AsyncIterator[ClientResponse]:
        if (origin := url.origin()) not in self._proxies:
            self._proxies[origin] = environment.proxy_for(str(origin))
        # The quota comes first, so that a spent bucket's requests leave the slots to the other's.
        if bucket:
            await bucket.acquire()
        async with AsyncExitStack() as held:
            answered = None
            try:
                await held.enter_async_context(self._slots)
                if bucket:
                    await bucket.sit_out_pause()
                if bucket and self._renew_token():
                    url = url.with_user(None)
                    headers = {**headers, "Authorization": f"Bearer {self._token}"}
                self.sent += 1
                request = self._session.request(
                    method,
                    url,
                    headers=headers,
                    allow_redirects=False,
                    proxy=self._proxies[origin],
                    ssl=self._tls if url.scheme == "https" else True,
                )
                async with asyncio.timeout(environment.patience()):
                    response = await held.enter_async_context(request)
                answered = response.headers if response.status < 500 else None
            finally:
                if bucket:
                    bucket.release(answered)
            yield response

    def _renew_token(self) -> str | None:
        """Read the token afresh, since it may expire. A file that is being rewritten is empty."""
        # Credentials in the endpoint's URL take the place of the token, as in huggingface_hub.
        if not self._endpoint.user and (token := environment.read_token()):
            self._token = token
            self._tokens_used.add(token)
        return self._token

    def _subject(self, url: URL) -> str:
        """Return the repo that a request is about, or else its path."""
        path = url.path.removeprefix(self._endpoint.path.rstrip("/")).removeprefix("/api/models")
        return "/".join(path.split("/")[:3])

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return environment.tls_context()

    def _bucket(self, url: URL) -> Bucket | None:
        if not self.is_hub(url):
            return None
        return self.quota.bucket_for(url.path.removeprefix(self._endpoint.path.rstrip("/")))

    def _failure(self, response: ClientResponse, body: bytes, bucket: Bucket | None) -> Exception:
        status = response.status
        if bucket is None:
            # A signed URL may have expired; another attempt gets a new one.
            return TransientError(f"{response.url.host} answers HTTP {status}")
        if status in (408, 429) or status >= 500:
            if (wait := retry_after(response.headers)) is not None:
                if wait > _LONGEST_PAUSE_SECONDS:
                    return TokmendError(f"the Hub asks to be left alone for {wait / 60:,.0f} min")
                bucket.pause(wait)
            kind = ThrottledError if status == 429 else TransientError
            return kind(f"the Hub answers HTTP {status}")
        message = response.headers.get("X-Error-Message") or _error_text(body)
        code = response.headers.get("X-Error-Code", "")
        sent = response.request_info.headers.get("Authorization")
        if status == 401 and self._renew_token() and sent != f"Bearer {self._token}":
            return TransientError("the token was replaced meanwhile")
        no_token = None if self._token else environment.why_no_token()
        return refusal(status, code, self._clean(message), no_token=no_token)

    def _clean(self, text: str) -> str:
        for token in self._tokens_used:
            text = text.replace(token, "***")
        return shorten(printable(text), 200)


def _backoff(doublings: int) -> float:
    return FIRST_BACKOFF_SECONDS * 2.0**doublings * random.uniform(0.5, 1)


def _kind_of(error: Exception) -> type[Exception]:
    return type(error) if type(error) in _OWN_ATTEMPTS else TransientError


def location(response: ClientResponse) -> URL:
    """Return where a redirect leads. A signed URL must keep its spelling."""
    try:
        written = quote(response.headers["Location"], safe="%/:=&?~#+!$,;'@()*[]")
        url = response.url.join(URL(written, encoded=True))
        if url.host and url.port and url.scheme in ("https", response.url.scheme):
            return url
    except ValueError:
        pass
    raise NotCheckedError(Status.ERROR, "the Hub redirects to a bad or insecure address")


def _next_page(response: ClientResponse) -> URL | None:
    """Return the next page's URL. Mirrors link upstream, so only the query is taken."""
    for link in ",".join(response.headers.getall("Link", ())).split("<")[1:]:
        address, _, parameters = link.partition(">")
        if "rel=next" in parameters.replace('"', "").replace(" ", "").lower():
            query = address.partition("?")[2]
            return URL(f"{response.url.with_query(None)}?{query}", encoded=True)
    return None


def _error_text(body: bytes) -> str:
    try:
        return str(msgspec.json.decode(body, type=dict)["error"])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError):
        return "" if body.lstrip().startswith(b"<") else body.decode(errors="replace").strip()

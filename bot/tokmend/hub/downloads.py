"""Bring single files, and parts of files, from the Hub."""

import asyncio
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Protocol
from weakref import WeakValueDictionary

from aiohttp import ClientResponse
from yarl import URL

from tokmend.core.findings import Status
from tokmend.core.folders import FileRef
from tokmend.core.limits import MAX_FILE_BYTES
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.bodies import chunks, read_up_to
from tokmend.hub.manifest import RemoteFile, content_id
from tokmend.hub.refusals import TransientError
from tokmend.hub.transport import Transport, location

_UNCOMPRESSED = {"Accept-Encoding": "identity"}


class IncomingBlob(Protocol):
    def write(self, chunk: bytes) -> None: ...

    def keep(self, content_id: str) -> FileRef | None:
        """Store what was written, unless it is not the content that the id names."""


class BlobStore(Protocol):
    def find(self, content_id: str) -> FileRef | None:
        """Return the stored file, if it is still intact."""

    def receive(self) -> AbstractContextManager[IncomingBlob]: ...

    def hold(self, content_ids: Iterable[str]) -> Callable[[], None]:
        """Keep these from eviction until the result is called."""


class Downloads:
    def __init__(self, transport: Transport, cache: BlobStore) -> None:
        self.count = 0
        self.bytes = 0
        self._transport = transport
        self._cache = cache
        self._under_way: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def identify(self, url: URL) -> tuple[RemoteFile, URL]:
        """Return a file's id from a HEAD request, and the URL that is nearest to its bytes."""

        async def read(response: ClientResponse) -> tuple[RemoteFile, URL]:
            headers = response.headers
            etag, size = headers.get("X-Linked-Etag"), headers.get("X-Linked-Size", "")
            # A redirect's length is its own, and a CDN's ETag is not the Hub's id.
            if response.status == 200:
                size = size or headers.get("Content-Length", "")
                etag = etag or (headers.get("ETag") if self._transport.is_hub(response.url) else "")
            file = RemoteFile(content_id(etag), int(size) if size.isdecimal() else None)
            onward = location(response) if "Location" in headers else url
            # A CDN's URL may be signed for HEAD alone.
            return file, onward if self._transport.is_hub(onward) else url

        return await self._transport.request(
            "HEAD",
            url,
            read,
            headers=_UNCOMPRESSED,
            accept=lambda response: response.status < 400 and "X-Linked-Etag" in response.headers,
        )

    async def fetch(self, file: RemoteFile, url: URL) -> FileRef:
        """Content that several repos want at once is downloaded by the first that may."""
        if not file.content_id:
            return await self._download(file, url)
        async with self._under_way.setdefault(file.content_id, asyncio.Lock()):
            return self._cache.find(file.content_id) or await self._download(file, url)

    async def read_range(self, url: URL, start: int, length: int) -> bytes:
        async def read(response: ClientResponse) -> bytes:
            if response.status == 416:
                return b""
            if response.status != 206:
                if start:
                    raise NotCheckedError(Status.ERROR, "the server ignores range requests")
                return await read_up_to(response, length)
            span = re.match(r"bytes (\d+)-(\d+)", response.headers.get("Content-Range", ""))
            content = await read_up_to(response, length)
            if span and int(span[1]) != start:
                raise TransientError("the server sends another range than was asked for")
            if span and len(content) < min(length, int(span[2]) - start + 1):
                raise TransientError("the download was cut short")
            return content

        return await self._transport.request(
            "GET",
            url,
            read,
            headers={**_UNCOMPRESSED, "Range": f"bytes={start}-{start + length - 1}"},
            accept=lambda response: response.status == 416,
        )

    async def _download(self, file: RemoteFile, url: URL) -> FileRef:
        async def read(response: ClientResponse) -> FileRef:
            received = 0
            with self._cache.receive() as incoming:
                async for chunk in chunks(response, MAX_FILE_BYTES):
                    received += len(chunk)
                    if file.size is not None and received > file.size:
                        raise TransientError(f"the download has more than its {file.size:,} bytes")
                    incoming.write(chunk)
                if file.size is not None and received < file.size:
                    raise TransientError("the download was cut short")
                if (kept := incoming.keep(file.content_id)) is None:
                    raise TransientError("the download does not match the Hub's hash")
            self.count += 1
            self.bytes += received
            return kept

        return await self._transport.request("GET", url, read)

"""Read an answer's body within limits of size and of speed."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from aiohttp import ClientResponse

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub import environment
from tokmend.hub.refusals import TooSlowError

# A body must bring this much, or end, within each HF_HUB_DOWNLOAD_TIMEOUT.
_LEAST_PROGRESS_BYTES = 16 * 1024


async def chunks(response: ClientResponse, limit: int) -> AsyncIterator[bytes]:
    """Yield the body, which may have `limit` bytes once it is decompressed."""
    received = 0
    async for chunk in _steadily(response):
        received += len(chunk)
        if received > limit:
            raise NotCheckedError(Status.ERROR, f"the Hub sends more than {limit:,} bytes")
        yield chunk


async def read_up_to(response: ClientResponse, length: int) -> bytes:
    content = bytearray()
    async with aclosing(_steadily(response)) as body:
        while len(content) < length and (chunk := await anext(body, b"")):
            content += chunk
    return bytes(content[:length])


async def _steadily(response: ClientResponse) -> AsyncGenerator[bytes]:
    clock, patience = asyncio.get_running_loop().time, environment.patience()
    deadline, received = clock() + patience, 0
    while not response.content.at_eof():
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await response.content.readany()
        except TimeoutError:
            reason = f"the server sends too slowly: {received:,} bytes in {patience:g} s"
            raise TooSlowError(reason) from None
        if (received := received + len(chunk)) >= _LEAST_PROGRESS_BYTES:
            deadline, received = clock() + patience, 0
        if chunk:
            yield chunk

"""Run coroutines side by side."""

import asyncio
from collections.abc import Awaitable, Iterable


async def gather_or_cancel(steps: Iterable[Awaitable[None]]) -> None:
    """Run the steps together, and cancel the others when one fails."""
    tasks = list(map(asyncio.ensure_future, steps))
    try:
        await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise

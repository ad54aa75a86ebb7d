"""Keep requests within the Hub's quota, as its RateLimit headers report it.

The Hub counts requests in fixed windows. A bucket spends what the window has left, down to
the share that is kept for the account's other work, and then waits for the next window.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress

DEFAULT_RESERVE = 0.05

_log = logging.getLogger(__name__)
_PARAMETER = re.compile(r";\s*([a-z]+)\s*=\s*(\d{1,12}(?:\.\d+)?)")
# The Hub gives whole seconds, so two readings of one window's end differ by up to this.
_ROUNDING = 1.0
_NOTICEABLE_WAIT = 10


class Bucket:
    """One of the Hub's request counters."""

    def __init__(self, name: str, reserve: float) -> None:
        self.name = name
        self.sent = 0
        # Requests a window, and its length in seconds; None until the Hub says.
        self.limit: float | None = None
        self.window: float | None = None
        self._reserve = reserve
        # None before the first answer in a window, and infinite while the server names no quota.
        self._remaining: float | None = None
        self._resets_at = math.inf
        self._rounds_down = False
        self._paused_until = 0.0
        self._in_flight = 0
        # Requests in flight, and those that wait for their turn.
        self._wanted = 0
        self._turn = asyncio.Lock()
        self._answered = asyncio.Event()

    @property
    def allowance(self) -> float:
        """Return the requests that tokmend may make in a whole window."""
        return self.limit - self._kept if self.limit else math.inf

    @property
    def spare(self) -> float:
        """Return the requests that can be sent without waiting for the next window."""
        if time.monotonic() < self._paused_until:
            return 0
        if self._remaining is None or time.monotonic() >= self._opens_at:
            return max(0, self.allowance - self._wanted)
        return max(0, self._remaining - self._kept - self._wanted)

    def seconds_for(self, requests: float) -> float:
        """Return how long the quota alone will hold back this many more requests."""
        if requests <= self.spare or not self.window or self._opens_at == math.inf:
            return 0
        whole_windows = math.ceil((requests - self.spare) / self.allowance) - 1
        return max(0, self._opens_at - time.monotonic()) + max(0, whole_windows) * self.window

    async def acquire(self) -> None:
        """Wait until a request may go. `release` must follow."""
        self._wanted += 1
        try:
            await self._take_turn()
        except BaseException:
            self._wanted -= 1
            raise

    async def _take_turn(self) -> None:
        async with self._turn:
            while (delay := self._delay()) > 0:
                if delay > _NOTICEABLE_WAIT and not self._in_flight:
                    _log.warning("Waiting %.0f s for the Hub's %s quota.", delay, self.name)
                self._answered.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(delay, 3600)):
                        await self._answered.wait()
            self._in_flight += 1
            self.sent += 1

    def release(self, headers: Mapping[str, str] | None) -> None:
        """Learn from an answer's headers; None when the Hub itself did not answer."""
        self._in_flight -= 1
        self._wanted -= 1
        self._answered.set()
        if headers is None:
            return
        policy = self._parameters(headers.get("RateLimit-Policy", ""))
        self.limit, self.window = policy.get("q") or self.limit, policy.get("w") or self.window
        state = self._parameters(headers.get("RateLimit", ""))
        if "r" in state and "t" in state:
            self._observe(state["r"], state["t"])
        elif self._remaining is None:
            self._remaining = math.inf

    def pause(self, seconds: float) -> None:
        """Hold every request back after a 429, then let one go first."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
        if self._remaining == math.inf:
            self._remaining = None

    async def sit_out_pause(self) -> None:
        """Wait out a pause that began after this request got its turn."""
        if (seconds := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(seconds)

    @property
    def _kept(self) -> int:
        limit = self.limit or 1
        return int(min(math.ceil(limit * self._reserve), limit - 1))

    @property
    def _opens_at(self) -> float:
        # Asking a moment early is harmless only while the old window has a request left.
        careful = self._rounds_down or not self._remaining
        return self._resets_at + (_ROUNDING if careful else 0)

    def _delay(self) -> float:
        now = time.monotonic()
        if now < self._paused_until:
            return self._paused_until - now
        if now >= self._opens_at:
            self._remaining, self._resets_at = None, math.inf
        if self._remaining is None:
            return math.inf if self._in_flight else 0
        return 0 if self._remaining - self._in_flight > self._kept else self._opens_at - now

    def _observe(self, remaining: float, seconds: float) -> None:
        self._rounds_down |= seconds == 0
        resets_at = time.monotonic() + seconds
        if self._remaining is None or resets_at > self._resets_at + 1.5 * _ROUNDING:
            self._remaining, self._resets_at = remaining, resets_at
        else:
            # Answers arrive out of order, so the lowest count is the latest.
            self._remaining = min(self._remaining, remaining)
            self._resets_at = min(self._resets_at, resets_at)

    def _parameters(self, header: str) -> dict[str, float]:
        items = header.split(",")
        item = next((item for item in items if f'"{self.name}"' in item), items[0])
        return {key: float(value) for key, value in _PARAMETER.findall(item)}


class Quota:
    def __init__(self, reserve: float = DEFAULT_RESERVE) -> None:
        self.api = Bucket("api", reserve)
        self.resolvers = Bucket("resolvers", reserve)

    def bucket_for(self, path: str) -> Bucket:
        """Return the bucket that a path below the endpoint is charged to."""
        is_api = path.startswith("/api/") and not path.startswith("/api/resolve-cache/")
        return self.api if is_api else self.resolvers

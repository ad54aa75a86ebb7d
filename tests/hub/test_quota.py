"""Whole five-minute windows, on an event loop whose clock jumps over every wait."""

import asyncio
import math
import random
import selectors
from types import SimpleNamespace

import pytest

from tokmend.hub import quota
from tokmend.hub.refusals import retry_after

LIMIT, WINDOW = 200, 300


class Clock(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every request waits for ever"
        self.now += timeout and timeout + 1e-6
        return []


@pytest.fixture
def run(monkeypatch):
    clock = Clock()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    monkeypatch.setattr(quota, "time", SimpleNamespace(monotonic=loop.time))
    yield loop.run_until_complete
    loop.close()


async def spend(bucket, requests, rounding=math.ceil, used_by_others=0):
    """The requests that each window was charged."""
    charged = {}
    chance = random.Random(1)

    async def lane(count):
        for _ in range(count):
            await bucket.acquire()
            await asyncio.sleep(chance.random() / 5)
            window, elapsed = divmod(asyncio.get_running_loop().time(), WINDOW)
            charged[window] = charged.get(window, used_by_others) + 1
            headers = {
                "RateLimit": f'"api";r={LIMIT - charged[window]};t={rounding(WINDOW - elapsed)}',
                "RateLimit-Policy": f'"fixed window";"api";q={LIMIT};w={WINDOW}',
            }
            await asyncio.sleep(chance.random() / 5)
            bucket.release(headers)

    await asyncio.gather(*(lane(requests // 25) for _ in range(25)))
    return charged


@pytest.mark.parametrize("rounding", [math.ceil, math.floor])
@pytest.mark.parametrize("reserve", [0, 0.05, 0.5])
@pytest.mark.parametrize("used_by_others", [0, 60])
def test_every_window_is_used_up_to_the_reserve(run, rounding, reserve, used_by_others):
    charged = run(spend(quota.Bucket("api", reserve), 750, rounding, used_by_others))
    allowance = LIMIT * (1 - reserve)
    first, *middle, _ = charged.values()
    assert len(charged) == max(charged) - min(charged) + 1
    # One early request is what shows that the server rounds down.
    assert allowance <= first <= min(allowance + 1, LIMIT)
    assert set(middle) == {allowance}


def test_the_estimate_matches_the_wait(run):
    async def estimate_and_measure():
        bucket, clock = quota.Bucket("api", 0.05), asyncio.get_running_loop().time
        await spend(bucket, 50)
        estimate, start = bucket.seconds_for(600), clock()
        await spend(bucket, 600)
        return estimate, clock() - start

    estimate, measured = run(estimate_and_measure())
    assert estimate == pytest.approx(measured, rel=0.02)


@pytest.mark.parametrize("header", ["", "nonsense", '"api";r=;t=x'])
def test_a_server_without_a_quota_is_not_paced(run, header):
    bucket = quota.Bucket("api", 0.05)
    run(bucket.acquire())
    bucket.release({"RateLimit": header})
    assert bucket.spare == math.inf


def test_requests_go_side_by_side_again_after_a_lone_429(run):
    async def recover():
        bucket = quota.Bucket("api", 0.05)
        await bucket.acquire()
        bucket.release({"RateLimit": '"api";r=0;t=20'})
        await bucket.acquire()
        bucket.release({})
        await asyncio.gather(bucket.acquire(), bucket.acquire())
        return asyncio.get_running_loop().time() - Clock.now

    assert run(recover()) == pytest.approx(21)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"RateLimit": '"api";r=0;t=9', "Retry-After": "2"}, 10),
        ({"RateLimit": '"api";r=5;t=9', "Retry-After": "2"}, 2),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "soon"}, None),
    ],
)
def test_the_wait_that_a_refusal_asks_for(headers, seconds):
    assert retry_after(headers) == seconds

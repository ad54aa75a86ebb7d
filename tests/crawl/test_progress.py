import asyncio
import time

from tokmend.crawl.progress import Progress
from tokmend.hub.quota import Quota


def test_the_estimate_follows_the_pace_and_admits_an_unknown_total():
    progress = Progress(Quota(), skipped=900, queued=100, finished=5, started=time.monotonic() - 60)
    assert progress.describe() == "905 of 1,000+ repos"
    progress.finished = 25
    assert progress.describe() == "925 of 1,000+ repos, at least 3 min left"


def test_a_quick_start_does_not_hide_the_wait_for_the_quota():
    quota = Quota(reserve=0)
    asyncio.run(quota.api.acquire())
    quota.api.release({"RateLimit": '"api";r=900;t=299', "RateLimit-Policy": '"api";q=1000;w=300'})
    quota.api.sent = 100
    progress = Progress(quota, queued=3500, finished=100, listing=False)
    assert progress.describe() == "100 of 3,500 repos, about 15 min left"

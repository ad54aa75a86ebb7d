"""Long scans: the use of the quota, and growth with the number of repos."""

import json
import time
from dataclasses import asdict

from benchmarks.scan import corpora
from benchmarks.scan.harness import LATENCY, STATIC, Row
from tests.loopback.server import LoopbackHub
from tests.support import FOUNDING, read_tree
from tokmend.hub.quota import DEFAULT_RESERVE

_SMALL = read_tree(FOUNDING / "merges-with-spaces"), read_tree(FOUNDING / "reserved-tokens")
# A tenth of the free plan's requests, in windows short enough to wait for.
_QUOTAS, _WINDOW, _WINDOWS = {"api": 100, "resolvers": 500}, 10, 3


def quota(bench):
    arrivals = {"api": [], "resolvers": []}

    def note(request):
        if request.kind != "cdn":
            bucket = "resolvers" if request.kind.startswith("resolve") else "api"
            arrivals[bucket].append(time.monotonic())

    with LoopbackHub(latency=LATENCY, quotas=_QUOTAS, window=_WINDOW) as hub:
        corpora.publish(hub, "acme", 560, corpora.fine_tune, [corpora.real_files("gpt2")])
        hub.fail(None, call=note, times=None)
        bench.scan(hub, "state", "acme", *STATIC)
    shares = {}
    for bucket, limit in _QUOTAS.items():
        count = round(_WINDOWS * limit * (1 - DEFAULT_RESERVE))
        seconds = arrivals[bucket][count] - arrivals[bucket][0]
        shares[bucket] = count / (limit * seconds / _WINDOW)
    throttled = sum(request.status == 429 for request in hub.log)
    used = ", ".join(f"{share:.0%} of {bucket}" for bucket, share in shares.items())
    met = min(shares.values()) >= 0.9 and not throttled
    result = f"{used}; {throttled} answered 429"
    return [Row("Quota used in a long scan", result, "at least 90%, no 429", met, shares)]


def large_vocabulary(bench):
    tokens = max(6000, bench.scaled(262_000))
    with LoopbackHub(keep_log=False) as hub:
        corpora.publish(hub, "acme", 4, _with_a_fix, [corpora.large_bpe(tokens)])
        run = bench.scan(hub, "state", "acme", "--workers", "2", sample_every=0.1)
    measure = f"Peak memory of two workers on vocabularies of {tokens:,} tokens"
    met = run.total_mb < 4000
    return [Row(measure, f"{run.total_mb:,.0f} MB", "under 4,000 MB", met, asdict(run))]


def _with_a_fix(files, number):
    """Cut a generating model's prompts. A scan proves that fix, beside the original tokenizer."""
    truncation = {"direction": "Right", "max_length": 64, "strategy": "LongestFirst", "stride": 0}
    tokenizer = json.loads(files["tokenizer.json"]) | {"truncation": truncation}
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
    changed = {"tokenizer.json": json.dumps(tokenizer), "config.json": json.dumps(config)}
    return corpora.distinct(files | changed, number)


def scale(bench):
    few, many = bench.scaled(10_000), bench.scaled(100_000)
    small, large = _whole_hub(bench, few), _whole_hub(bench, many)
    growth = (large.seconds / many) / (small.seconds / few)
    figures = {few: asdict(small), many: asdict(large)}
    return [
        Row(
            f"Time for {few:,} and {many:,} repos",
            f"{small.seconds:.0f} s and {large.seconds:.0f} s: {growth:.2f} times as long a repo",
            "linear, within 20%",
            growth <= 1.2,
            figures,
        ),
        Row(
            "Peak memory of all processes in those scans",
            f"{small.total_mb:,.0f} MB and {large.total_mb:,.0f} MB; in the coordinator "
            f"{small.coordinator_mb:.0f} MB and {large.coordinator_mb:.0f} MB",
            "flat, within 20%; coordinator under 250 MB",
            large.total_mb <= 1.2 * small.total_mb and large.coordinator_mb < 250,
        ),
    ]


def _whole_hub(bench, repos):
    """Without latency, and with small tokenizers, so that the coordinator's own cost shows."""
    with LoopbackHub(keep_log=False) as hub:
        corpora.publish(
            hub, "acme", repos, corpora.fine_tune, [_SMALL[0], *[{}] * 4, _SMALL[1], *[{}] * 4]
        )
        return bench.scan(hub, f"state-{repos}", "--all", sample_every=1)

"""A corpus of a million lines, against `encode_batch` and `decode_batch` on the same lines."""

import random
import subprocess
import sys

from benchmarks.scan import corpora
from benchmarks.scan.harness import STATIC, Row, environment
from tests.support import write_tree
from tokmend.tokenizer.probes import CODE_TEXTS, DIGIT_TEXTS, PLAIN_TEXTS, SCRIPT_TEXTS

_LINES = 1_000_000
# One that keeps every text, one that changes most on purpose, and one that loses many.
_MODELS = ("SmolLM2", "bert-base-uncased", "flan-t5-small")
_BASELINE = """
import itertools, sys, time
from tokenizers import Tokenizer
tokenizer = Tokenizer.from_file(sys.argv[1])
tokenizer.no_truncation()
tokenizer.no_padding()
with open(sys.argv[2], encoding="utf-8") as lines:
    while batch := [line[:-1] for line in itertools.islice(lines, 2000)]:
        tokenizer.decode_batch([encoding.ids for encoding in tokenizer.encode_batch(batch)])
print(time.process_time())
"""


def million_lines(bench):
    count = round(_LINES * bench.size)
    large, small = (_write_lines(bench.scratch / f"{n}.txt", n) for n in (count, count // 10))
    for name in _MODELS:
        folder = write_tree(bench.scratch / name, corpora.real_files(name))
        # A tenth of the lines keeps the part short. Only the last and costliest model gets all.
        baseline = _baseline_seconds(folder / "tokenizer.json", small, bench.home(name))
        run = bench.command(None, name, "encode", folder, "--corpus", small, *STATIC)
        measure = f"CPU for `encode --corpus` of {count // 10:,} lines under {name}: its own file"
        yield _time_row(measure, run.cpu_seconds, baseline)
    baseline = _baseline_seconds(folder / "tokenizer.json", large, bench.home(name))
    few, many = (
        bench.command(None, name, "encode", folder, "--corpus", path, *STATIC, sample_every=0.25)
        for path in (small, large)
    )
    measure = f"CPU for `encode --corpus` of {count:,} lines under {name}: its own file"
    yield _time_row(measure, many.cpu_seconds, baseline)
    yield Row(
        f"Peak memory of that for {count // 10:,} and {count:,} lines",
        f"{few.total_mb:.0f} MB and {many.total_mb:.0f} MB",
        "flat, within 20%",
        many.total_mb < 1.2 * few.total_mb,
    )
    run = bench.command(None, name, "encode", folder, "--corpus", large)
    yield _time_row("The same with the default loaders too", run.cpu_seconds, baseline)


def _write_lines(path, count):
    """Write lines of 8 to 24 words: mostly English, with some numbers, code and other scripts."""
    chance = random.Random(0)
    english, other = (
        " ".join(texts).split() for texts in (PLAIN_TEXTS, DIGIT_TEXTS + CODE_TEXTS + SCRIPT_TEXTS)
    )
    words = [*english * 20, *other]
    with path.open("w", encoding="utf-8") as stream:
        for _ in range(count):
            print(*chance.choices(words, k=chance.randint(8, 24)), file=stream)
    return path


def _baseline_seconds(tokenizer, corpus, home):
    command = [sys.executable, "-c", _BASELINE, tokenizer, corpus]
    return float(subprocess.check_output(command, env=environment(home)))


def _time_row(measure, ours, baseline):
    result = f"{ours:.1f} s against {baseline:.1f} s: {ours / baseline:.2f} times"
    figures = {"cpu_seconds": ours, "baseline_cpu_seconds": baseline}
    return Row(measure, result, "at most 2 times", ours <= 2 * baseline, figures)

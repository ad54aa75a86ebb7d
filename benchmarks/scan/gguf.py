"""The cost of one GGUF header, beside the `gguf` package's reader and ggufdoctor."""

import os
import random
import string
import subprocess
import sys
from pathlib import Path

from benchmarks.scan.harness import STATIC, Row
from tests.gguf.files import CONTROL, NORMAL, write_gguf
from tokmend.core.paths import cache_dir
from tokmend.tokenizer.byte_tokens import SYMBOLS

# As in Gemma 4, which has the largest header of llama.cpp's own vocabularies.
_TOKENS, _MERGES = 262_144, 515_000
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_OURS = """
import asyncio, os
from tokmend.tokenizer.formats.gguf.extract import read_extract
from tokmend.tokenizer.formats.gguf.header import parse_header
async def read(start, length):
    return os.pread(os.open(path, os.O_RDONLY), length, start)
def run():
    extract = asyncio.run(read_extract(read, os.path.getsize(path), {}))
    return [value.decode() for value in parse_header(extract).values.values()]
"""
_GGUF = "import gguf\nrun = lambda: gguf.GGUFReader(path)"
_DOCTOR = "from ggufdoctor.reader import read_gguf_file\nrun = lambda: read_gguf_file(path)"
_TIMED = """
import sys, time
path = sys.argv[1]
{}
started = time.process_time()
kept = run()
print(time.process_time() - started, flush=True)
__import__("os")._exit(0)
"""
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def header(bench):
    path = write_gguf(bench.scratch / "model.gguf", _keys(bench))
    size = f"a GGUF header of {(path.stat().st_size - 32 * bench.scaled(_TOKENS)) / 1e6:.0f} MB"
    doctor = _install_ggufdoctor()
    readers = {
        "tokmend": (sys.executable, _OURS),
        "`gguf.GGUFReader`": (sys.executable, _GGUF),
        "ggufdoctor's reader": (doctor, _DOCTOR),
    }
    for name, (python, code) in readers.items():
        output, _, peak = _run(bench, python, "-c", _TIMED.format(code), path)
        yield _row(f"CPU to read {size}: {name}", float(output), peak)
    commands = {
        "tokmend check": (Path(sys.executable).with_name("tokmend"), "check", *STATIC),
        "ggufdoctor": (doctor.with_name("ggufdoctor"), "--fail-on", "never"),
    }
    for name, command in commands.items():
        yield _row(f"CPU for all of `{name}` on that file", *_run(bench, *command, path)[1:])


def _install_ggufdoctor():
    folder, uv = cache_dir() / "benchmark-ggufdoctor", [sys.executable, "-m", "uv", "--quiet"]
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    install = ["pip", "install", "--compile-bytecode", "--python", python, "ggufdoctor==0.3.0"]
    subprocess.run([*uv, *install], check=True)
    return python


def _keys(bench):
    """A sound vocabulary of random words, in which most have two merges."""
    chance, markers = random.Random(0), ["<|im_start|>", "<|im_end|>"]
    tokens, stems, merges = dict.fromkeys(SYMBOLS), ["Ġ"], []
    while len(tokens) < bench.scaled(_TOKENS) - len(markers):
        stem, letter = chance.choice(stems), chance.choice(string.ascii_lowercase)
        if stem + letter not in tokens:
            tokens[stem + letter] = None
            stems.append(stem + letter)
            merges.append(f"{stem} {letter}")
    merges += [f"{stem[:2]} {stem[2:]}" for stem in stems if stem[3:]]
    return {
        "model": "gpt2",
        "pre": "qwen2",
        "tokens": [*markers, *tokens],
        "token_type": [CONTROL] * len(markers) + [NORMAL] * len(tokens),
        "merges": merges[: bench.scaled(_MERGES)],
        "eos_token_id": 1,
        "chat_template": _TEMPLATE,
    }


def _run(bench, *command):
    """Its output, the CPU of it and its children, and the peak memory of the largest."""
    environment = os.environ | {"XDG_CACHE_HOME": str(bench.scratch / "cache")}
    measured = [sys.executable, "-c", _MEASURED, *command]
    ended = subprocess.run(measured, env=environment, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{ended.stdout}{ended.stderr}")
    output, seconds, peak = ended.stdout.rsplit(maxsplit=2)
    return output, float(seconds), float(peak)


def _row(measure, seconds, peak):
    figures = {"cpu_seconds": seconds, "peak_mb": peak}
    return Row(measure, f"{seconds:.2f} s; {peak:,.0f} MB", figures=figures)

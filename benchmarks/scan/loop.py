"""The baseline: what a user would write. Usage: loop.py THREADS WARM_UP_COUNT REPO..."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import transformers
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer


def check(repo):
    folder = snapshot_download(repo, allow_patterns=["*.json", "*.txt", "*.model", "*.jinja"])
    assert AutoTokenizer.from_pretrained(folder).encode("Hello, world!")


threads, warm_up, repos = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
# Imports happen once however long the list is, so they stay out of the time that is scaled up.
for repo in repos[:warm_up]:
    check(repo)
started = time.monotonic()
with ThreadPoolExecutor(threads) as pool:
    list(pool.map(check, repos[warm_up:]))
seconds = (time.monotonic() - started) / len(repos[warm_up:])
print(json.dumps({"seconds_a_repo": seconds, "transformers": transformers.__version__}))

"""The baseline: what a user would write. Usage: loop.py WARM_UP_COUNT REPO..."""

import sys
import time

from huggingface_hub import snapshot_download
from transformers import AutoTokenizer


def check(repo):
    folder = snapshot_download(repo, allow_patterns=["*.json", "*.txt", "*.model", "*.jinja"])
    assert AutoTokenizer.from_pretrained(folder).encode("Hello, world!")


warm_up, repos = int(sys.argv[1]), sys.argv[2:]
# Imports happen once however long the list is, so they stay out of the time that is scaled up.
for repo in repos[:warm_up]:
    check(repo)
started = time.monotonic()
for repo in repos[warm_up:]:
    check(repo)
print((time.monotonic() - started) / len(repos[warm_up:]))

"""The baseline for many folders: load each once. Usage: load_each.py FOLDER...

It prints a line when its imports are done, and starts when it is sent one.
"""

import contextlib
import os
import sys

from transformers import AutoTokenizer

print("ready", flush=True)
sys.stdin.readline()
for folder in sys.argv[1:]:
    # Some real folders do not load.
    with contextlib.suppress(BaseException):
        AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
# A warm process would not pay for freeing everything.
os._exit(0)

"""Keep one warm observer for each release of transformers, and cache its answers by content."""

import fcntl
import hashlib
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

OBSERVER = Path(__file__).with_name("observe.py")
_ALSO_INSTALLED = ("sentencepiece", "protobuf", "jinja2", "pillow")
_ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"}


class Releases(ExitStack):
    """A release is installed and started only when the cache lacks one of its answers."""

    def __init__(self, cache):
        super().__init__()
        self._cache = cache
        self._observers = {}

    def observe(self, release, folder, files, request):
        """Return each consumer's observation. `files` are those that the consumers can read."""
        digest = hashlib.sha256(OBSERVER.read_bytes() + json.dumps([release, request]).encode())
        for path in sorted(files):
            with path.open("rb") as stream:
                digest.update(os.fsencode(path.relative_to(folder)))
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        cached = self._cache / "observations" / f"{digest.hexdigest()[:32]}.json"
        if not cached.exists():
            answer = self._ask(release, request | {"folder": str(folder.resolve())})
            cached.parent.mkdir(parents=True, exist_ok=True)
            partial = cached.with_suffix(f".{os.getpid()}")
            partial.write_text(answer)
            partial.replace(cached)
        return json.loads(cached.read_text())

    def _ask(self, release, request):
        if release not in self._observers:
            observer = subprocess.Popen(
                [self.install(release), "-I", OBSERVER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                env=os.environ | _ENVIRONMENT,
            )
            self._observers[release] = self.enter_context(observer)
        observer = self._observers[release]
        print(json.dumps(request), file=observer.stdin, flush=True)
        if not (answer := observer.stdout.readline()):
            sys.exit(f"the observer of transformers {release} died on {request['folder']}")
        return answer

    def install(self, release):
        home = self._cache / f"transformers-{release}"
        python, uv = home / "bin/python", [sys.executable, "-m", "uv", "--quiet"]
        self._cache.mkdir(parents=True, exist_ok=True)
        with (self._cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / "installed").exists():
                packages = [f"transformers=={release}", *_ALSO_INSTALLED]
                subprocess.run([*uv, "venv", "--clear", "-p", sys.executable, home], check=True)
                subprocess.run([*uv, "pip", "install", "-p", python, *packages], check=True)
                (home / "installed").touch()
        return python

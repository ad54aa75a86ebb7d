"""Judge folders with real loaders. Nothing here shares code with tokmend."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

RAW = "raw"
_OBSERVER = Path(__file__).with_name("observe.py")
_ALSO_INSTALLED = ("sentencepiece", "protobuf", "jinja2")
_NOT_THE_FOLDERS_FAULT = ("trust_remote_code", "ImportError", "ModuleNotFoundError")


@dataclass(frozen=True)
class Judgement:
    # By loader, what observe.py gave. `raw` is tokenizer.json under the tokenizers library.
    seen: dict[str, dict]
    # Each symptom, with the loaders that show it.
    symptoms: dict[str, tuple[str, ...]]
    # False for a folder that needs its own code, or a further package.
    judged: bool

    @property
    def working(self):
        return {loader: each["ids"] for loader, each in self.seen.items() if "ids" in each}

    @property
    def chat_differs(self):
        chats = (each.get(key) for each in self.seen.values() for key in ("chat", "raw chat"))
        return len({tuple(ids) for ids in chats if ids}) > 1

    @property
    def broken(self):
        return self.judged and bool(self.symptoms)


def judge(folders, specs, cache):
    """A Judgement for each folder, by its name. `specs` are releases of transformers."""
    digests = {folder: _digest(folder) for folder in folders}
    seen = {folder: {} for folder in folders}
    for loader in (RAW, *specs):
        spec = specs[-1] if loader == RAW else loader
        wanted = [f for f in folders if loader != RAW or (f / "tokenizer.json").exists()]
        paths = {f: cache / f"{digests[f]}-{spec}{'-raw' * (loader == RAW)}.json" for f in wanted}
        _observe(loader, spec, {f: path for f, path in paths.items() if not path.exists()})
        for folder, path in paths.items():
            seen[folder][loader] = json.loads(path.read_text())
    return {folder.name: _judgement(folder, seen[folder]) for folder in folders}


def _digest(folder):
    digest = hashlib.sha256(_OBSERVER.read_bytes())
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as stream:
            digest.update(os.fsencode(path.relative_to(folder)))
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]


def _observe(loader, spec, pending):
    """Write each folder's observation to its path. A folder that kills the loader fails to load."""
    packages = [f"--with={each}" for each in (spec, *_ALSO_INSTALLED)]
    python = [sys.executable, "-m", "uv", "run", "-q", "--isolated", "--no-project", *packages]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false"}
    if pending:
        subprocess.run([*python, "python", "-c", "pass"], check=True)
    while pending:
        answers = subprocess.run(
            [*python, "python", "-I", _OBSERVER, loader],
            input="".join(json.dumps(str(folder.resolve())) + "\n" for folder in pending),
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
        ).stdout.splitlines()
        died = json.dumps({"failure": "load", "error": "the process died"})
        for folder, answer in zip(list(pending), [*answers, died], strict=False):
            path = pending.pop(folder)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(answer)


def _judgement(folder, seen):
    failed = {loader: each for loader, each in seen.items() if "failure" in each}
    working = {loader: each for loader, each in seen.items() if loader not in failed}
    symptoms = {f"{each['failure']}:{loader}": (loader,) for loader, each in failed.items()}
    for (one, first), (other, second) in combinations(working.items(), 2):
        if first["ids"] != second["ids"]:
            kind = "ids" if first["bare"] != second["bare"] else "specials"
            symptoms[f"{kind}:{one}/{other}"] = (one, other)
    if random := tuple(loader for loader, each in working.items() if each["random"]):
        symptoms["random-ids"] = random
    config = _json(folder / "config.json")
    rows = config.get("vocab_size") if "CTC" not in str(config.get("architectures")) else None
    highest = {k: max(i for ids in [[0], *e["ids"]] for i in ids) for k, e in working.items()}
    if beyond := tuple(k for k, top in highest.items() if isinstance(rows, int) and top >= rows):
        symptoms["beyond-vocab"] = beyond
    excused = any(w in each["error"] for each in failed.values() for w in _NOT_THE_FOLDERS_FAULT)
    return Judgement(seen, symptoms, not excused)


def _json(path):
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}

"""Random edits of the kind that people make to a tokenizer's small files."""

import json
import subprocess

from benchmarks.accuracy.files import PLAIN_PROBES
from benchmarks.accuracy.releases import OBSERVER
from tests.rules.cases import BASES
from tests.support import read_tree, write_tree

_TYPED_IN = {
    "model_max_length": 2048,
    "add_prefix_space": True,
    "do_lower_case": True,
    "add_bos_token": True,
    "padding_side": "left",
    "additional_special_tokens": ["<extra>"],
    "extra_special_tokens": {"image_token": "<image>"},
    "model_input_names": ["input_ids"],
    "split_special_tokens": False,
    "pad_token_id": 0,
    "add_special_tokens": True,
    "pad": True,
    "tokenizer_file": "tokenizer.json",
    "vocab_file": "vocab.txt",
    "merges": "merges.txt",
    "hidden_size": 65,
}


def sound_folders():
    """The base repos, and two as older releases of transformers saved them."""
    found = {path.name: read_tree(path) for path in sorted(BASES.iterdir())}
    bert, bpe = dict(found["bert"]), dict(found["byte-bpe"])
    model = json.loads(bpe.pop("tokenizer.json"))["model"]
    merges = (each if isinstance(each, str) else " ".join(each) for each in model["merges"])
    bpe["vocab.json"] = json.dumps(model["vocab"]).encode()
    bpe["merges.txt"] = "".join(f"{line}\n" for line in ("#version: 0.2", *merges)).encode()
    config = json.loads(bpe["tokenizer_config.json"]) | {"tokenizer_class": "GPT2Tokenizer"}
    bpe["tokenizer_config.json"] = json.dumps(config).encode()
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("cls", "sep", "pad", "unk")}
    bert["special_tokens_map.json"] = json.dumps(roles).encode()
    return found | {"old-bert": bert, "old-bpe": bpe}


def edit_at_random(random, files, directory):
    """Write the folder with one edit. Returns the name of the edited file."""
    small = [name for name in sorted(files) if name.endswith(("config.json", "map.json", "s.txt"))]
    name = random.choice([*small, "tokenizer_config.json"])
    edit = _edit_lines if name.endswith(".txt") else _edit_json
    write_tree(directory, files | {name: edit(random, files[name].decode())})
    return name


def _edit_lines(random, text):
    lines = text.splitlines()
    index = random.randrange(1, len(lines))
    line = lines[index]
    lines[index] = random.choice(["", f"{line} x", line.replace(" ", ""), f"{line}zq", "# note"])
    return "\n".join(lines) + "\n"


def _edit_json(random, text):
    data = json.loads(text)
    if random.random() < 0.1:
        text = json.dumps(data, indent=2)
        return random.choice([f"\ufeff{text}", f"{text[:-2]},\n}}", text.replace('"', "'", 2)])
    parent, key = data, random.choice(sorted(data))
    if random.random() < 0.4:
        key = random.choice(sorted(_TYPED_IN))
        data[key] = json.loads(json.dumps(_TYPED_IN[key]))
    while isinstance(parent[key], dict) and parent[key] and random.random() < 0.8:
        parent, key = parent[key], random.choice(sorted(parent[key]))
    value = parent[key]
    quoted = f"{value}s" if isinstance(value, str) else json.dumps(value)
    parent[key] = random.choice([value, quoted, quoted, [value], None, 2, True, ""])
    return json.dumps(data, indent=2)


def stopped_by(python, directories):
    """The folders that a transformers cannot use, by the accuracy benchmark's own judge."""
    request = {"consumers": ["auto"], "probes": PLAIN_PROBES}
    asked = "".join(json.dumps(request | {"folder": str(path)}) + "\n" for path in directories)
    command = [python, "-I", OBSERVER]
    answers = subprocess.run(command, input=asked, capture_output=True, text=True, check=True)
    seen = zip(directories, map(json.loads, answers.stdout.splitlines()), strict=True)
    return {directory for directory, answer in seen if "failure" in answer["auto"]}

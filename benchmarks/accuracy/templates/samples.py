"""Gather the distinct chat templates of some folders, and copy them for tokmend to change."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

_GENERATION_TAG = re.compile(r"\{%([-+]?)\s*(?:end)?generation\s*([-+]?)%\}")
_FILE = "chat_template.jinja"
_FOR_TRAINING = "_training.jinja"


@dataclass(frozen=True)
class Sample:
    # A lone .jinja file, or a tokenizer's folder.
    path: Path
    text: str
    tokens: dict
    # The same template with the `generation` tags that its maintainers wrote.
    model: str | None = None

    @property
    def name(self):
        return self.path.name.removesuffix(".jinja")

    def copy_into(self, folder):
        """Return the copy, which is a target for tokmend."""
        copy = folder / self.name
        if self.path.is_dir():
            return shutil.copytree(self.path, copy, copy_function=shutil.copyfile)
        copy.mkdir(parents=True)
        (copy / _FILE).write_text(self.text)
        return copy / _FILE


def gather(sources):
    samples = {}
    for path in (path for source in sources for path in sorted(source.iterdir())):
        if not path.name.endswith(_FOR_TRAINING) and (text := template_of(path)):
            samples.setdefault(text.strip(), _sample(path, text))
    return list(samples.values())


def template_of(path):
    """Return the template that transformers takes for a chat without tools, if there is one."""
    if (file := path / _FILE if path.is_dir() else path).suffix == ".jinja" and file.exists():
        return file.read_text()
    template = _config(path).get("chat_template")
    if isinstance(template, list):
        return {entry["name"]: entry["template"] for entry in template}.get("default")
    return template


def _sample(path, text):
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    for name, token in _config(path).items():
        if name.endswith("_token") and isinstance(token, str | dict):
            tokens[name] = token if isinstance(token, str) else token["content"]
    if path.is_dir():
        return Sample(path, text, tokens)
    if (for_training := path.with_name(path.stem + _FOR_TRAINING)).exists():
        return Sample(path, text, tokens, for_training.read_text())
    # A comment strips whitespace as the tag did.
    untagged = _GENERATION_TAG.sub(r"{#\1 \2#}", text)
    return Sample(path, untagged, tokens, text if untagged != text else None)


def _config(path):
    try:
        return json.loads((path / "tokenizer_config.json").read_bytes())
    except (OSError, ValueError):
        return {}

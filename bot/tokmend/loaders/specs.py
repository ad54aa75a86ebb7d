"""What `--runtime` accepts. Only these parts of what a user types reach uv's command line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from typing import cast

from tokmend.core.errors import TokmendError, unknown_name
from tokmend.core.loaders import Library, Version, parse_version

_V4, _V5 = "transformers==4.57.6", "transformers==5.27.1"
_SLOW = "transformers-slow"

NAMED_SETS = {
    "mainstream": ("tokenizers==1.0.0", _V4, _V5),
    "transformers-4-to-5": (_V4, _V5),
    "all": (
        "tokenizers==0.19.1",
        "tokenizers==1.0.0",
        _V4,
        f"{_SLOW}==4.57.6",
        _V5,
        "sentencepiece",
    ),
}
_EXAMPLES = {
    "tokenizers": "0.19.1",
    "transformers": "4.57.6",
    _SLOW: "4.57.6",
    "sentencepiece": "0.2.0",
}
_OLDEST: dict[Library, Version] = {
    "tokenizers": (0, 13),
    "transformers": (4,),
    "sentencepiece": (0, 1, 98),
}
_NAME = re.compile(r"[\w-]*", re.ASCII)
_PIN = re.compile(r"\s*==\s*v?(\d{1,4}(?:\.\d{1,4}){0,2})((?:a|b|rc|\.post)\d{1,4})?", re.ASCII)


@dataclass(frozen=True)
class Spec:
    typed: str
    library: Library
    # With three numbers, such as `4.57.0` or `5.0.0rc1`.
    release: str
    slow: bool = False

    @property
    def version(self) -> Version:
        return parse_version(self.release) or ()


def parse_specs(typed: Iterable[str]) -> list[Spec]:
    """Expand commas and named sets. A loader that is named twice keeps its first spelling."""
    specs: dict[tuple[str, str, bool], Spec] = {}
    for text in typed:
        # An empty value, as from an unset variable, must not pass for "no runtimes".
        for word in [each.strip() for each in text.split(",") if each.strip()] or [""]:
            for spec in map(parse_spec, NAMED_SETS.get(_folded(word), [word])):
                specs.setdefault((spec.library, spec.release, spec.slow), spec)
    return list(specs.values())


def parse_spec(typed: str) -> Spec:
    text = _folded(typed)
    pin = _NAME.sub("", text, count=1)
    name = text.removesuffix(pin)
    if name not in _EXAMPLES:
        hint = f"Use a spec such as {_V4}, or one of the sets {', '.join(NAMED_SETS)}."
        raise unknown_name("runtime", name or typed, [*_EXAMPLES, *NAMED_SETS], hint)
    if name == "sentencepiece" and not pin:
        pin = f"=={metadata.version(name)}"
    if not (match := _PIN.fullmatch(pin)):
        raise TokmendError(
            f"runtime '{typed}' needs one exact version, as in {name}=={_EXAMPLES[name]}"
        )
    numbers = [*map(int, match[1].split(".")), 0, 0][:3]
    release = ".".join(map(str, numbers)) + (match[2] or "")
    spec = Spec(typed, cast(Library, name.removesuffix("-slow")), release, slow=name == _SLOW)
    if spec.version < _OLDEST[spec.library]:
        oldest = ".".join(map(str, _OLDEST[spec.library]))
        raise TokmendError(f"runtime '{typed}' is too old: tokmend runs {name} from {oldest} on")
    if spec.slow and spec.version >= (5,):
        raise TokmendError(f"runtime '{typed}' does not exist: only version 4 has slow tokenizers")
    return spec


def _folded(typed: str) -> str:
    return typed.strip().lower().replace("_", "-")

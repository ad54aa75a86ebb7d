"""What `--runtime` accepts. Only these parts of what a user types reach uv's command line."""

import re
from collections.abc import Iterable

from tokmend.core.errors import TokmendError, unknown_name
from tokmend.loaders.backend import Spec
from tokmend.loaders.backends import all_backends

_V4, _V5 = "transformers==4.57.6", "transformers==5.27.1"

DEFAULT, NONE, ALL = "default", "none", "all"
# On disk.
DEFAULT_MEGABYTES = {_V4: 165, _V5: 135}

NAMED_SETS = {
    DEFAULT: (_V4, _V5),
    NONE: (),
    "mainstream": ("tokenizers==1.0.1", _V4, _V5),
    "transformers-4-to-5": (_V4, _V5),
    "deployment": (_V4, _V5, "transformers.js", "minijinja", "llama.cpp"),
    # And every loader that needs no version: see `_specs_in`.
    ALL: ("tokenizers==0.19.1", "tokenizers==1.0.1", _V4, "transformers-slow==4.57.6", _V5),
}
_NAME = re.compile(r"[\w.-]*", re.ASCII)
_PIN = re.compile(r"\s*==\s*v?(\d{1,4}(?:\.\d{1,4}){0,2})((?:a|b|rc|\.post)\d{1,4})?", re.ASCII)
# What `pinning` calls a wheel that it has installed. No index has such a release.
_BUILT = re.compile(r"==(\d[\w.]{0,40}\+[0-9a-f]{12})", re.ASCII)


def parse_specs(typed: Iterable[str]) -> list[Spec]:
    """Expand commas and named sets. A loader that is named twice keeps its first spelling."""
    specs: dict[tuple[str, str], Spec] = {}
    # An empty value, as from an unset variable, must not pass for "no runtimes".
    words = [word for text in typed for word in _words(text) or [""]]
    for word in words:
        for spec in map(parse_spec, _specs_in(word)):
            specs.setdefault((spec.backend.name, spec.release), spec)
    if specs and NONE in map(_folded, words):
        raise TokmendError(f"runtime '{NONE}' cannot be given together with a loader")
    return list(specs.values())


def _specs_in(word: str) -> list[str]:
    specs = list(NAMED_SETS.get(_folded(word), [word]))
    if _folded(word) == ALL:
        specs += (
            name for name, backend in all_backends().items() if backend.default_release is not None
        )
    return specs


def parse_spec(typed: str) -> Spec:
    text, backends = _folded(typed), all_backends()
    pin = _NAME.sub("", text, count=1)
    name = text.removesuffix(pin)
    if not (backend := backends.get(name)):
        hint = f"Use a spec such as {_V4}, or one of the sets {', '.join(NAMED_SETS)}."
        raise unknown_name("runtime", name or typed, [*backends, *NAMED_SETS], hint)
    if not pin and backend.default_release is not None:
        return Spec(typed, backend, backend.default_release)
    if built := _BUILT.fullmatch(pin):
        return _supported(Spec(typed, backend, built[1]))
    if not (match := _PIN.fullmatch(pin)):
        example = f"{name}=={backend.example}"
        raise TokmendError(f"runtime '{typed}' needs one exact version, as in {example}")
    numbers = [*map(int, match[1].split(".")), 0, 0][:3]
    return _supported(Spec(typed, backend, ".".join(map(str, numbers)) + (match[2] or "")))


def _supported(spec: Spec) -> Spec:
    if refusal := spec.backend.refusal(spec.version):
        raise TokmendError(f"runtime '{spec.typed}' {refusal}")
    return spec


def lasting_name(spec: str) -> str:
    """Name a loader for the database. A default one keeps its name when its pin moves."""
    return f"{DEFAULT} {spec.partition('.')[0]}" if spec in NAMED_SETS[DEFAULT] else spec


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _folded(typed: str) -> str:
    return typed.strip().lower().replace("_", "-")

"""Names for the libraries that load tokenizers, and for ranges of their versions."""

import re
from enum import StrEnum

from msgspec import Struct

Version = tuple[int, ...]


class Consumer(StrEnum):
    """A way in which users open a repo with a loader."""

    # The library's usual way, which in transformers is `AutoTokenizer`.
    AUTO = "the usual way"
    NAMED_CLASS = "a class, called directly"
    SLOW = "use_fast=False"
    FILE = "tokenizer.json alone"
    PROCESSOR = "the processor"
    SENTENCE_TRANSFORMERS = "sentence-transformers"
    CLASSIFIER = "a classifier"


class Runtime(Struct, frozen=True, kw_only=True):
    """One real loader, installed and ready to be probed."""

    # As the user typed it, or as the named set lists it.
    spec: str
    library: str
    version: Version
    slow: bool = False
    # The version of tokenizers that does the work, if any does.
    tokenizers: Version | None = None
    # The interpreter of its environment, or the program itself, on this machine.
    python: str = ""
    # Further folders of packages that it can import.
    addons: tuple[str, ...] = ()
    consumer: Consumer = Consumer.AUTO
    # The class that `Consumer.NAMED_CLASS` calls.
    class_name: str = ""

    @property
    def is_built_in(self) -> bool:
        """Whether it is tokmend's own stand-in, which needs no install."""
        return not self.python


class Loaders(Struct, frozen=True):
    """The loaders that a defect hurts: versions from `since` up to, not including, `below`.

    A range of tokenizers also covers the fast transformers that run on those versions.
    """

    library: str
    since: Version = ()
    below: Version | None = None
    slow: bool | None = None

    @classmethod
    def exactly(cls, runtime: Runtime) -> "Loaders":
        """Return the range of one release: any later one sorts from `version + (1,)` on."""
        return cls(runtime.library, runtime.version, (*runtime.version, 1), runtime.slow)

    @property
    def name(self) -> str:
        """The library, with the major version if the range lies within one."""
        if self.below and len(self.below) == 1:
            return f"{self.library} {self.below[0] - 1}"
        return f"{self.library} {self.since[0]}" if len(self.since) == 1 else self.library

    def covers(self, runtime: Runtime) -> bool:
        versions = {runtime.library: runtime.version, "tokenizers": runtime.tokenizers}
        version = versions.get(self.library)
        return (
            version is not None
            and self.slow in (None, runtime.slow)
            and self.since <= version
            and (self.below is None or version < self.below)
        )


TRANSFORMERS = Loaders("transformers")
TRANSFORMERS_4 = Loaders("transformers", below=(5,))
AUTO_TOKENIZER = Loaders("transformers", slow=False)
TRANSFORMERS_JS = Loaders("transformers.js")


def parse_version(text: str) -> Version | None:
    """Return the leading numbers of a version such as `0.19.1` or `v5.0.0rc1`."""
    match = re.match(r"v?(\d{1,6}(?:\.\d{1,6})*)", text.strip(), re.I)
    return tuple(map(int, match[1].split("."))) if match else None

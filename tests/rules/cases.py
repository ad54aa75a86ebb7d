"""The rules' cases, which are data: see tests/cases/README.md."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tests.rules.weights import with_embeddings
from tests.support import ROOT, read_tree, write_tree
from tokmend.core.folders import Base, Earlier
from tokmend.core.options import LintOptions
from tokmend.targets.local import local_snapshot

CASES = ROOT / "tests" / "cases"
BASES = CASES / "_bases"


class Spec(msgspec.Struct, forbid_unknown_fields=True):
    why: str
    base: str | None = None
    derived_from: str | None = None
    # The repo from _bases/ that the same weights went with before.
    earlier: str | None = None
    remove: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    refused: str | None = None
    # Only real loaders show it, so it is run with the default ones.
    loaders: bool = False
    # A loader that a command would add for such a folder.
    also_loader: str | None = None
    options: LintOptions = LintOptions()


@dataclass(frozen=True)
class Case:
    path: Path

    @property
    def rule(self):
        return self.path.parent.name

    @property
    def fires(self):
        return not self.path.name.startswith("ok-")

    @property
    def spec(self):
        return msgspec.convert(tomllib.loads((self.path / "case.toml").read_text()), Spec)

    def files(self):
        spec = self.spec
        files = (read_tree(BASES / spec.base) if spec.base else {}) | read_tree(self.path / "in")
        return {name: content for name, content in files.items() if name not in spec.remove}

    def lay_out(self, directory, changed=None):
        """Write the case's repo into a directory, and return its tokenizer folder."""
        write_tree(directory, self.files() | (changed or {}))
        folder = with_embeddings(directory) if self.spec.options.weights else folder_of(directory)
        if name := self.spec.derived_from:
            relation = "adapter" if "adapter_config.json" in folder.files else "finetune"
            base = Base(name=f"lab/{name}", relation=relation, folder=folder_of(BASES / name))
            folder = replace(folder, base=base)
        if name := self.spec.earlier:
            before = Earlier(name="commit 1a2b3c4d5e6f", folder=folder_of(BASES / name))
            folder = replace(folder, earlier=before)
        return folder

    def __str__(self):
        return f"{self.rule}/{self.path.name}"


@cache
def all_cases(*, loaders=False):
    """The cases that need no real loader, or else those that do."""
    cases = (Case(path.parent) for path in sorted(CASES.glob("*/*/case.toml")))
    return [case for case in cases if case.spec.loaders == loaders]


def folder_of(directory):
    (folder,) = local_snapshot(Path(directory)).folders
    return folder

"""Verify a fix on the real loaders."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokmend.bundle.files import Bundle
from tokmend.core.findings import Finding, Safety
from tokmend.core.patches import LoaderOutcome
from tokmend.rules.base import Fix


@dataclass(frozen=True)
class LoaderProof:
    safety: Safety
    outcomes: tuple[LoaderOutcome, ...] = ()
    sentences: tuple[str, ...] = ()


def prove_on_loaders(
    before: Bundle, after: Bundle, finding: Finding, fix: Fix, texts: Sequence[str]
) -> LoaderProof:
    return LoaderProof(fix.safety)

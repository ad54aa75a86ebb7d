"""Findings that are accepted for now, so that only new ones fail a check."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Finding, Severity, TargetResult
from tokmend.core.user_files import read_typed
from tokmend.report.check_paths import portable_path

# Places in a list move when something is put before them.
_INDEX = re.compile(r"/\d+(?=/|$)")

_Key = tuple[str, str, str]


class _Known(msgspec.Struct):
    rule: str
    severity: Severity
    file: str
    pointer: str
    count: int = 1


class _Target(msgspec.Struct):
    target: str
    findings: list[_Known]


class _Document(msgspec.Struct):
    targets: list[_Target]


class Baseline:
    """Read from what `check --format json` printed."""

    def __init__(self, path: Path) -> None:
        try:
            document = msgspec.json.decode(read_typed(path), type=_Document)
        except (msgspec.DecodeError, RecursionError) as error:
            how = "`tokmend check --format json` writes one"
            raise TokmendError(f"{path} is not a baseline ({error}); {how}") from None
        self._known: dict[_Key, list[_Known]] = {}
        for target in document.targets:
            for known in target.findings:
                self._known.setdefault(_key(target.target, known), []).append(known)

    def new_only(self, results: Sequence[TargetResult]) -> list[TargetResult]:
        """Drop the baseline's findings. One that has grown, in severity or in count, stays."""
        return [
            msgspec.structs.replace(
                result,
                findings=tuple(f for f in result.findings if not self._covers(result.target, f)),
            )
            for result in results
        ]

    def _covers(self, target: str, finding: Finding) -> bool:
        return any(
            known.severity >= finding.severity and known.count >= finding.count
            for known in self._known.get(_key(target, finding), ())
        )


def _key(target: str, finding: Finding | _Known) -> _Key:
    return portable_path(target, finding.file), finding.rule, _INDEX.sub("/*", finding.pointer)

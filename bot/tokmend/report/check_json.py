"""The JSON of `check`, and of the commands that change files."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from tokmend.core.changes import ChangeResult
from tokmend.core.findings import Finding, TargetResult
from tokmend.core.patches import AppliedFix, RefusedFix


def finding_json(finding: Finding) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(finding)
    del fields["excerpt"], fields["earlier_commit"]
    return fields


def check_json(results: Sequence[TargetResult]) -> str:
    return dump({"targets": list(map(target_json, results))})


def target_json(result: TargetResult) -> dict[str, Any]:
    return {
        "target": result.target,
        "status": result.status,
        "reason": result.reason,
        "revision": result.revision,
        "findings": list(map(finding_json, result.findings)),
        "skipped": msgspec.to_builtins(result.skipped),
        **(_change_json(result) if isinstance(result, ChangeResult) else {}),
    }


def _change_json(result: ChangeResult) -> dict[str, Any]:
    return {
        "against": result.against,
        "cured": list(map(finding_json, result.cured)),
        "inherited": list(map(finding_json, result.inherited)),
    }


def fix_entry_json(entry: AppliedFix | RefusedFix) -> dict[str, Any]:
    return {**msgspec.to_builtins(entry), "finding": finding_json(entry.finding)}


def change_json(result: msgspec.Struct) -> dict[str, Any]:
    """Return the fields of an edit's or a rename's result, with the changed files by name alone."""
    fields = msgspec.structs.asdict(result)
    return dict(msgspec.to_builtins(fields | {"files": list(fields["files"])}))


def dump(document: object) -> str:
    # Escaping everything beyond ASCII keeps control characters out of terminals too.
    return json.dumps(document, indent=2)

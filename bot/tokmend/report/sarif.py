"""SARIF 2.1.0, for code scanning."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from tokmend import __version__
from tokmend.core.findings import Finding, TargetResult
from tokmend.core.text import printable, shorten
from tokmend.report.check_json import dump
from tokmend.report.check_paths import portable_path
from tokmend.report.check_text import plain_details, skip_lines
from tokmend.report.rule_docs import rule_page
from tokmend.rules.base import Rule
from tokmend.rules.registry import all_rules

# GitHub's limit.
_LONGEST_DESCRIPTION = 1000


def sarif(results: Sequence[TargetResult]) -> str:
    names = sorted({finding.rule for result in results for finding in result.findings})
    missed = [result for result in results if not result.status.is_verdict]
    driver = {
        "name": "tokmend",
        "version": __version__,
        "rules": [_rule(all_rules()[name]) for name in names],
    }
    notifications = [
        {"level": "error", "message": _message(f"{r.target}: not checked ({r.status}): {r.reason}")}
        for r in missed
    ]
    notifications += (
        {"level": "warning", "message": _message(line)}
        for result in results
        for line in skip_lines(result)
    )
    run = {
        "tool": {"driver": driver},
        "invocations": [
            {"executionSuccessful": not missed, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": [
            _result(result.target, finding, names.index(finding.rule))
            for result in results
            for finding in result.findings
        ],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return dump({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.name,
        "shortDescription": {"text": _literal(rule.summary)},
        "fullDescription": {
            "text": _literal(shorten(_full_description(rule), _LONGEST_DESCRIPTION))
        },
        "help": {"text": _literal(rule.docs), "markdown": _literal(rule_page(rule.name))},
        "defaultConfiguration": {"level": rule.severity},
    }


def _full_description(rule: Rule) -> str:
    return f"{rule.summary} {rule.section('Who is hurt')}".strip()


def _result(target: str, finding: Finding, rule_index: int) -> dict[str, Any]:
    path = portable_path(target, finding.file)
    location: dict[str, Any] = {
        "physicalLocation": {
            "artifactLocation": {"uri": _uri(path)},
            # GitHub drops a result without a region, so one about a whole file gets its start.
            "region": {"startLine": finding.line or 1, "startColumn": finding.column or 1},
        }
    }
    if finding.pointer:
        location["logicalLocations"] = [{"fullyQualifiedName": finding.pointer}]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(*plain_details(finding)),
        "locations": [location],
        "properties": {
            "fix": finding.fix,
            "recommended": finding.recommended,
            "count": finding.count,
            "runtimes": finding.runtimes,
        },
    }


def _message(*lines: str) -> dict[str, str]:
    # Viewers turn `[text](target)` into a link, even in plain text.
    text = "\n".join(map(printable, lines)).replace("](", "] (")
    return {"text": _literal(text)}


def _literal(text: str) -> str:
    """Double the braces, since SARIF reads `{0}` in any message as a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")


def _uri(path: str) -> str:
    return f"file://{quote(path)}" if path.startswith("/") else quote(path)

"""List the rules."""

from collections.abc import Iterable

from msgspec import Struct

from tokmend.core.arguments import as_list
from tokmend.core.findings import FixLevel, Severity
from tokmend.lint.selection import rule_names
from tokmend.rules.registry import all_rules


class RuleInfo(Struct, frozen=True):
    name: str
    severity: Severity
    fix: FixLevel | None
    summary: str
    docs: str


def list_rules(names: Iterable[str] = ()) -> list[RuleInfo]:
    """Describe every rule, or the named ones. `docs` is a rule's page in Markdown."""
    rules = (all_rules()[name] for name in rule_names(as_list(names)) or all_rules())
    return [RuleInfo(rule.name, rule.severity, rule.fix, rule.summary, rule.docs) for rule in rules]

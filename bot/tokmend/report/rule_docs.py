"""The rules' documentation, made from their docstrings."""

import importlib
from collections.abc import Iterator

from tokmend.rules.registry import all_rules


def rule_list() -> str:
    width = max(map(len, all_rules()))
    return "\n".join(
        f"{rule.name:<{width}}  {rule.severity:<7}  {rule.fix or '-':<11}  {rule.summary}"
        for rule in all_rules().values()
    )


def rule_page(name: str, level: int = 1) -> str:
    rule = all_rules()[name]
    summary, _, sections = rule.docs.partition("\n\n")
    facts = f"Default severity: {rule.severity}. Fix: {rule.fix or 'none'}."
    sections = f"\n{sections}".replace("\n## ", f"\n{'#' * (level + 1)} ")
    return f"{'#' * level} {rule.name}\n\n{summary}\n\n{facts}\n{sections}"


def rule_reference() -> str:
    """Return the text of docs/rules.md."""
    return "\n".join(_reference_lines())


def _reference_lines() -> Iterator[str]:
    yield "# Rules\n"
    yield "<!-- Made from the docstrings: tokmend rules --format markdown > docs/rules.md -->\n"
    yield "`tokmend rules RULE` prints one entry. Some rules grade by case, as their entry says.\n"
    rules = all_rules().values()
    for topic in sorted({rule.topic for rule in rules}):
        yield f"**{importlib.import_module(f'tokmend.rules.{topic}').__doc__}**\n"
        yield "| Rule | Severity | Fix | Finds |\n|---|---|---|---|"
        for rule in (rule for rule in rules if rule.topic == topic):
            link, summary = f"[{rule.name}](#{rule.name})", rule.summary.replace("|", "\\|")
            yield f"| {link} | {rule.severity} | {rule.fix or ''} | {summary} |"
        yield ""
    yield "\n\n".join(rule_page(rule.name, level=2) for rule in rules)

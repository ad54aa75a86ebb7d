"""Find the rules: each is a module in a topic's folder. Modules named `_*` are their helpers."""

import importlib
import pkgutil
from functools import cache

from tokmend import rules
from tokmend.rules.base import Rule


@cache
def all_rules() -> dict[str, Rule]:
    """By name, in alphabetical order."""
    found: list[Rule] = []
    for topic in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}."):
        if not topic.ispkg:
            continue
        for module in pkgutil.iter_modules(importlib.import_module(topic.name).__path__):
            if not module.name.startswith("_"):
                declaring = importlib.import_module(f"{topic.name}.{module.name}")
                found.append(getattr(declaring, module.name))
    return {rule.name: rule for rule in sorted(found, key=lambda rule: rule.name)}

"""One file a rule, in folders by topic. This module has what a rule reports with."""

from tokmend.core.findings import Evidence, Safety, Severity
from tokmend.core.loaders import Loaders
from tokmend.core.text import counted, quote
from tokmend.rules.base import ENCODE_FAILURE, LOAD_FAILURE, Fix, Needs, Problem, rule
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Aspect

__all__ = [
    "ENCODE_FAILURE",
    "LOAD_FAILURE",
    "Aspect",
    "Bundle",
    "Evidence",
    "Fix",
    "Loaders",
    "Needs",
    "Problem",
    "Safety",
    "Severity",
    "counted",
    "quote",
    "rule",
]

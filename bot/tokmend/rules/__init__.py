"""One file a rule, in folders by topic. This module has what a rule reports with."""

from tokmend.core.findings import Evidence, FixLevel, Severity
from tokmend.core.loaders import Loaders
from tokmend.core.text import counted, quote
from tokmend.rules.base import (
    ANY_FORMAT,
    ENCODE_FAILURE,
    LOAD_FAILURE,
    Fix,
    Needs,
    Prediction,
    Problem,
    recommended_if,
    rule,
)
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Aspect

__all__ = [
    "ANY_FORMAT",
    "ENCODE_FAILURE",
    "LOAD_FAILURE",
    "Aspect",
    "Bundle",
    "Evidence",
    "Fix",
    "FixLevel",
    "Loaders",
    "Needs",
    "Prediction",
    "Problem",
    "Severity",
    "counted",
    "quote",
    "recommended_if",
    "rule",
]

"""One file a rule, in folders by topic.

A rule imports from this module what it reports with, what it edits with and what it reads most.
`base.py` explains each field. Facts about a topic, such as chats, are in `tokmend.tokenizer`.
"""

from tokmend.core.errors import RefusedError
from tokmend.core.findings import Evidence, FixLevel, Severity
from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG, TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.loaders import TRANSFORMERS, TRANSFORMERS_4, Loaders
from tokmend.core.text import counted, listed, quote
from tokmend.jsonedit.edits import Edit, RemoveValue, SetValue
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.processes.guard import StepError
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
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.operation import Aspect
from tokmend.tokenizer.tokens import token_table

__all__ = [
    "ANY_FORMAT",
    "ENCODE_FAILURE",
    "GENERATION_CONFIG",
    "LOAD_FAILURE",
    "MODEL_CONFIG",
    "TOKENIZER",
    "TOKENIZER_CONFIG",
    "TRANSFORMERS",
    "TRANSFORMERS_4",
    "Aspect",
    "Bundle",
    "Edit",
    "Evidence",
    "Fix",
    "FixLevel",
    "JsonPath",
    "Loaders",
    "Needs",
    "Prediction",
    "Problem",
    "RefusedError",
    "RemoveValue",
    "SetValue",
    "Severity",
    "StepError",
    "UnreadableError",
    "counted",
    "is_id",
    "listed",
    "main_format",
    "quote",
    "recommended_if",
    "rule",
    "token_table",
]

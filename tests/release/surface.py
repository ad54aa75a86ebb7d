"""List the public surface, one fact a line, by asking the product as a user's program would."""

import dataclasses
import enum
import inspect
import json
import re
import sqlite3
import typing
from contextlib import closing
from pathlib import Path

import msgspec
import typer
from typer.testing import CliRunner

import tokmend
from tests.support import FOUNDING, ROOT, write_tree
from tokmend.cli.app import app
from tokmend.core import findings
from tokmend.settings import Settings

BERT = ROOT / "tests" / "cases" / "_bases" / "bert"
_SETTINGS = """
[scan]
targets = ["acme"]
[lint]
runtimes = []
[publish]
allow = ["acme"]
[run]
submit = true
log-format = "json"
"""


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.stdout


def surface(hub):
    """`hub` is a loopback Hub, and the token is that of a member of acme."""
    return {
        *_commands(typer.main.get_command(app), "tokmend"),
        *_python(),
        *_settings(Settings, ""),
        *(f"rule {rule['name']}" for rule in json.loads(command("rules", "--format", "json"))),
        *_outputs(hub),
    }


def documented(facts, root=ROOT):
    """Keep the facts whose own name the user docs show. Markers are stored data, and all stay."""
    pages = [root / "README.md", *(root / "docs").glob("*.md")]
    manual = "\n".join(page.read_text() for page in pages if page.name != "architecture.md")
    code = " ".join(re.findall(r"```.*?```|`[^`]+`|^#+ [^\n]+", manual, re.S | re.M))
    shown = set(re.findall(r"[\w-]+", code))
    # The docs say that each flag is also a keyword.
    shown |= {word[2:].replace("-", "_") for word in shown if word.startswith("--")}
    return {fact for fact in facts if fact.startswith("marker") or _own_name(fact) in shown}


def _own_name(fact):
    described = r" (switch|values?|optional|at \d+|argument \d+.*|is a \w+)$"
    return re.findall(r"[\w-]+", re.sub(described, "", fact))[-1]


def _commands(node, name):
    yield f"command {name}"
    for place, argument in enumerate(p for p in node.params if p.param_type_name == "argument"):
        yield f"command {name} argument {place}" + " repeated" * (argument.nargs == -1)
    for option in (p for p in node.params if p.param_type_name == "option"):
        kind = "switch" if option.is_flag else "values" if option.multiple else "value"
        yield from (f"command {name} {flag} {kind}" for flag in option.opts)
        if option.envvar:
            yield f"variable {option.envvar}"
    for child_name, child in getattr(node, "commands", {}).items():
        yield from _commands(child, f"{name} {child_name}")


def _python():
    for name in tokmend.__all__:
        yield from _object(f"tokmend.{name}", getattr(tokmend, name))


def _object(name, value):
    yield f"python {name}"
    if inspect.isfunction(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            yield f"python {name}({parameter.name}=)"
            if parameter.default is not parameter.empty:
                yield f"python {name}({parameter.name}=) optional"
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"python {name}({parameter.name}) at {place}"
        yield from _attributes(f"{name}()", typing.get_type_hints(value).get("return"))
    elif issubclass(value, enum.Enum):
        yield from (f"python {name}.{member.name} == {member.value}" for member in value)
    elif issubclass(value, Exception):
        yield from (f"python {name} is a {base.__name__}" for base in value.__mro__[1:-2])
    elif _fields(value):
        yield from _attributes(name, value)
    else:
        for method_name, method in inspect.getmembers(value, inspect.isfunction):
            if not method_name.startswith("_") or method_name == "__init__":
                yield from _object(f"{name}.{method_name}", method)


def _fields(kind):
    is_record = isinstance(kind, type) and (
        issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind)
    )
    return typing.get_type_hints(kind) if is_record else {}


def _attributes(name, kind):
    """The attributes that can be reached from a result, through tuples and optional values."""
    for inner in typing.get_args(kind):
        yield from _attributes(name, inner)
    if not (fields := _fields(kind)):
        return
    properties = inspect.getmembers(kind, lambda member: isinstance(member, property))
    for field, inner in (fields | dict(properties)).items():
        if not field.startswith("_"):
            yield f"python {name}.{field}"
            # A finding is listed once, under its own name.
            if findings.Finding not in (inner, *typing.get_args(inner)):
                yield from _attributes(f"{name}.{field}", inner)


def _settings(kind, table):
    for inner in typing.get_args(kind):
        yield from _settings(inner, table)
    if _fields(kind):
        for field in msgspec.structs.fields(kind):
            if field.name != "directory":
                yield f"setting {table}{field.encode_name}"
                yield from _settings(field.type, f"{table}{field.encode_name}.")


def _outputs(hub):
    Path("tokmend.toml").write_text(_SETTINGS)
    gap, broken = FOUNDING / "added-id-gap", FOUNDING / "merges-with-spaces"
    unreadable = write_tree("unreadable", {"tokenizer.json": "{"})
    for name in ("base", "tuned"):
        hub.add_repo(f"acme/{name}", broken, base_model="acme/base" if name == "tuned" else None)
    yield from _keys("json run", json.loads(command("run").splitlines()[-1]))
    asked = {
        "check": ("check", gap, unreadable),
        "fix": ("fix", gap, "--unsafe", "--diff"),
        "encode": ("encode", BERT, "a b"),
        "diff": ("diff", gap, BERT),
        "rules": ("rules",),
        "findings": ("findings",),
        "show": ("show", "acme/tuned"),
        "report": ("report",),
        "pr-list": ("pr", "list"),
        **{
            f"findings-by-{key}": ("findings", "--group-by", key)
            for key in ("rule", "repo", "owner", "tokenizer", "cause")
        },
    }
    for name, arguments in asked.items():
        yield from _keys(f"json {name}", json.loads(command(*arguments, "--format", "json")))
    for name in ("findings", "report"):
        header = command(name, "--format", "csv").splitlines()[0].split(",")
        yield from (f"csv {name} {place} {column}" for place, column in enumerate(header))
    with closing(sqlite3.connect("tokmend.db")) as connection:
        views = connection.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall()
        for (view,) in views:
            columns = connection.execute(f"SELECT * FROM {view}").description
            yield from (f"view {view} {n} {column[0]}" for n, column in enumerate(columns))
    command("pr", "withdraw", "acme/tuned", "--submit")
    written = "\n".join(repr(vars(pull)) for pull in hub.prs())
    for kind, fields in re.findall(r"<!-- tokmend:(\w+) (.*?) -->", written):
        yield from (f"marker {kind} {field}" for field in re.findall(r"(\w+)=", fields))


def _keys(name, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(name, item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{name}.{key}"
            yield from _keys(f"{name}.{key}", inner)

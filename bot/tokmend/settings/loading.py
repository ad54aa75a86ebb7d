"""Find and read the settings file."""

import logging
import os
import re
import tomllib
from datetime import date, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from tokmend.core.arguments import StrPath, choose, option
from tokmend.core.errors import TokmendError, unknown_name
from tokmend.core.targets import parse_target
from tokmend.core.user_files import read_typed
from tokmend.settings.model import Settings

_log = logging.getLogger(__name__)

_LOADER_ONLY = "directory"


def load_settings(path: StrPath | None = None) -> Settings:
    """Read `path`, or else the nearest tokmend.toml or `[tool.tokmend]` from here upwards."""
    path = Path(path) if path else find_settings(Path.cwd())
    if path is None:
        return Settings()
    table = _read_table(path)
    try:
        tidied = _tidy(table, inspect.type_info(Settings), "")
        tidied[_LOADER_ONLY] = str(path.expanduser().absolute().parent)
        return msgspec.convert(tidied, Settings, strict=False)
    except (msgspec.ValidationError, TokmendError) as error:
        raise TokmendError(f"{path}: {str(error).replace('`$.', '`')}") from None


def settings_for(target: StrPath, config: StrPath | None) -> Settings:
    """Read the named file; else the nearest above a local target; else the nearest above here."""
    parsed = None if config else parse_target(target)
    found = find_settings(parsed) if isinstance(parsed, Path) else None
    settings = load_settings(config or found)
    if found is None or Path.cwd().is_relative_to(found.parent.resolve()):
        return settings
    # The file may have come with a download, which must not install loaders or read other files.
    # It may do without the default ones, just as it may ignore their rules.
    runtimes = settings.lint.runtimes
    kept = () if runtimes is not None and {*map(str.lower, runtimes)} <= {"none"} else None
    if (runtimes and kept is None) or settings.lint.corpus:
        _log.warning(
            "Ignoring runtimes and corpus in %s; %s accepts them.", found, option("config")
        )
    return replace(
        settings,
        workers=None,
        lint=replace(settings.lint, runtimes=kept, reference=None, corpus=None),
    )


def find_settings(start: Path) -> Path | None:
    start = Path(os.path.normpath(start.absolute()))
    for directory in (start, *start.parents):
        if (own := directory / "tokmend.toml").is_file():
            return own
        shared = directory / "pyproject.toml"
        if shared.is_file() and re.search(r"(?m)^\s*\[+\s*tool\.tokmend\b", read_typed(shared)):
            return shared
    return None


def _read_table(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(read_typed(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TokmendError(f"{path} is not valid TOML: {error}") from None
    tool = document.get("tool")
    table = tool.get("tokmend") if isinstance(tool, dict) else None
    if isinstance(table, dict):
        return table
    if path.name == "pyproject.toml":
        raise TokmendError(f"{path} has no [tool.tokmend] table")
    return document


def _tidy(value: Any, expected: inspect.Type, where: str) -> Any:
    """Forgive what has one reading (case, underscores, a lone item); name what is misspelt."""
    match expected, value:
        case inspect.UnionType(types=(first, inspect.NoneType())), _:
            return _tidy(value, first, where)
        case inspect.StructType(), dict():
            return _tidy_table(value, expected, where)
        case inspect.DictType(), dict():
            return {key: _tidy(item, expected.value_type, where) for key, item in value.items()}
        case inspect.VarTupleType(), _:
            items = value if isinstance(value, list) else [value]
            return [_tidy(item, expected.item_type, where) for item in items]
        case inspect.EnumType(), str():
            return choose(f"{where} value", value, map(str, expected.cls))
        case inspect.LiteralType(), str():
            return choose(f"{where} value", value, map(str, expected.values))
        case inspect.DateType(), datetime():
            return value.date()
        case inspect.DateType(), str():
            try:
                return date.fromisoformat(value.strip())
            except ValueError:
                raise TokmendError(f"write {where} as a date such as 2027-01-31") from None
        case inspect.StrType(), int() | float() if not isinstance(value, bool):
            # TOML reads 0.20 as the number 0.2, which would be another version.
            raise TokmendError(f"write the value of {where} in quotes")
    return value


def _tidy_table(table: dict[str, Any], expected: inspect.StructType, where: str) -> dict[str, Any]:
    fields = _keys(expected)
    tidied = {}
    for written, value in table.items():
        key = written.strip().lower().replace("_", "-")
        if key not in fields:
            raise _unknown_key(written, key, fields, where)
        if key in tidied:
            raise TokmendError(f"'{key}' is set twice")
        tidied[key] = _tidy(value, fields[key], f"{where}.{key}".lstrip("."))
    return tidied


def _keys(table: inspect.Type) -> dict[str, inspect.Type]:
    if not isinstance(table, inspect.StructType):
        return {}
    return {field.encode_name: field.type for field in table.fields if field.name != _LOADER_ONLY}


def _unknown_key(
    written: str, key: str, fields: dict[str, inspect.Type], where: str
) -> TokmendError:
    top = _keys(inspect.type_info(Settings))
    homes = [f"under [{name}]" for name, table in top.items() if key in _keys(table)]
    if key in top:
        homes.append("at the top, before any table")
    if homes:
        return TokmendError(f"'{written}' belongs {homes[0]}")
    kind = f"key in [{where}]" if where else "key"
    return unknown_name(kind, written, fields, f"Known keys: {', '.join(fields)}.")

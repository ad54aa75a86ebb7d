"""Paths into JSON documents."""

from typing import Any

JsonPath = tuple[str | int, ...]


def to_pointer(path: JsonPath) -> str:
    """RFC 6901."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def follow(data: Any, path: JsonPath, default: Any = None) -> Any:
    """The value at `path`, or `default` when the document has another shape."""
    for step in path:
        if isinstance(data, dict) and step in data:  # noqa: SIM114
            data = data[step]
        elif isinstance(data, list) and isinstance(step, int) and 0 <= step < len(data):
            data = data[step]
        else:
            return default
    return data


def is_id(value: Any) -> bool:
    """JSON's true and false are ints to Python, but not ids."""
    return type(value) is int

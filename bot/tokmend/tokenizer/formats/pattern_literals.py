"""Read tiktoken's `pat_str` out of Python source, which is parsed and never run."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator

from tokmend.core.limits import MB

_NAME = "pat_str"
_MOST_STEPS = 10_000
_LONGEST_PATTERN = 20_000


def split_patterns(source: bytes) -> set[str | None]:
    """Return each value that the code gives to `pat_str`. None stands for one that is computed."""
    if len(source) > MB:
        return {None}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
        return _Literals(tree).patterns()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {None}


class _Literals:
    """Works out strings that are made of literals, names, `+` and `join`. Scopes are ignored."""

    def __init__(self, tree: ast.AST) -> None:
        self._steps_left = _MOST_STEPS
        self._values: dict[str, list[ast.expr | None]] = defaultdict(list)
        for name, value in _bindings(tree):
            # `self.pat_str = pat_str` and `pat_str=self.pat_str` only hand a value on.
            if value is None or _name_of(value) != name:
                self._values[name].append(value)

    def patterns(self) -> set[str | None]:
        named = (values for name, values in self._values.items() if name.lower() == _NAME)
        return {self._text(value) for values in named for value in values}

    def _text(self, node: ast.expr | None) -> str | None:
        self._steps_left -= 1
        if self._steps_left < 0:
            return None
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name) | ast.Attribute(attr=name):
                texts = {self._text(value) for value in self._values.get(name, ())}
                return texts.pop() if len(texts) == 1 else None
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._joined("", [left, right])
            case ast.Call(
                func=ast.Attribute(value=ast.Constant(value=str(separator)), attr="join"),
                args=[ast.List(elts=items) | ast.Tuple(elts=items)],
            ):
                return self._joined(separator, items)
        return None

    def _joined(self, separator: str, items: list[ast.expr]) -> str | None:
        texts = [text for item in items if (text := self._text(item)) is not None]
        length = sum(len(text) + len(separator) for text in texts)
        is_whole = len(texts) == len(items) and length <= _LONGEST_PATTERN
        return separator.join(texts) if is_whole else None


def _bindings(tree: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield each name with a value that it is given; None if the value is changed in place."""
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=targets, value=value):
                yield from ((_name_of(target), value) for target in targets)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                yield _name_of(target), value
            case ast.AugAssign(target=target):
                yield _name_of(target), None
            case ast.keyword(arg=str(name), value=value) if name == _NAME:
                yield name, value


def _name_of(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""

"""Render a chat template in Jinja's sandbox, with what transformers offers to templates."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from tokmend.core.folders import blob_id
from tokmend.processes.guard import StepError, guarded

if TYPE_CHECKING:
    from jinja2 import Environment, Template, nodes
    from jinja2.parser import Parser

_MOST_CHARACTERS = 200_000
_LONGEST_WORD = 80
# The variable through which a `generation` block reports what it wrote.
_MARK = "_generation_block"
GENERATION_TAG = re.compile(r"\{%[-+]?\s*(?:end)?generation\s*[-+]?%\}")
# A finding must not depend on the day of the check.
TODAY = datetime(2025, 1, 15, 12, tzinfo=UTC)

# A value of a switch, such as `enable_thinking`.
Value = bool | str


class Cause(Enum):
    SYNTAX = auto()
    # The template called raise_exception, so it means to turn this chat down.
    REFUSAL = auto()
    CRASH = auto()
    # It loops, or eats memory, or writes without end. The reason reads "does not finish ...".
    RUNAWAY = auto()


@dataclass(frozen=True, slots=True)
class Failure:
    cause: Cause
    reason: str
    # Within the template, from 1.
    line: int | None = None


class Masked(NamedTuple):
    """A rendered chat, with the start and end of what each `generation` block wrote."""

    text: str
    spans: tuple[tuple[int, int], ...]


class _RefusalError(Exception):
    pass


class Program:
    """One template, compiled once for each process."""

    def __init__(
        self, text: str, tree: "nodes.Template | None" = None, *, read: bool = False
    ) -> None:
        """Compile `text`, or a `tree` that was made from it. `read` also notes what it uses."""
        # All work on a template is one step, so one that kills the worker does so only once.
        self._step = f"chat template:{blob_id(text.encode(errors='backslashreplace'))}"
        self._compiled: Template | Failure
        # The names of the methods that it calls.
        self.methods: set[str] = set()
        # Its variables, attributes and short strings.
        self.words: set[str] = set()
        # The attributes of its namespaces that begin with an underscore.
        self.private_names: set[str] = set()
        # The values worth trying for each variable that a caller may set.
        self.options: dict[str, tuple[Value, ...]] = {}
        try:
            with guarded(self._step):
                tree = tree or environment().parse(text)
                if read:
                    self._read(tree)
                self._compiled = environment().from_string(tree)
        except StepError as error:
            cause = Cause.RUNAWAY if error.fatal else Cause.SYNTAX
            self._compiled = Failure(cause, str(error), getattr(error.__cause__, "lineno", None))

    def _read(self, tree: "nodes.Template") -> None:
        from jinja2 import nodes

        from tokmend.tokenizer.chat.switches import possible_switches

        self.options = possible_switches(tree)
        for node in tree.find_all(nodes.Node):
            match node:
                case nodes.Call(node=nodes.Getattr(attr=method)):
                    self.methods.add(method)
                case nodes.Call(node=nodes.Name(name="namespace"), kwargs=given):
                    self.private_names |= {pair.key for pair in given if pair.key.startswith("_")}
                case nodes.NSRef(attr=name) if name.startswith("_"):
                    self.private_names.add(name)
                case (
                    nodes.Name(name=word) | nodes.Getattr(attr=word) | nodes.Const(value=str(word))
                ):
                    self.words.add(word[:_LONGEST_WORD])

    @property
    def failure(self) -> Failure | None:
        """Why it renders no chat at all, if it does not."""
        return self._compiled if isinstance(self._compiled, Failure) else None

    def render(self, variables: dict[str, Any], longest: int = _MOST_CHARACTERS) -> str | Failure:
        """Render a chat. A template that writes over `longest` characters is a runaway."""
        masked = self.render_masked(variables, longest)
        return masked if isinstance(masked, Failure) else masked.text

    def render_masked(
        self, variables: dict[str, Any], longest: int = _MOST_CHARACTERS
    ) -> Masked | Failure:
        """Render, and note the `generation` blocks as transformers does."""
        if isinstance(self._compiled, Failure):
            return self._compiled
        try:
            with guarded(self._step):
                return _bounded(self._compiled, variables, longest)
        except StepError as error:
            if error.fatal:
                self._compiled = Failure(Cause.RUNAWAY, str(error))
                return self._compiled
            if isinstance(error.__cause__, _RefusalError):
                return Failure(Cause.REFUSAL, str(error))
            return Failure(Cause.CRASH, f"{type(error.__cause__).__name__}: {error}")


@lru_cache(maxsize=64)
def program(text: str) -> Program:
    return Program(text, read=True)


def with_line_feeds(text: str) -> str:
    """Return a template with its line breaks as Jinja reads them."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _bounded(template: "Template", variables: dict[str, Any], longest: int) -> Masked:
    pieces, length, spans = [], 0, []

    def mark(caller: Callable[[], str]) -> str:
        # Inside a macro or a `set` block, transformers gets this offset just as wrong.
        written = caller()
        spans.append((length, length + len(written)))
        return written

    for piece in template.generate({**variables, _MARK: mark}):
        pieces.append(piece)
        if (length := length + len(piece)) > longest:
            raise StepError(f"writes over {longest:,} characters", fatal=True)
    # No tokenizer takes half a surrogate pair.
    return Masked("".join(pieces).encode(errors="replace").decode(), tuple(spans))


@cache
def environment() -> "Environment":
    """Jinja as transformers sets it up."""
    from jinja2 import nodes
    from jinja2.ext import Extension, loopcontrols
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Generation(Extension):
        """`{% generation %}` marks the assistant's text for training; it renders its body."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: "Parser") -> nodes.Node:
            line = next(parser.stream).lineno
            body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
            call = nodes.Call(nodes.Name(_MARK, "load"), [], [], None, None)
            return nodes.CallBlock(call, [], [], body).set_lineno(line)

    # The optimizer doubles the time to compile, and each template is rendered only a few times.
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=[Generation, loopcontrols]
    )
    sandbox.filters.update(tojson=_to_json, random=sandbox.filters["first"])
    sandbox.globals.update(raise_exception=_refuse, strftime_now=_format_today)
    return sandbox


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own filter, this one leaves HTML characters alone."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: object) -> NoReturn:
    raise _RefusalError(message)


def _format_today(format: str) -> str:
    return TODAY.strftime(format)

"""A template's syntax tree, with the place in the text of each statement and expression."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jinja2 import nodes
from jinja2.lexer import TokenStream
from jinja2.parser import Parser

from tokmend.tokenizer.chat.sandbox import environment, with_line_feeds

# Each of these parses an expression that begins at the current token.
_EXPRESSION_RULES = (
    *("parse_tuple", "parse_condexpr", "parse_or", "parse_and", "parse_not", "parse_compare"),
    *("parse_math1", "parse_concat", "parse_math2", "parse_pow", "parse_unary", "parse_primary"),
)
# Each of these extends the expression that it is given.
_SUFFIX_RULES = ("parse_subscript", "parse_call", "parse_filter", "parse_test")


class Span(NamedTuple):
    start: int
    end: int


class Splice(NamedTuple):
    """Replace a part of the source. Insertions at one offset keep their order."""

    start: int
    end: int
    text: str


class Token(NamedTuple):
    kind: str
    start: int
    # A tag's closing delimiter ends before the whitespace that it swallows.
    end: int


@dataclass(eq=False)
class Statement:
    """A run of text, a `{{ }}` tag, or a `{% %}` tag with all that it encloses."""

    node: nodes.Node
    span: Span
    parent: "Statement | None"
    # The branches of an `if`, or the body and the `else` of a loop. The output of any other
    # statement does not reach the chat piece by piece, so it has none.
    bodies: list[list["Statement"]] = field(default_factory=list)

    @property
    def is_text(self) -> bool:
        return isinstance(self.node, nodes.TemplateData)

    @property
    def is_output(self) -> bool:
        return isinstance(self.node, nodes.Expr)

    def walk(self) -> Iterator["Statement"]:
        yield self
        for body in self.bodies:
            for statement in body:
                yield from statement.walk()


class Source:
    """A template that parses. Its line breaks are those that Jinja sees: line feeds."""

    def __init__(self, text: str) -> None:
        self.text = with_line_feeds(text)
        parser = _SpanParser(self.text)
        self.tree = parser.parse()
        self.tokens = parser.tokens
        self._parser = parser
        self._parents = {id(child): parent for child, parent in _with_parents(self.tree)}
        self._token_starting = {token.start: number for number, token in enumerate(self.tokens)}
        self._token_ending = {token.end: number for number, token in enumerate(self.tokens)}
        self.body = self._statements(self.tree.body, None)

    def statements(self) -> Iterator[Statement]:
        for statement in self.body:
            yield from statement.walk()

    def span_of(self, node: nodes.Node, *, parenthesized: bool = False) -> Span | None:
        """Return the node's place. A link in a chain such as `a + b + c` has none."""
        ranges = self._parser.widest if parenthesized else self._parser.narrowest
        if (found := ranges.get(id(node))) is None:
            return None
        return Span(self.tokens[found[0]].start, self.tokens[found[1]].end)

    def text_of(self, node: nodes.Node, *, parenthesized: bool = False) -> str:
        span = self.span_of(node, parenthesized=parenthesized)
        return self.text[span.start : span.end] if span else ""

    def parent_of(self, node: nodes.Node) -> nodes.Node | None:
        return self._parents.get(id(node))

    def ancestors_of(self, node: nodes.Node) -> Iterator[nodes.Node]:
        while parent := self.parent_of(node):
            yield parent
            node = parent

    def token_before(self, offset: int) -> Token | None:
        """Return the token before the one that starts at `offset`."""
        number = self._token_starting[offset]
        return self.tokens[number - 1] if number else None

    def token_after(self, offset: int) -> Token | None:
        """Return the token after the one that ends at `offset`."""
        number = self._token_ending[offset] + 1
        return self.tokens[number] if number < len(self.tokens) else None

    def unused_name(self, name: str) -> str:
        used = {node.name for node in self.tree.find_all((nodes.Name, nodes.Macro))}  # type: ignore[attr-defined]
        while name in used:
            name += "_"
        return name

    def edited(self, splices: Iterable[Splice]) -> str:
        """Return the text with the splices made. Raises ValueError if two overlap."""
        pieces: list[str] = []
        done = 0
        for start, end, text in sorted(splices, key=lambda splice: splice[:2]):
            if start < done:
                raise ValueError("two edits of the template overlap")
            pieces += (self.text[done:start], text)
            done = end
        return "".join(pieces) + self.text[done:]

    def _statements(self, body: list[nodes.Node], parent: Statement | None) -> list[Statement]:
        statements = []
        for node in body:
            for child in node.nodes if isinstance(node, nodes.Output) else [node]:
                statement = Statement(child, self._statement_span(child), parent)
                statement.bodies = [self._statements(b, statement) for b in bodies_of(child)]
                statements.append(statement)
        return statements

    def _statement_span(self, node: nodes.Node) -> Span:
        if isinstance(node, nodes.TemplateData):
            return Span(*self.tokens[node.lineno][1:])
        first, last = self._parser.widest[id(node)]
        return Span(self.tokens[first - 1].start, self.tokens[last + 1].end)


def bodies_of(node: nodes.Node) -> list[list[nodes.Node]]:
    """Return the lists of statements whose output goes straight into the chat."""
    if isinstance(node, nodes.If):
        return [node.body, *(branch.body for branch in node.elif_), node.else_]
    if isinstance(node, nodes.For) and not node.recursive:
        return [node.body, node.else_]
    return []


def operands_of(node: nodes.Node) -> list[nodes.Node]:
    """Return the terms of a chain of `+` and `~`, or the node alone."""
    if isinstance(node, nodes.Add):
        return operands_of(node.left) + operands_of(node.right)
    if isinstance(node, nodes.Concat):
        return [operand for child in node.nodes for operand in operands_of(child)]
    return [node]


def _with_parents(node: nodes.Node) -> Iterator[tuple[nodes.Node, nodes.Node]]:
    for child in node.iter_child_nodes():
        yield child, node
        yield from _with_parents(child)


class _SpanParser(Parser):
    """Jinja's parser, fed tokens that carry their own number in place of a line number."""

    def __init__(self, text: str) -> None:
        super().__init__(environment(), "")
        self.tokens: list[Token] = []
        # The first and last token of each node, without and with the parentheses around it.
        self.narrowest: dict[int, tuple[int, int]] = {}
        self.widest: dict[int, tuple[int, int]] = {}
        # Keeps every node alive, so that no id is used twice.
        self._parsed: list[nodes.Node] = []
        self.stream = TokenStream(environment().lexer.wrap(self._number(text)), None, None)
        for rule in (*_EXPRESSION_RULES, "parse_statement"):
            setattr(self, rule, self._noting(getattr(self, rule), extends=False))
        for rule in _SUFFIX_RULES:
            setattr(self, rule, self._noting(getattr(self, rule), extends=True))

    def _number(self, text: str) -> Iterator[tuple[int, str, str]]:
        offset = 0
        for _, kind, value in environment().lexer.tokeniter(text, None):
            # Only whitespace that a tag strips lies between two tokens.
            start = text.index(value, offset)
            offset = start + len(value)
            if kind != "whitespace" and value:
                end = start + len(value.rstrip()) if kind.endswith("_end") else offset
                self.tokens.append(Token(kind, start, end))
                yield len(self.tokens) - 1, kind, value

    def _noting(self, rule: Callable[..., Any], *, extends: bool) -> Callable[..., Any]:
        def parse(*arguments: Any, **options: Any) -> Any:
            first = self.stream.current.lineno
            if extends and arguments and id(arguments[0]) in self.widest:
                first = self.widest[id(arguments[0])][0]
            node = rule(*arguments, **options)
            self._parsed.append(node)
            if isinstance(node, nodes.Filter):
                self._note_chain(node, first)
            self.widest[id(node)] = first, self.stream.current.lineno - 1
            self.narrowest.setdefault(id(node), self.widest[id(node)])
            return node

        return parse

    def _note_chain(self, node: nodes.Filter, first: int) -> None:
        """Note the earlier filters of `a | b | c`. Each ends before the bar of the next."""
        while isinstance(inner := node.node, nodes.Filter) and id(inner) not in self.widest:
            self.widest[id(inner)] = self.narrowest[id(inner)] = first, node.lineno - 2
            node = inner

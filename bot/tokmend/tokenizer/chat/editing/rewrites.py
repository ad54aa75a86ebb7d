"""Small rewrites of a template's expressions, each offered wherever it may help.

They go by what an expression reads, such as a message's `content`, and never by a known text.
"""

from collections.abc import Iterator

from jinja2 import nodes

from tokmend.tokenizer.chat.editing.search import Rewrite
from tokmend.tokenizer.chat.editing.source import Source, Splice

# Their child may be any expression, and needs no parentheses.
_LOOSE_PARENTS = (nodes.Output, nodes.Assign, nodes.Keyword, nodes.Pair, nodes.List)
_PRESENCE_TESTS = ("none", "defined", "undefined")
_LAZY_FILTERS = ("map", "select", "reject")
_EMPTY_FIELDS = {
    **dict.fromkeys(("description", "type"), "''"),
    **dict.fromkeys(("parameters", "properties"), "{}"),
    "required": "[]",
}


def key_read_by(node: nodes.Node) -> str | None:
    """Return `key` for `x.key`, `x['key']` and `x.get('key')`."""
    match node:
        case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=str(key))):
            return str(key)
        case nodes.Call(node=nodes.Getattr(attr="get"), args=[nodes.Const(value=str(key)), *_]):
            return key
    return None


def reads_of(source: Source, *keys: str) -> Iterator[nodes.Node]:
    """Yield the expressions that read one of the keys, but for tests of whether it is there."""
    for node in source.tree.find_all(nodes.Expr):
        parent = source.parent_of(node)
        is_tested = isinstance(parent, nodes.Test) and parent.name in _PRESENCE_TESTS
        is_called = isinstance(parent, nodes.Call) and parent.node is node
        if key_read_by(node) in keys and source.span_of(node) and not (is_tested or is_called):
            yield node


def surrounded(source: Source, node: nodes.Node, prefix: str, suffix: str) -> Rewrite:
    """Put text around an expression, and parentheses too where its place needs them."""
    span, parent = source.span_of(node), source.parent_of(node)
    assert span
    is_argument = isinstance(parent, nodes.Call) and parent.node is not node
    is_condition = (
        isinstance(parent, nodes.If) and parent.test is node and " if " not in prefix + suffix
    )
    is_loose = isinstance(parent, _LOOSE_PARENTS) or is_argument or is_condition
    if not is_loose and span == source.span_of(node, parenthesized=True):
        prefix, suffix = f"({prefix}", f"{suffix})"
    return Splice(span.start, span.start, prefix), Splice(span.end, span.end, suffix)


def empty_for_null_content(source: Source) -> Iterator[Rewrite]:
    for node in reads_of(source, "content"):
        yield surrounded(source, node, "", " or ''")
    for test in source.tree.find_all(nodes.Test):
        if test.name == "none" and key_read_by(test.node) == "content":
            yield surrounded(source, test.node, "", " | default(none)")


def empty_for_absent_tools(source: Source) -> Iterator[Rewrite]:
    for node in source.tree.find_all(nodes.Name):
        is_tested = isinstance(source.parent_of(node), nodes.Test)
        if node.name in ("tools", "documents") and node.ctx == "load" and not is_tested:
            yield surrounded(source, node, "", " or []")


def empty_for_absent_fields(source: Source) -> Iterator[Rewrite]:
    """Give a tool's schema the fields that it may leave out."""
    for node in reads_of(source, *_EMPTY_FIELDS):
        yield surrounded(source, node, "", f" or {_EMPTY_FIELDS[key_read_by(node) or '']}")


def json_for_type_lists(source: Source) -> Iterator[Rewrite]:
    """Write a schema's `type` that may be a list of types, or be left out."""
    for node in reads_of(source, "type"):
        if isinstance(source.parent_of(node), nodes.Add | nodes.Filter):
            code = source.text_of(node)
            yield surrounded(
                source, node, "", f" if {code} is string else ({code} or 'any') | tojson"
            )


def no_strings_among_lists(source: Source) -> Iterator[Rewrite]:
    """Keep a string from passing for a list, as it does under `is iterable`."""
    for test in source.tree.find_all(nodes.Test):
        if test.name in ("iterable", "sequence") and source.span_of(test):
            yield surrounded(source, test, "", f" and {source.text_of(test.node)} is not string")


def json_for_arguments(source: Source) -> Iterator[Rewrite]:
    """Write a call's arguments as they are if they are a string, and as JSON if not."""
    for node in _arguments(source):
        parent, code = source.parent_of(node), source.text_of(node)
        if isinstance(parent, nodes.Filter) and parent.name == "tojson":
            if source.span_of(parent):
                yield surrounded(source, parent, f"{code} if {code} is string else ", "")
        elif isinstance(parent, nodes.Output | nodes.Add | nodes.Concat | nodes.Filter):
            yield surrounded(source, node, "", f" if {code} is string else {code} | tojson")


def json_for_objects(source: Source) -> Iterator[Rewrite]:
    """Write as JSON any value that is printed, or made a string."""
    for node in _printed(source):
        span, parent = source.span_of(node), source.parent_of(node)
        if not span or key_read_by(node) in ("role", "name", "content", "text"):
            continue
        code = source.text_of(node)
        if isinstance(parent, nodes.Filter) and (whole := source.span_of(parent)):
            yield [Splice(*whole, f"{code} | tojson")]
        else:
            yield [Splice(span.end, span.end, " | tojson")]


def json_for_objects_among_strings(source: Source) -> Iterator[Rewrite]:
    for node in _printed(source):
        if code := source.text_of(node):
            yield surrounded(source, node, f"{code} | tojson if {code} is mapping else ", "")


def list_for_generators(source: Source) -> Iterator[Rewrite]:
    """`map` and its like give a generator, which has no JSON and no length."""
    for node in source.tree.find_all(nodes.Filter):
        is_lazy = isinstance(node.node, nodes.Filter) and node.node.name.startswith(_LAZY_FILTERS)
        if is_lazy and node.name in ("tojson", "length", "count", "string", "last"):
            # Jinja gives a filter the place of its name.
            offset = source.tokens[node.lineno].start
            yield [Splice(offset, offset, "list | ")]


def escapes_for_quoted_values(source: Source) -> Iterator[Rewrite]:
    """Escape a value that the template puts between quotes itself."""
    escapes = "replace('\\\\', '\\\\\\\\') | replace(\"'\", \"\\\\'\") | replace('\\n', '\\\\n')"
    for node in _printed(source):
        span = source.span_of(node)
        if not span or key_read_by(node) in ("role", "name", "content", "text"):
            continue
        before = source.text[max(span.start - 12, 0) : span.start]
        if '"' in before:
            yield [
                Splice(span.start, span.start, "("),
                Splice(span.end, span.end, " | string | tojson)[1:-1]"),
            ]
        if "'" in before:
            yield [Splice(span.end, span.end, f" | {escapes}")]


def assignments_for_mutations(source: Source) -> Iterator[Rewrite]:
    """Assign a new list to a namespace, since the sandbox lets no list be changed."""
    for statement in source.tree.find_all(nodes.Assign):
        match statement.node:
            case nodes.Call(
                node=nodes.Getattr(node=nodes.Getattr(node=nodes.Name()) as held, attr=method),
                args=[argument],
            ):
                target, whole = source.text_of(held), source.span_of(statement)
                given = source.text_of(argument)
            case _:
                continue
        if whole and method == "append":
            yield [Splice(*whole, f"set {target} = {target} + [{given}]")]
        elif whole and method == "pop" and given == "0":
            dash = "-" if source.text[whole.end :].lstrip().startswith("-") else ""
            taken = f"set {source.text_of(statement.target)} = {target}[0]"
            yield [Splice(*whole, f"{taken} {dash}%}}{{%{dash} set {target} = {target}[1:]")]


def _arguments(source: Source) -> Iterator[nodes.Node]:
    """Yield the reads of a call's arguments, and of the variables that are set to them."""
    reads = list(reads_of(source, "arguments"))
    parents = map(source.parent_of, reads)
    names = {
        getattr(parent.target, "name", "") for parent in parents if isinstance(parent, nodes.Assign)
    }
    yield from reads
    for node in source.tree.find_all(nodes.Name):
        if node.name in names and node.ctx == "load":
            yield node


def _printed(source: Source) -> Iterator[nodes.Node]:
    """Yield the variables and their parts that become text as they are."""
    for node in source.tree.find_all((nodes.Name, nodes.Getattr, nodes.Getitem)):
        parent = source.parent_of(node)
        is_converted = isinstance(parent, nodes.Filter) and parent.name == "string"
        is_token = isinstance(node, nodes.Name) and node.name.endswith("_token")
        if not is_token and (
            is_converted or isinstance(parent, nodes.Output | nodes.Add | nodes.Concat)
        ):
            yield node

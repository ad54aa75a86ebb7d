"""What may be enclosed in a block. A block is a scope of its own, and cannot be jumped out of."""

from collections.abc import Iterator, Sequence

from jinja2 import nodes

from tokmend.tokenizer.chat.editing.source import Source, Statement

_OWN_SCOPE = (nodes.For, nodes.Macro, nodes.CallBlock, nodes.FilterBlock, nodes.With)


def can_write(node: nodes.Node) -> bool:
    """Tell whether a statement may write anything, and not just raise an exception."""
    match node:
        case nodes.Call(node=nodes.Name(name="raise_exception")):
            return False
        case nodes.Output() | nodes.If() | nodes.For():
            children = node.iter_child_nodes(only=("nodes", "body", "elif_", "else_"))
            return any(map(can_write, children))
    return isinstance(node, nodes.Expr | nodes.CallBlock | nodes.FilterBlock | nodes.With)


def can_enclose(source: Source, run: Sequence[Statement]) -> bool:
    """Tell whether a block around these statements leaves the rest of the template as it is."""
    assigned = set()
    for node in (node for statement in run for node in _same_scope(statement.node)):
        match node:
            case nodes.Break() | nodes.Continue() | nodes.Macro():
                return False
            case nodes.Name(ctx="store", name=name):
                assigned.add(name)
    return assigned.isdisjoint(_read_later(source, run[-1])) if assigned else True


def _same_scope(node: nodes.Node) -> Iterator[nodes.Node]:
    yield node
    if isinstance(node, nodes.AssignBlock):
        yield node.target
    elif not isinstance(node, _OWN_SCOPE):
        for child in node.iter_child_nodes():
            yield from _same_scope(child)


def _read_later(source: Source, statement: Statement) -> Iterator[str]:
    """Yield the variables that are read after a statement, up to the end of its loop."""
    parent = statement.parent
    body = next(body for body in (parent.bodies if parent else [source.body]) if statement in body)
    for later in body[body.index(statement) + 1 :]:
        for node in (later.node, *later.node.find_all(nodes.Name)):
            if isinstance(node, nodes.Name) and node.ctx == "load":
                yield node.name
    if parent and isinstance(parent.node, nodes.If):
        yield from _read_later(source, parent)

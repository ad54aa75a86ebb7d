"""Find the variables that a caller may set to steer a template, such as `enable_thinking`."""

from collections.abc import Iterator

from jinja2 import nodes

# transformers or Jinja itself sets these.
_GIVEN = {
    *("messages", "tools", "documents", "add_generation_prompt", "continue_final_message"),
    *("loop", "caller", "varargs", "kwargs"),
}
# A variable in one of these is data to write or to look into, and no switch.
_DATA_USES = (nodes.Output, nodes.Add, nodes.Concat, nodes.Getattr, nodes.Getitem, nodes.For)


def possible_switches(tree: nodes.Template) -> dict[str, tuple[bool | str, ...]]:
    """Return each variable that is read before it is set, with the values to try for it."""
    parents: dict[str, list[nodes.Node]] = {}
    own = set(_GIVEN)
    for name, parent in _names(tree):
        if name.ctx != "load" and name.name not in parents:
            own.add(name.name)
        elif name.ctx == "load" and name.name not in own and not name.name.endswith("_token"):
            parents.setdefault(name.name, []).append(parent)
    return {name: values for name, uses in parents.items() if (values := _values(name, uses))}


def _names(node: nodes.Node) -> Iterator[tuple[nodes.Name, nodes.Node]]:
    """Yield each name with its parent, in the order in which Jinja evaluates them."""
    children = list(node.iter_child_nodes())
    for child in reversed(children) if isinstance(node, nodes.Assign) else children:
        if isinstance(child, nodes.Name):
            yield child, node
        else:
            yield from _names(child)


def _values(name: str, uses: list[nodes.Node]) -> tuple[bool | str, ...]:
    compared = (use for use in uses if isinstance(use, nodes.Compare) and use.ops[0].op != "in")
    listed = (
        use.ops[0] for use in uses if isinstance(use, nodes.Compare) and use.ops[0].op == "in"
    )
    constants = (found.value for use in (*compared, *listed) for found in use.find_all(nodes.Const))
    if words := tuple(dict.fromkeys(value for value in constants if isinstance(value, str))):
        return words
    for use in uses:
        is_called = isinstance(use, nodes.Call) and getattr(use.node, "name", None) == name
        is_filtered = isinstance(use, nodes.Filter) and use.name not in ("default", "d")
        if is_called or is_filtered or isinstance(use, _DATA_USES):
            return ()
    return True, False

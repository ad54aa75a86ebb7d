"""Edits change the parsed document as asked, and leave every other byte alone."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokmend.core.errors import RefusedError
from tokmend.jsonedit.editor import JsonEditor
from tokmend.jsonedit.edits import AppendItem, RemoveValue, RenameKey, SetValue, splice
from tokmend.jsonedit.pointers import follow
from tokmend.jsonedit.spans import JsonSpans

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)

texts = st.text('ab"\\/:,{}[] \né😀', max_size=4)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 10**20) | st.floats(-9, 9) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)
documents = st.dictionaries(texts, values, max_size=5)
styles = st.sampled_from(
    [
        {"separators": (",", ":")},
        {},
        {"indent": 2},
        {"indent": "\t", "ensure_ascii": False},
        {"indent": 4, "ensure_ascii": False, "newline": "\r\n"},
    ]
)


def dump(document, style):
    style = dict(style)
    newline = style.pop("newline", "\n")
    return json.dumps(document, **style).replace("\n", newline).encode()


def edit(content, *edits):
    return splice("f", content, JsonEditor(content).replacements(edits))


def containers(value, path=()):
    if isinstance(value, dict | list):
        yield path, value
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from containers(value[key], (*path, key))


@pytest.mark.slow
@quick
@given(documents, styles)
def test_spans_cover_exactly_their_values(document, style):
    content = dump(document, style)
    spans = JsonSpans(content)
    for path, container in containers(document):
        for key in container if isinstance(container, dict) else range(len(container)):
            member = spans.find((*path, key))
            assert json.loads(content[member.value_start : spans.end(member)]) == container[key]
            assert spans.nearest((*path, key)) == member


@quick
@given(documents, styles, st.data())
def test_edits_of_one_container(document, style, data):
    expected = copy.deepcopy(document)
    path, container = data.draw(st.sampled_from(list(containers(expected))))
    edits, doomed = [], []
    for key in list(container if isinstance(container, dict) else range(len(container))):
        action = data.draw(st.sampled_from(["keep", "set", "remove"]))
        if action == "set":
            container[key] = data.draw(values)
            edits.append(SetValue("f", (*path, key), container[key]))
        elif action == "remove":
            doomed.append(key)
            edits.append(RemoveValue("f", (*path, key)))
    for key in reversed(doomed):
        del container[key]
    for number, value in enumerate(data.draw(st.lists(values, max_size=2))):
        if isinstance(container, dict):
            container[f"new{number}"] = value
            edits.append(SetValue("f", (*path, f"new{number}"), value))
        else:
            container.append(value)
            edits.append(AppendItem("f", path, value))

    content = dump(document, style)
    edited = edit(content, *edits)

    assert json.loads(edited) == expected
    spans = JsonSpans(content)
    member = spans.find(path)
    assert edited.startswith(content[: member.value_start])
    assert edited.endswith(content[spans.end(member) :])
    if document and "indent" not in style:
        assert b"\n" not in edited
    if document and "newline" in style:
        assert b"\n" not in edited.replace(b"\r\n", b"")


@pytest.mark.parametrize("style", [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t"}])
def test_additions_look_as_if_the_same_writer_had_made_them(style):
    document = {"vocab": {"a": 0}, "pieces": [["a", 0.5]], "step": None}
    edited = edit(
        dump(document, style),
        SetValue("f", ("vocab", "b"), 1),
        AppendItem("f", ("pieces",), ["b", 1.5]),
        SetValue("f", ("step",), {"type": "Fuse"}),
        RenameKey("f", ("vocab", "a"), "c"),
    )
    expected = {
        "vocab": {"c": 0, "b": 1},
        "pieces": [["a", 0.5], ["b", 1.5]],
        "step": {"type": "Fuse"},
    }
    assert edited == dump(expected, style)


def test_numbers_and_escapes_keep_their_spelling():
    content = rb'{"a": 1.0E+2, "b": "\u00e9\/", "c": Infinity, "d": 1}'
    assert edit(content, SetValue("f", ("d",), "é")) == content.replace(b"1}", rb'"\u00e9"}')


def test_a_repeated_key_is_set_where_it_counts_and_removed_everywhere():
    content = b'{"a": 1, "b": 2, "a": 3}'
    assert edit(content, SetValue("f", ("a",), 4)) == b'{"a": 1, "b": 2, "a": 4}'
    assert edit(content, RemoveValue("f", ("a",))) == b'{"b": 2}'


@pytest.mark.parametrize(
    "edits",
    [
        [SetValue("f", ("x", "y"), 1)],
        [AppendItem("f", ("a",), 1)],
        [RemoveValue("f", ("x",))],
        [SetValue("f", ("a",), 1), SetValue("f", ("a", "b"), 2)],
    ],
)
def test_impossible_edits_are_refused(edits):
    with pytest.raises(RefusedError):
        edit(b'{"a": {"b": 1}}', *edits)


def test_follow_tolerates_any_shape():
    assert follow({"a": [1]}, ("a", 0)) == 1
    assert follow({"a": "text"}, ("a", 0), "none") == "none"
    assert follow({"a": [1]}, ("a", -1)) is None

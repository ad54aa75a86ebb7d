"""Write the tags that cut a captured turn into its prompt, the model's text and the rest."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tokmend.tokenizer.chat.editing.layout import Tag, literal, output
from tokmend.tokenizer.chat.editing.source import Source
from tokmend.tokenizer.chat.masks import INSIDE, OUTSIDE
from tokmend.tokenizer.chat.rendering import Setting

_MOST_EDGES = 4
_LONGEST_EDGE = 160


class Excerpt(NamedTuple):
    """What a run of statements wrote once, with its marks."""

    text: str
    marks: str
    setting: Setting

    def reversed(self) -> "Excerpt":
        return Excerpt(self.text[::-1], self.marks[::-1], self.setting)

    @property
    def cuts(self) -> range:
        """The lengths that the part before the marked text may have."""
        latest = self.marks.index(INSIDE)
        return range(self.marks.rfind(OUTSIDE, 0, latest) + 1, latest + 1)


class _Edge(NamedTuple):
    """A text that stays outside the tags, and the test of the switches under which it does."""

    text: str
    test: str


def cutting_tags(
    source: Source, name: str, excerpts: Sequence[Excerpt], opening: Tag, closing: Tag
) -> list[Tag] | None:
    """Return tags that write the variable `name` with its marked part enclosed, if any can."""
    excerpts = [excerpt for excerpt in excerpts if excerpt.text]
    for _, marks, _ in excerpts:
        if INSIDE not in marks or OUTSIDE in marks[marks.index(INSIDE) : marks.rindex(INSIDE)]:
            return None
    heads = _edges(excerpts)
    tails = _edges([excerpt.reversed() for excerpt in excerpts])
    if not heads or not tails:
        return None
    tails = [_Edge(text[::-1], test) for text, test in tails]
    tags: list[Tag] = []
    marked = name
    if heads != [_Edge("", "")]:
        prompt = source.unused_name("prompt")
        tags += (
            *_choosing(prompt, heads, f"{name}.startswith"),
            output(f"{name}[:({prompt} | length)]"),
        )
        marked = f"{name}[({prompt} | length):]"
    if tails == [_Edge("", "")]:
        return [*tags, opening, output(marked, 1), closing]
    if marked != name:
        name = source.unused_name("reply")
        tags.append(Tag(f"set {name} = {marked}"))
    end = str(-len(tails[0].text))
    if len(tails) > 1:
        ending = source.unused_name("ending")
        tags += _choosing(ending, tails, f"{name}.endswith")
        end = f"({name} | length) - ({ending} | length)"
    return [*tags, opening, output(f"{name}[:{end}]", 1), closing, output(f"{name}[{end}:]")]


def switch_test(wanted: Iterable[Setting], unwanted: Iterable[Setting]) -> str | None:
    """Return a test that holds under the wanted settings, and not under the unwanted ones."""
    # A second switch of a setting only refines the first.
    good, bad = ({setting[:1] for setting in settings} for settings in (wanted, unwanted))
    if good & bad:
        return None
    tests = [_test_of(setting) for setting in sorted(bad if () in good else good, key=str)]
    either = " or ".join(f"({test})" if len(tests) > 1 and " " in test else test for test in tests)
    if () in good and len(tests) == 1 and " is defined and not " in either:
        name = either.partition(" ")[0]
        return f"({name} is not defined or {name})"
    if () in good:
        return f"not ({either})" if " " in either else f"not {either}"
    return f"({either})" if len(tests) > 1 else either


def _test_of(setting: Setting) -> str:
    ((name, value),) = setting
    if isinstance(value, str):
        return f"{name} == {literal(value)}"
    return name if value else f"{name} is defined and not {name}"


def _edges(excerpts: Sequence[Excerpt]) -> list[_Edge]:
    """Return the beginnings to cut off, the longest first; none if they cannot be told apart."""
    beginnings = {excerpt.text[: excerpt.cuts[0]] for excerpt in excerpts}
    edges, left = [], list(excerpts)
    for text in sorted(beginnings, key=lambda text: (-len(text), text)):
        matching = [excerpt for excerpt in left if excerpt.text.startswith(text)]
        wanted = {excerpt.setting for excerpt in matching if len(text) == excerpt.cuts[0]}
        unwanted = {excerpt.setting for excerpt in matching if len(text) not in excerpt.cuts}
        if not wanted:
            continue
        test = switch_test(wanted, unwanted) if unwanted else ""
        if test is None or len(text) > _LONGEST_EDGE:
            return []
        edges.append(_Edge(text, test))
        left = [
            excerpt for excerpt in left if excerpt not in matching or excerpt.setting in unwanted
        ]
    return edges if len(edges) <= _MOST_EDGES and not left else []


def _choosing(variable: str, edges: Sequence[_Edge], method: str) -> list[Tag]:
    """Return tags that set a variable to the first edge that the turn has."""
    tags = [Tag(f"set {variable} = {literal(edges[-1].text)}")]
    for number, (text, test) in enumerate(edges[:-1]):
        tests = " and ".join(filter(None, (test, f"{method}({literal(text)})")))
        tags.append(Tag(f"{'elif' if number else 'if'} {tests}"))
        tags.append(Tag(f"set {variable} = {literal(text)}", depth=1))
    return tags + ([Tag("endif")] if len(edges) > 1 else [])

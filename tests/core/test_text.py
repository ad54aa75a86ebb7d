import random

import pytest
from markdown_it import MarkdownIt

from tokmend.core.text import markdown_code, markdown_text, printable

PIECES = ["`", "``", "*", "_", "[a](b)", "<b>", "|", "\\", "&amp;", "\n", " ", "~~", "a", "![x]"]


def test_terminal_controls_are_spelt_out():
    assert printable("é\x1b[2J\u202e\r\ud800") == r"é\x1b[2J\u202e\r\ud800"


@pytest.mark.parametrize("seed", range(5))
def test_markdown_shows_any_text_as_typed(seed):
    chance, parser = random.Random(seed), MarkdownIt().enable("strikethrough")
    for _ in range(100):
        text = "x" + "".join(chance.choices(PIECES, k=6)) + chance.choice(["x", "`"])
        for written, kind in ((markdown_text(text), "text"), (markdown_code(text), "code_inline")):
            tokens = parser.parseInline(written)[0].children
            assert [(each.type, each.content) for each in tokens] == [(kind, printable(text))]

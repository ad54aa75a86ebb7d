"""Carry an edit of a chat template into every file that holds a copy of it."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from tokmend.core.text import quote
from tokmend.jsonedit.edits import Edit, SetValue, WriteFile
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.editing.proof import Revised
from tokmend.tokenizer.chat.sandbox import with_line_feeds
from tokmend.tokenizer.chat.templates import all_templates
from tokmend.tokenizer.patching import changed_passages


def body_of(text: str) -> str:
    """Return what Jinja reads of a template, so that copies with other line endings are equal."""
    return with_line_feeds(text).removesuffix("\n")


def edits_for(bundle: Bundle, revised: Sequence[Revised]) -> Iterator[Edit]:
    """Yield the edits that give each copy its new text, with the line endings that it has."""
    texts = {body_of(done.chat.template.text): body_of(done.revision.text) for done in revised}
    for copy in all_templates(bundle):
        if (body := texts.get(body_of(copy.text))) is None:
            continue
        ending = "\n" if copy.text.endswith(("\n", "\r")) or body.endswith("\n") else ""
        text = _with_line_endings(body + ending, copy.text)
        if copy.path:
            yield SetValue(copy.file, copy.path, text)
        else:
            changes = changed_passages(bundle.folder.path_of(copy.file), "", copy.text, text)
            yield WriteFile(copy.file, text.encode(), tuple(changes))


def proof_of(revised: Sequence[Revised]) -> list[str]:
    """Return what was proved, with a chat that changes as it rendered before and after."""
    sentences = [sentence for done in revised for sentence in done.revision.proof]
    sentences += (
        f"For example, {chat} goes from {_quoted(before)} to {_quoted(after)}."
        for chat, before, after in revised[0].revision.examples
    )
    return list(dict.fromkeys(sentences))


def _quoted(rendered: str) -> str:
    """Escape the quotes of a chat, so that a reader sees where it ends."""
    return quote(rendered.replace('"', '\\"'), 160)


def _with_line_endings(text: str, original: str) -> str:
    """Keep each line that stays as it is in the original, and end new ones as most of its do."""
    if "\r" not in original:
        return text
    # Unlike `str.splitlines`, this takes only what Jinja takes for a line break.
    old = [line.decode() for line in original.encode().splitlines(keepends=True)]
    new = [line.decode() for line in text.encode().splitlines(keepends=True)]
    ending = "\r\n" if 2 * original.count("\r\n") >= original.count("\n") else "\n"
    matcher = SequenceMatcher(None, list(map(with_line_feeds, old)), new, autojunk=False)
    return "".join(
        "".join(old[start:end])
        if kind == "equal"
        else "".join(new[first:last]).replace("\n", ending)
        for kind, start, end, first, last in matcher.get_opcodes()
    )

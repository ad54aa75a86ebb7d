import re
from collections.abc import Iterator

from tokmend.rules import (
    ANY_FORMAT,
    Bundle,
    Evidence,
    Loaders,
    Problem,
    Severity,
    counted,
    main_format,
    quote,
    rule,
)
from tokmend.rules.templates._usable import usable_chat
from tokmend.tokenizer.chat.markers import find_markers
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.tokens import config_added_tokens, pipeline_added_tokens

_MOST_SHOWN = 2


@rule(Severity.NOTE, formats=ANY_FORMAT)
def strip_eats_whitespace(bundle: Bundle) -> Iterator[Problem]:
    """A chat marker's `lstrip` or `rstrip` swallows whitespace that the template writes.

    ## What it finds
    A marker that strips the whitespace beside it in a rendered chat, so that the chat does not
    decode to the same text. A token that no chat holds, such as `<mask>`, may strip freely.

    ## Who is hurt
    Code that looks for the template's text in decoded ids, as when masking prompts for training,
    and runtimes that ignore the flags and so give the model other ids.

    ## Example
    `<|user|>` has `"rstrip": true`, and the line feed after it vanishes.

    ## Fix
    None: the model may have been trained this way.
    """
    if not (chat := usable_chat(bundle)):
        return
    text = "\0".join(chat.renderer.samples())
    beside = _whitespace_beside(bundle, text)
    lost: dict[str, tuple[TokenEntry, str, Evidence]] = {}
    for entry in (*pipeline_added_tokens(bundle), *config_added_tokens(bundle)):
        for flag in ("lstrip", "rstrip"):
            found = beside.get((entry.content, flag)) if entry.flag(flag) is True else None
            if found and (evidence := _loss(bundle, entry, found)):
                lost.setdefault(entry.content, (entry, flag, evidence))
    if not lost:
        return
    entry, flag, _ = next(iter(lost.values()))
    more = f", as with {counted(len(lost) - 1, 'other marker')}" if len(lost) > 1 else ""
    yield Problem(
        entry.file,
        (*entry.path, flag),
        f"{flag} on {quote(entry.content)} swallows whitespace of the chat template{more}",
        count=len(lost),
        evidence=[evidence for _, _, evidence in lost.values()][:_MOST_SHOWN],
        advice="If the model was trained with that whitespace, turn the flag off in every file.",
        alters=[] if entry.file == main_format(bundle).file else [Loaders("transformers")],
    )


def _whitespace_beside(bundle: Bundle, text: str) -> dict[tuple[str, str], str]:
    """Each marker with the whitespace that a flag would swallow, by the marker and the flag."""
    runs = list(re.finditer(r"\s+", text))
    before, after = {run.end(): run[0] for run in runs}, {run.start(): run[0] for run in runs}
    found: dict[tuple[str, str], str] = {}
    for start, marker in find_markers(bundle, text):
        if space := before.get(start):
            found.setdefault((marker, "lstrip"), space + marker)
        if space := after.get(start + len(marker)):
            found.setdefault((marker, "rstrip"), marker + space)
    return found


def _loss(bundle: Bundle, entry: TokenEntry, found: str) -> Evidence | None:
    sample = f"a{found}b"
    decoded = f"a{entry.content}b"
    # transformers applies the flags of tokenizer_config.json on top of this pipeline.
    if entry.file == main_format(bundle).file and (loaded := pipeline(bundle)):
        decoded = loaded.decode(loaded.encode(sample, special=False))
    return None if found in decoded else Evidence(sample, decoded, sample)

import re
from collections.abc import Iterator
from contextlib import suppress

from tokmend.rules import Bundle, Evidence, Problem, Severity, counted, quote, rule
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.chat.replies import parser_tokens
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.tokens import PARSED_MARKERS, config_added_tokens, pipeline_added_tokens

# A marker with bars, like `<|call|>`, is special by design, and its parsers keep special tokens.
_TAG = re.compile("<[^|｜]+>")


@rule(Severity.NOTE)
def special_flag_conflict(bundle: Bundle) -> Iterator[Problem]:
    """A token is special in one file only, or a marker that parsers need is special.

    ## What it finds
    An added token whose `special` flag differs between tokenizer.json and tokenizer_config.json.
    Also `<think>`, `<tool_call>` and the other tags with which the chat template marks reasoning or
    a tool call, when they are special.

    ## Who is hurt
    Decoding usually skips special tokens. A server that looks for reasoning or tool calls in the
    text then finds no markers, and with flags that differ, the text depends on the loader.

    ## Example
    `</think>` is special, so the reasoning runs into the answer.

    ## Fix
    None. Either choice can be deliberate.
    """
    in_config = config_added_tokens(bundle)
    in_pipeline = {entry.content: entry for entry in pipeline_added_tokens(bundle)}
    differing = [
        entry
        for entry in in_config
        if isinstance(entry.flag("special"), bool)
        and entry.content in in_pipeline
        and entry.flag("special") != bool(in_pipeline[entry.content].flag("special"))
    ]
    if differing:
        state = (
            "special here but not" if differing[0].flag("special") else "not special here but is"
        )
        yield _problem(
            differing, f"is {state} in tokenizer.json", "Give it one flag in both files."
        )
    reported = {entry.content for entry in differing}
    entries = {entry.content: entry for entry in in_config} | in_pipeline
    special = {name for name, entry in entries.items() if entry.flag("special")} - reported
    if hidden := [entries[name] for name in sorted(_parsed_markers(bundle, special))]:
        yield _problem(
            hidden,
            "is special, so decoding drops it before a parser sees it",
            "Make it an ordinary added token, unless your servers keep special tokens.",
            Evidence(hidden[0].content, "", hidden[0].content, "skip_special_tokens"),
        )


def _parsed_markers(bundle: Bundle, special: set[str]) -> set[str]:
    """Return those of the special tokens that a parser looks for in decoded text."""
    found = special & PARSED_MARKERS
    if tags := set(filter(_TAG.fullmatch, special - found - {*effective_roles(bundle).values()})):
        with suppress(UnreadableError):
            found |= tags.intersection(parser_tokens(bundle))
    return found


def _problem(entries: list[TokenEntry], state: str, advice: str, *evidence: Evidence) -> Problem:
    first = entries[0]
    rest = f" (and {counted(len(entries) - 1, 'other token')})" if entries[1:] else ""
    return Problem(
        first.file,
        (*first.path, "special"),
        f"{quote(first.content)} {state}{rest}",
        count=len(entries),
        evidence=evidence,
        advice=advice,
    )

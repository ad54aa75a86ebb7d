"""How two tokenizers differ, for a terminal."""

from collections.abc import Iterator, Sequence

from typer import style

from tokmend.compare.differences import DiffResult, LoaderDiff, TokenChange, TokenizerDiff
from tokmend.core.findings import Evidence, Status
from tokmend.core.text import counted, printable, quote
from tokmend.report.check_text import evidence_block
from tokmend.report.corpus_text import change_count_lines
from tokmend.report.patch_text import change_lines

_TOKENS_SHOWN = 10
_CHANGES_SHOWN = 40
_TEXTS_SHOWN = 3


def diff_text(result: DiffResult) -> str:
    if not result.tokenizers:
        return _verdict(result)
    lines = [
        style(f"--- {printable(result.before)}", bold=True),
        style(f"+++ {printable(result.after)}", bold=True),
    ]
    for compared in result.tokenizers:
        if len(result.tokenizers) > 1:
            lines += ["", style(f"{printable(compared.folder or '.')}/", bold=True)]
        lines += ["", *_tokenizer_lines(compared)]
    return "\n".join([*lines, "", _verdict(result)])


def _verdict(result: DiffResult) -> str:
    if result.status is not Status.CHECKED:
        label = style(f"not compared ({result.status})", fg="red", bold=True)
        return f"{label}: {printable(result.reason or '')}"
    return "The tokenizers are the same." if result.same else "The tokenizers differ."


def _tokenizer_lines(diff: TokenizerDiff) -> Iterator[str]:
    before, after = diff.sizes
    if before is None or after is None:
        yield f"This tokenizer was {'added' if before is None else 'removed'}."
        return
    groups = {"added": diff.added, "removed": diff.removed, "renumbered": diff.renumbered}
    tally = ", ".join(f"{len(changes):,} {name}" for name, changes in groups.items() if changes)
    size = f"{after:,}" if before == after else f"{before:,} -> {after:,}"
    yield f"{style('Tokens', bold=True)}: {size}; {tally or 'all keep their ids'}"
    for changes in (diff.removed, diff.added, diff.renumbered):
        yield from map(_token_line, changes[:_TOKENS_SHOWN])
        yield from _more(changes, _TOKENS_SHOWN)
    changed = counted(len(diff.changes), "change") if diff.changes else "no change"
    yield f"{style('Pipeline and settings', bold=True)}: {changed}"
    yield from change_lines(diff.changes[:_CHANGES_SHOWN])
    yield from _more(diff.changes, _CHANGES_SHOWN)
    for loader in diff.loaders:
        yield from _loader_lines(loader)
    yield from change_count_lines(diff.corpus)
    for chat in diff.chats[:1]:
        yield f"{style('Chats', bold=True)}: {counted(len(diff.chats), 'rendering')} changed"
        yield from (f"  {line}" for line in evidence_block(chat.shown(), ("before", "after")))


def _token_line(change: TokenChange) -> str:
    if change.before is None:
        return style(f"  + {quote(change.token)} id {change.after}", fg="green")
    if change.after is None:
        return style(f"  - {quote(change.token)} id {change.before}", fg="red")
    return style(f"  ~ {quote(change.token)} id {change.before} -> {change.after}", fg="yellow")


def _more(items: Sequence[object], shown: int) -> Iterator[str]:
    if len(items) > shown:
        yield f"    and {len(items) - shown:,} more; --format json has them all"


def _loader_lines(diff: LoaderDiff) -> Iterator[str]:
    label = style(f"Texts under {printable(diff.loader)}", bold=True)
    if any(diff.problems):
        yield f"{label}: not compared"
        for side, problem in zip(("before", "after "), diff.problems, strict=True):
            yield f"  {side} {printable(problem or 'loads')}"
        return
    probed = counted(diff.probed, "probe text")
    yield f"{label}: " + (
        f"{diff.changed:,} of {probed} differ" if diff.changed else f"all {probed} agree"
    )
    for change in diff.texts[:_TEXTS_SHOWN]:
        labels = (
            ("before", "after") if change.kind == "ids" else ("decoded before", "decoded after")
        )
        evidence = Evidence(change.text, change.before, change.after)
        yield from (f"  {line}" for line in evidence_block(evidence, labels))

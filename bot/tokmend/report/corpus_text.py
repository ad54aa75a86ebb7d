"""Figures on the user's corpus, for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace
from typer import style

from tokmend.core.corpus import CorpusChange, CorpusFigures, share
from tokmend.core.text import counted, printable, quote


def figures_lines(measured: Sequence[CorpusFigures]) -> Iterator[str]:
    """Show one tokenizer's figures. Loaders that agree share a block."""
    groups: dict[CorpusFigures, list[str]] = defaultdict(list)
    for figures in measured:
        groups[replace(figures, loader="")].append(printable(figures.loader))
    for figures, loaders in groups.items():
        names = ", ".join(loaders)
        yield ""
        if figures.works:
            yield style(names, bold=True)
            yield from (f"  {label:<20}{value}" for label, value in _rows(figures))
        else:
            verdict = style("fails", fg="red", bold=True) if figures.error else "does not apply"
            yield f"{names} {verdict}: {printable(figures.error or figures.skipped or '')}"


def _rows(figures: CorpusFigures) -> Iterator[tuple[str, str]]:
    def texts(count: int) -> str:
        return f"{counted(count, 'text')} ({share(count, figures.texts)})"

    spread = f"median {figures.median_tokens:,}, at most {figures.most_tokens:,}"
    yield "tokens a text", f"{figures.tokens_per_text:,.1f} on average, {spread}"
    if figures.limit:
        yield "over the limit", f"{texts(figures.texts_over_limit)} exceed {figures.limit:,} tokens"
    else:
        yield "over the limit", "no file gives the model's limit"
    yield "unknown tokens", texts(figures.unknown_texts)
    if figures.failed_texts:
        yield "fail to encode", texts(figures.failed_texts)
    yield "lose something", texts(figures.damaged_texts)
    lost = figures.lost_characters
    yield (
        "characters lost",
        f"{lost:,} of {figures.characters:,} ({share(lost, figures.characters)})",
    )
    if figures.most_lost:
        named = (f"{quote(lost.character)} ({lost.count:,})" for lost in figures.most_lost)
        yield "most often lost", ", ".join(named)
    yield "changed on purpose", f"{texts(figures.normalized_texts)}, as in case, accents or spacing"
    if figures.unrendered_chats:
        failing = f"{figures.unrendered_chats:,} of {figures.chats:,}"
        yield "chats not rendered", f"{failing}: {printable(figures.chat_failure or '')}"


def change_count_lines(changes: Iterable[CorpusChange]) -> Iterator[str]:
    """Say how many texts change. Loaders that agree share a line."""
    groups: dict[tuple[str, int, int], list[str]] = defaultdict(list)
    for change in changes:
        groups[change.folder, change.changed, change.texts].append(printable(change.loader))
    for (folder, changed, texts), loaders in groups.items():
        label = style(f"Your corpus in {printable(folder)}" if folder else "Your corpus", bold=True)
        count = f"{changed:,} of {counted(texts, 'text')} ({share(changed, texts)})"
        yield f"{label}: {count} change under {', '.join(loaders)}"

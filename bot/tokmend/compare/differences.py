"""Compare two tokenizers, as a job for a limited worker."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tokmend.compare.chats import ChatChange, chat_changes
from tokmend.compare.definition_changes import definition_changes
from tokmend.compare.telling_texts import telling_texts
from tokmend.core.corpus import CorpusChange
from tokmend.core.findings import Status
from tokmend.core.folders import TOKENIZER, Folder
from tokmend.core.loaders import Runtime
from tokmend.core.options import LintOptions
from tokmend.core.patches import Change
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders.answers import Observation
from tokmend.loaders.built_in import stand_in
from tokmend.loaders.compare import Kind, differences
from tokmend.loaders.corpus.examples import changed_examples
from tokmend.loaders.corpus.figures import count_changes
from tokmend.loaders.corpus.quoting import quote_changed_texts
from tokmend.loaders.observing import observe, observe_both
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.probes import in_context, probe_texts, spread
from tokmend.tokenizer.tokens import token_table

_TOKENS_PROBED = 24
_MOST_TEXTS = 100


class TokenChange(Struct, frozen=True):
    token: str
    # Its id on each side; None where it is absent.
    before: int | None
    after: int | None


class TextChange(Struct, frozen=True):
    text: str
    # `decoded`: the ids are the same, but not the text that they decode to.
    kind: Literal["ids", "decoded"]
    # Ids, the decoded text, or the error of a text that does not encode.
    before: tuple[int, ...] | str
    after: tuple[int, ...] | str


class LoaderDiff(Struct, frozen=True, kw_only=True):
    loader: str
    # On each side, why the loader does not run, if it does not.
    problems: tuple[str | None, str | None] = (None, None)
    probed: int = 0
    changed: int = 0
    # The first hundred.
    texts: tuple[TextChange, ...] = ()

    @property
    def same(self) -> bool:
        before, after = self.problems
        return not self.changed and (before is None) == (after is None)


class TokenizerDiff(Struct, frozen=True, kw_only=True):
    # Within the second target; empty for its root.
    folder: str
    # The number of tokens on each side, added ones included; None where there is no tokenizer.
    sizes: tuple[int | None, int | None]
    added: tuple[TokenChange, ...] = ()
    removed: tuple[TokenChange, ...] = ()
    renumbered: tuple[TokenChange, ...] = ()
    # In the pipeline and the settings.
    changes: tuple[Change, ...] = ()
    loaders: tuple[LoaderDiff, ...] = ()
    # The ordinary chats that rendered before, and now render otherwise or not at all.
    chats: tuple[ChatChange, ...] = ()
    # With a corpus: how many of its texts change, under each loader that opens both sides.
    corpus: tuple[CorpusChange, ...] = ()

    @property
    def same(self) -> bool:
        edited = self.added or self.removed or self.renumbered or self.changes
        touched = any(counted.changed for counted in self.corpus)
        return (
            not (edited or touched)
            and None not in self.sizes
            and all(loader.same for loader in self.loaders)
        )


class DiffResult(Struct, frozen=True):
    before: str
    after: str
    status: Status
    # Why the status is not `checked`.
    reason: str | None = None
    # True only if both were read, and nothing differs.
    same: bool = False
    tokenizers: tuple[TokenizerDiff, ...] = ()


class DiffRequest(Struct, frozen=True, kw_only=True):
    before: Folder | None
    after: Folder | None
    # The two targets as typed, for errors.
    targets: tuple[str, str]
    options: LintOptions
    # Show texts of the corpus itself. The result must then never be published.
    quote_corpus: bool = False


def compare(larger: Folder, request: DiffRequest) -> TokenizerDiff:
    """Compare the two tokenizers in the request.

    `larger` is one of the two folders; it sets the job's limits.
    """
    first, second = request.targets
    if request.before is None:
        return TokenizerDiff(folder=larger.prefix, sizes=(None, len(_ids(Bundle(larger), second))))
    if request.after is None:
        return TokenizerDiff(folder=larger.prefix, sizes=(len(_ids(Bundle(larger), first)), None))
    old, new = Bundle(request.before, request.options), Bundle(request.after, request.options)
    tokens = token_changes(new.folder.prefix, _ids(old, first), _ids(new, second))
    changes = tuple(_changes(old, new))
    texts = [*probe_texts(old), *probe_texts(new), *token_texts(tokens), *telling_texts(old, new)]
    own = (
        quote_changed_texts(old, new) if request.quote_corpus else changed_examples(old, new).texts
    )
    return replace(
        tokens,
        changes=changes,
        loaders=tuple(loader_diffs(old, new, list(dict.fromkeys([*own, *texts])))),
        chats=chat_changes(old, new),
        corpus=tuple(count_changes(old, new)),
    )


def token_changes(folder: str, was: dict[str, int], now: dict[str, int]) -> TokenizerDiff:
    """Compare two tables of tokens and ids."""
    return TokenizerDiff(
        folder=folder,
        sizes=(len(was), len(now)),
        added=_by_id(TokenChange(token, None, now[token]) for token in now.keys() - was.keys()),
        removed=_by_id(TokenChange(token, was[token], None) for token in was.keys() - now.keys()),
        renumbered=_by_id(TokenChange(t, i, now[t]) for t, i in was.items() if now.get(t, i) != i),
    )


def _ids(bundle: Bundle, target: str) -> dict[str, int]:
    renew_allowance()
    try:
        table = token_table(bundle)
    except UnreadableError as error:
        raise NotCheckedError(Status.ERROR, f"{target}: {error}") from None
    is_filler = main_format(bundle).is_filler
    return {token: at for token, at in table.all_ids().items() if not is_filler(token, at)}


def _by_id(changes: Iterator[TokenChange]) -> tuple[TokenChange, ...]:
    return tuple(sorted(changes, key=lambda c: (c.after or c.before or 0, c.token)))


def _changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    renew_allowance()
    try:
        yield from definition_changes(old, new)
    except UnreadableError as error:
        raise NotCheckedError(Status.ERROR, str(error)) from None


def token_texts(tokens: TokenizerDiff) -> Iterator[str]:
    """Yield texts that hold a sample of the changed tokens."""
    for changes in (tokens.added, tokens.removed, tokens.renumbered):
        for change in spread(changes, _TOKENS_PROBED):
            yield from in_context(change.token.removeprefix("##").lstrip("Ġ▁")[:200])


def loader_diffs(old: Bundle, new: Bundle, texts: Sequence[str]) -> Iterator[LoaderDiff]:
    """Encode the texts on both sides: by the files themselves, and then under each runtime."""
    first, second = stand_in(old), stand_in(new)
    if old.container != new.container:
        # No loader reads both, and each format decodes in its own way.
        was, now = _ids_alone(old, first, texts), _ids_alone(new, second, texts)
        yield _compared(f"{first.spec} and {second.spec}", was, now)
        return
    if first.library == second.library:
        common_name = main_format(new).label if new.container else TOKENIZER
        name = second.spec if first.spec == second.spec else common_name
        yield _loader_diff(old, new, replace(second, spec=name), texts)
    for runtime in new.options.runtimes:
        yield _loader_diff(old, new, runtime, texts)


def _ids_alone(bundle: Bundle, runtime: Runtime, texts: Sequence[str]) -> Observation:
    seen = observe(bundle, runtime, texts)
    encoded = {text: replace(answer, decoded=()) for text, answer in seen.encoded.items()}
    return replace(seen, encoded=encoded)


def _loader_diff(old: Bundle, new: Bundle, runtime: Runtime, texts: Sequence[str]) -> LoaderDiff:
    return _compared(runtime.spec, *observe_both(old, new, runtime, texts))


def _compared(loader: str, was: Observation, now: Observation) -> LoaderDiff:
    if not (was.works and now.works):
        return LoaderDiff(loader=loader, problems=(_problem(was), _problem(now)))
    found = list(_text_changes(was, now))
    return LoaderDiff(
        loader=loader, probed=len(now.encoded), changed=len(found), texts=tuple(found[:_MOST_TEXTS])
    )


def _problem(observation: Observation) -> str | None:
    if observation.failure:
        return f"fails: {observation.failure}"
    return observation.skipped and f"does not apply: {observation.skipped}"


def _text_changes(was: Observation, now: Observation) -> Iterator[TextChange]:
    for difference in differences(was, now):
        if difference.kind is Kind.DECODED:
            yield TextChange(difference.subject, "decoded", difference.before, difference.after)
        elif difference.kind in (Kind.IDS, Kind.SPECIAL_TOKENS):
            yield TextChange(difference.subject, "ids", difference.before, difference.after)

"""The part of a comparison that hurts a model whose weights stay as they are."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter

from tokmend.compare.chats import ChatChange, chat_changes
from tokmend.compare.differences import (
    TokenChange,
    TokenizerDiff,
    loader_diffs,
    token_changes,
    token_texts,
)
from tokmend.compare.telling_texts import telling_texts
from tokmend.core.findings import Evidence
from tokmend.core.folders import TOKENIZER
from tokmend.core.text import quote
from tokmend.loaders.built_in import runnable
from tokmend.loaders.corpus.examples import changed_examples
from tokmend.loaders.probe import PAIR_TEXTS
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.formats.sentencepiece import SentencepieceFile, sentencepiece_names
from tokmend.tokenizer.model_kind import reads_pairs, reads_type_ids
from tokmend.tokenizer.probes import ORDINARY_TEXTS
from tokmend.tokenizer.token_edits import is_reserved
from tokmend.tokenizer.tokens import token_table


@dataclass(frozen=True)
class Harm:
    """In evidence, `expected` is from before the change and `actual` from after it."""

    # Renumbered or removed, by their former id.
    tokens: list[TokenChange]
    # Texts that hold those tokens.
    token_examples: list[Evidence]
    # Ordinary texts with other ids or, failing those, a pair of them.
    texts: list[Evidence]
    chats: list[ChatChange]


def harm_of(old: Bundle, new: Bundle) -> Harm:
    """Compare two tokenizers, and leave out what new tokens account for."""
    if new.is_lone_template:
        return Harm([], [], [], list(chat_changes(old, new)))
    tokens = _comparable_tokens(old, new)
    lost = _lost_tokens(tokens) if tokens else []
    ordinary = [*ORDINARY_TEXTS, *changed_examples(old, new).texts, *telling_texts(old, new)]
    with_tokens = list(token_texts(tokens)) if tokens and lost else []
    compared, changed = _changed_texts(old, new, list(dict.fromkeys([*ordinary, *with_tokens])))
    if not (compared or tokens or _share_piece_model(old, new)):
        raise UnreadableError("its format changed, and no loader reads both the old and the new")
    new_ids = {change.after for change in tokens.added} if tokens else set()
    # An added token cuts a text in two, even one that the vocabulary had before.
    cutting = [token.lower() for token in token_table(new).added.keys() - token_table(old).added]
    texts = [
        evidence
        for evidence in changed
        if evidence.text in ordinary
        and new_ids.isdisjoint({*evidence.actual} - {*(evidence.expected or ())})
        and not any(token in evidence.text.lower() for token in cutting if token)
    ]
    return Harm(lost, changed, texts or _changed_pair(old, new), list(chat_changes(old, new)))


def _changed_pair(old: Bundle, new: Bundle) -> list[Evidence]:
    """Show a pair of texts that is framed otherwise, if the model may be one that reads pairs."""
    before, after = working_pipeline(old), working_pipeline(new)
    if not (before and after and old.has(TOKENIZER) and new.has(TOKENIZER)):
        return []
    with suppress(StepError, UnreadableError):
        # Where single texts differ, other evidence says so, or a new token accounts for it.
        if not reads_pairs(old) or any(before.encode(t) != after.encode(t) for t in PAIR_TEXTS):
            return []
        was, now = before.encoding(*PAIR_TEXTS), after.encoding(*PAIR_TEXTS)
        subject = "the pair {} and {}".format(*map(quote, PAIR_TEXTS))
        if was.ids != now.ids:
            return [Evidence(subject, tuple(now.ids), tuple(was.ids))]
        if was.type_ids != now.type_ids and reads_type_ids(old):
            return [
                Evidence(f"the type ids of {subject}", tuple(now.type_ids), tuple(was.type_ids))
            ]
    return []


def _comparable_tokens(old: Bundle, new: Bundle) -> TokenizerDiff | None:
    """Compare the tokens. Returns None if a class may shift the ids of one side alone."""
    sides = [old, new]
    by_pieces = [isinstance(main_format(side), SentencepieceFile) for side in sides]
    if by_pieces[0] != by_pieces[1]:
        index = by_pieces.index(True)
        if not (converted := runnable(sides[index])):
            return None
        sides[index] = converted
    return token_changes(new.folder.prefix, *(token_table(side).all_ids() for side in sides))


def _lost_tokens(tokens: TokenizerDiff) -> list[TokenChange]:
    """List the tokens that lost their id. To give a reserved token a name is to add one."""
    taken = {change.after for change in tokens.added}
    removed = (
        change
        for change in tokens.removed
        if not (change.before in taken and is_reserved(change.token))
    )
    return sorted([*tokens.renumbered, *removed], key=attrgetter("before"))


def _share_piece_model(old: Bundle, new: Bundle) -> bool:
    """Whether a tokenizer.json came or went beside it. Other rules hold the two together."""
    shared = filter(new.has, sentencepiece_names(old))
    return any(old.content(name) == new.content(name) for name in shared)


def _changed_texts(old: Bundle, new: Bundle, texts: list[str]) -> tuple[bool, list[Evidence]]:
    """Tell whether any loader ran on both sides, and list each changed text once."""
    runtimes = {runtime.spec for runtime in new.options.runtimes}
    compared, changed = False, dict[str, Evidence]()
    for diff in loader_diffs(old, new, texts):
        compared |= not any(diff.problems)
        loader = diff.loader if diff.loader in runtimes else None
        for change in diff.texts:
            # A text that fails to encode, on either side, is for other rules to report.
            if isinstance(change.before, tuple) and isinstance(change.after, tuple):
                evidence = Evidence(change.text, change.after, change.before, loader, bool(loader))
                changed.setdefault(change.text, evidence)
    return compared, list(_without_convergence(old, list(changed.values())))


def _without_convergence(old: Bundle, changed: list[Evidence]) -> Iterator[Evidence]:
    """Drop the texts on which a loader has only come round to what the file always gave."""
    loaded = working_pipeline(old)
    for evidence in changed:
        if not (evidence.loader and loaded and loaded.encode(evidence.text) == evidence.actual):
            yield evidence

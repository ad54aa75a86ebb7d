"""Where a tokenizer departs from its base's, leaving out what a fine-tune does on purpose."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from tokmend.loaders.built_in import BuiltIn, runnable
from tokmend.loaders.compare import other_ids
from tokmend.loaders.corpus.examples import built_in_examples
from tokmend.processes.guard import StepError
from tokmend.rules import Bundle, Evidence
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.classes import resolved_class
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.framing import flag_conflicts, obeying_edits
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import ORDINARY_TEXTS, PLAIN_TEXTS, spread
from tokmend.tokenizer.tokens import token_table
from tokmend.tokenizer.vocabulary import Vocabulary

_WORDS_TRIED = 200


def shares_vocabulary(own: Vocabulary, base: Vocabulary) -> bool:
    """Whether nearly all of the base's words are there, or most of them at the same ids.

    A retrained vocabulary has the same alphabet and special tokens, so those do not count.
    """
    words = [
        t for t in base.ids if len(t.removeprefix("##")) > 1 and t[0] + t[-1] not in ("<>", "[]")
    ]
    found = [own.ids.get(word) for word in words or base.ids]
    in_place = sum(i == base.ids[word] for i, word in zip(found, words or base.ids, strict=True))
    return bool(found) and (found.count(None) <= len(found) / 100 or in_place >= len(found) * 0.9)


def renumbered(own: dict[str, int], base: dict[str, int]) -> list[Evidence]:
    """List the shared tokens that have another id, by that id."""
    moved = sorted((i, token) for token, i in own.items() if base.get(token, i) != i)
    return [Evidence(token, (i,), (base[token],)) for i, token in moved]


def as_loaded(bundle: Bundle) -> Bundle:
    """Return the folder's stand-in, with the BOS and EOS that its class would add."""
    if not (files := runnable(bundle)):
        raise UnreadableError("only a class knows how its files encode text")
    loader = resolved_class(bundle, 4)
    if files is bundle and loader and loader.obeys_flags and working_pipeline(bundle):
        written = [conflict for conflict in flag_conflicts(bundle) if conflict.written]
        if edits := obeying_edits(bundle, written):
            return apply_edits(bundle, edits)
    return files


@dataclass(frozen=True)
class BaseProbes:
    """Texts on which a tokenizer should agree with its base."""

    base: Pipeline
    texts: list[str]
    # Tokens that only one side has. A text that gets one may well differ.
    unshared: set[str]
    # A template that writes a text's first token needs no post-processor to add it.
    chat: str

    @classmethod
    def of(cls, own: Bundle, base: Bundle, loaded: Pipeline) -> "BaseProbes":
        ours, theirs = token_table(own), token_table(base)
        unshared = (ours.base.ids.keys() | ours.added) ^ (theirs.base.ids.keys() | theirs.added)
        # An added token cuts a text in two, even one that the vocabulary had before.
        cutting = [token.lower() for token in ours.added.keys() ^ theirs.added.keys() if token]
        words = [loaded.decode([i]).strip() for i in _telling_ids(own, base)]
        tuned = working_pipeline(own)
        own_texts = built_in_examples(own, BuiltIn(tuned), BuiltIn(loaded)) if tuned else ()
        texts = dict.fromkeys([*ORDINARY_TEXTS, *own_texts, *_in_sentences(words, theirs.added)])
        kept = [text for text in texts if not any(token in text.lower() for token in cutting)]
        return cls(loaded, kept, unshared, "".join(chat_probe_texts(own)[:1]))

    def differences(self, own: Pipeline) -> Iterator[Evidence]:
        loader, base = BuiltIn(own, special=False), BuiltIn(self.base, special=False)
        for found in other_ids(loader, [base], self.texts):
            if self.unshared.isdisjoint(
                (*_tokens(own, found.actual), *_tokens(self.base, found.expected))
            ):
                yield found
        yield from self._lost_framing(own)

    def _lost_framing(self, own: Pipeline) -> Iterator[Evidence]:
        """A fine-tune may add tokens around a text, such as EOS, but hardly drops any."""
        try:
            wanted, got = (side.encode(PLAIN_TEXTS[0]) for side in (self.base, own))
            around = {*wanted} - {*self.base.encode(PLAIN_TEXTS[0], special=False)}
            own_around = {*got} - {*own.encode(PLAIN_TEXTS[0], special=False)}
        except StepError:
            return
        lost = [self.base.token_of(token_id) or "" for token_id in around - own_around]
        if len(own_around) < len(around) and not all(map(self._is_excused, lost)):
            yield Evidence(PLAIN_TEXTS[0], got, wanted)

    def _is_excused(self, token: str) -> bool:
        return token in self.unshared or self.chat.startswith(token)


def _tokens(loaded: Pipeline, ids: tuple[int, ...] | str | None) -> list[str | None]:
    return list(map(loaded.token_of, ids)) if isinstance(ids, tuple) else []


def _telling_ids(own: Bundle, base: Bundle) -> list[int]:
    """Pick tokens from all over the base's vocabulary, and those whose merges the folder lacks."""
    ids = token_table(base).base.ids
    telling = spread(list(ids), _WORDS_TRIED)
    ours, theirs = main_format(own).merges(), main_format(base).merges()
    if ours and theirs and ours.entries != theirs.entries:
        kept, rules = set(ours.pairs()), theirs.rules(ids)
        lost = (rules.joined(*pair) for pair in theirs.pairs() if pair not in kept)
        telling += islice(lost, _WORDS_TRIED)
    return [ids[token] for token in telling if token in ids]


def _in_sentences(words: list[str], added: dict[str, int]) -> Iterator[str]:
    for word in words:
        if word and word.isprintable() and "\ufffd" not in word and word not in added:
            yield f"{word} {word}"

"""Take one encoder through the whole corpus, once. Memory does not grow with the corpus."""

import os
import tempfile
import weakref
from array import array
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from operator import ne

from cachetools import LRUCache

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders.answers import LoaderError
from tokmend.loaders.corpus.encoders import Encoder
from tokmend.loaders.corpus.loss import Loss
from tokmend.loaders.corpus.texts import Texts
from tokmend.processes.guard import StepError, confidential, report_progress

# The hash of a text that fails. Python's own hashes are never -1.
FAILED = -1

_HASH_BYTES = array("q").itemsize
_passes = LRUCache[Hashable, "Pass"](16)


class Pass:
    """What an encoder gave. Each text's ids and decoded form are kept as hashes, on disk."""

    def __init__(self, encoder: Encoder, texts: Texts) -> None:
        self._hashes = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._hashes.close)
        self.count = self.characters = 0
        # The number of texts by their number of ids: plain ones, and rendered chats.
        self.plain_lengths, self.chat_lengths = Counter[int](), Counter[int]()
        loss = Loss(encoder)
        for batch in texts:
            report_progress(self.count, texts.corpus.texts)
            results = encoder.run(batch.texts)
            loss.add(batch.texts, results)
            lengths = [len(ids or ()) for ids in results.ids]
            chats = Counter(lengths[place] for place in batch.rendered)
            self.chat_lengths.update(chats)
            self.plain_lengths.update(Counter(lengths) - chats)
            hashes = array("q", bytes(2 * _HASH_BYTES * len(lengths)))
            hashes[0::2] = array(
                "q", [FAILED if i is None else hash(tuple(i)) for i in results.ids]
            )
            hashes[1::2] = array("q", map(hash, results.decoded))
            self._hashes.write(hashes)
            self.count += len(lengths)
            self.characters += sum(map(len, batch.texts))
        self.loss = loss.tally()
        self.unrendered, self.chat_failure = texts.unrendered, texts.chat_failure

    def hashes(self, start: int, count: int) -> tuple["array[int]", "array[int]"]:
        """Return the hashes of the ids, and of the decoded forms, of a run of texts."""
        width = 2 * _HASH_BYTES
        stored = array("q", os.pread(self._hashes.fileno(), count * width, start * width))
        return stored[0::2], stored[1::2]

    def differs_from(
        self, other: "Pass", start: int, count: int, *, decoded: bool
    ) -> Iterator[bool]:
        """Tell for a run of texts whether the ids differ or, if that counts, the `decoded` form."""
        own, theirs = self.hashes(start, count), other.hashes(start, count)
        if decoded:
            return map(ne, zip(*own, strict=True), zip(*theirs, strict=True))
        return map(ne, own[0], theirs[0])


def pass_of(encoder: Encoder, texts: Texts) -> Pass:
    """Return the pass, which encoders with one key share for as long as this process lives."""
    key = encoder.key, texts.key
    if key not in _passes:
        _passes[key] = Pass(encoder, texts)
    return _passes[key]


@contextmanager
def reading_corpus() -> Iterator[None]:
    """Keep texts out of any error, and never blame a repo for a corpus that is too much for it."""
    try:
        with confidential():
            yield
    except (StepError, LoaderError) as error:
        # A library's own message may quote the text, while the reason for a death never does.
        died = error.fatal if isinstance(error, StepError) else not error.kind
        cause = str(error) if died else "fails"
        raise NotCheckedError(
            Status.ERROR, f"on a text of the corpus, the tokenizer {cause}"
        ) from None
    except OSError as error:
        raise NotCheckedError(
            Status.ERROR, f"cannot measure the corpus: {error.strerror}"
        ) from None

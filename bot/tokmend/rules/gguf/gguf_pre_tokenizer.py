import hashlib
from collections.abc import Iterator
from contextlib import suppress

from tokmend.rules import Aspect, Bundle, Evidence, FixLevel, Problem, Severity, quote, rule
from tokmend.rules.gguf._common import (
    CONVERT_AGAIN,
    IDS_DIFFER,
    LLAMA_CPP,
    gguf_fix,
    predicted,
    set_keys,
)
from tokmend.rules.gguf._source import Source, ordinary_texts, source_of
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.byte_tokens import from_symbols
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.encoder import Encoder
from tokmend.tokenizer.formats.gguf.pretokenizers import CANDIDATES, DEFAULT, PRE_TOKENIZERS
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab
from tokmend.tokenizer.probes import spread

# The name that goes with some widely used lists of merges, by the SHA-256 of the stored array.
_KNOWN_MERGES = {
    "244d62325e4fb0b3": "gpt-2",
    "88bd36bb5fdd84cf": "olmo",
    "8eafb655c3c8a58a": "falcon",
    "39b97465d8aac828": "qwen2",
    "40cab75b3f8a8779": "smollm",
    "21ca769a50828c81": "starcoder",
    "6b6a750c7eda6d04": "starcoder",
}
_SAMPLED_TOKENS = 5000
_LEAST_CUT = 8


@rule(Severity.ERROR, FixLevel.RECOMMENDED, formats=(Gguf,))
def gguf_pre_tokenizer(bundle: Bundle) -> Iterator[Problem]:
    """A BPE GGUF names no pre-tokenizer, or the wrong one.

    ## What it finds
    `tokenizer.ggml.pre` is missing, `default` or unknown, or another name gives the source's ids.
    Without a source, a name is suspect when the merges are well known under another, or when it
    cuts through many of the vocabulary's own tokens. Names that mean the same are all right, and
    other models than `gpt2` need none. It is a warning where no source confirms it.

    ## Who is hurt
    llama.cpp splits text where the model never saw it split, and its answers get worse. Only a
    missing key makes it warn. It refuses a name that it does not know.

    ## Example
    Without the key, SmolLM2 gets three ids for ` =>` in place of one.

    ## Fix
    Unsafe: sets the name that gives the source's ids, or the one of a well-known list of merges.
    """
    if (vocab := gguf_vocab(bundle)).model != "gpt2":
        return
    if (vocab.pre and not vocab.pre.patterns) or vocab.is_mistyped(keys.PRE):
        return
    if not vocab.get(keys.MERGES):
        return
    texts = ordinary_texts(bundle)
    if source := source_of(bundle):
        with suppress(UnreadableError):
            yield from _against_source(vocab, source, texts)
            return
    yield from _by_itself(vocab, texts)


def _against_source(vocab: Vocab, source: Source, texts: tuple[str, ...]) -> Iterator[Problem]:
    wrong = source.differences(vocab, texts) if vocab.pre else None
    if wrong == []:
        return

    def fit(name: str) -> tuple[int, int, bool]:
        """Ids decide. Splits tell names apart that give the same ids on these texts."""
        trial, loaded = vocab.changed({keys.PRE: name}), source.pipeline
        pieces = Encoder(trial, name).pieces
        splits = sum(pieces(text) != loaded.pieces(text) for text in texts) if loaded else 0
        whole = bool(source.bundle.tokenizer.get("model", "ignore_merges"))
        return len(source.differences(trial, texts)), splits, trial.pre.whole_words != whole  # type: ignore[union-attr]

    fits = {name: fit(name) for name in CANDIDATES}
    best = min(CANDIDATES, key=fits.__getitem__)
    # A source may also normalize, which no name does, so a few texts can stay wrong.
    is_right = fits[best][0] <= len(texts) // 10
    if wrong is None:
        yield _problem(vocab, best if is_right else None, [], Severity.WARNING)
    elif is_right and fits[best][0] < len(wrong):
        yield _problem(vocab, best, wrong, Severity.ERROR, f"{source.name} splits like")
    elif vocab.pre_name == DEFAULT:
        yield _problem(vocab, None, wrong, Severity.ERROR)


def _by_itself(vocab: Vocab, texts: tuple[str, ...]) -> Iterator[Problem]:
    known = _KNOWN_MERGES.get(hashlib.sha256(vocab.values[keys.MERGES].raw).hexdigest()[:16])
    if not vocab.pre:
        yield _problem(vocab, known, [], Severity.WARNING)
    elif known:
        given, right = Encoder(vocab, "given"), Encoder(vocab.changed({keys.PRE: known}), known)
        sides = (predicted(t, given.ids_or_error(t), right.encode(t, special=False)) for t in texts)
        if wrong := [side for side in sides if side.actual != side.expected]:
            severity = Severity.ERROR if vocab.pre_name == DEFAULT else Severity.WARNING
            yield _problem(vocab, known, wrong, severity, "these merges were made with")
    elif (cut := _cut_tokens(vocab)) or vocab.pre_name == DEFAULT:
        severity = Severity.ERROR if cut and vocab.pre_name == DEFAULT else Severity.WARNING
        yield _problem(vocab, None, cut, severity)


def _cut_tokens(vocab: Vocab) -> list[Evidence]:
    """Tokens that the name's patterns cut through, if another name cuts far fewer.

    Digits do not count: some models split them more finely than their vocabulary would allow.
    """
    words = {}
    for index in spread(range(len(vocab.tokens)), _SAMPLED_TOKENS):
        with suppress(UnicodeDecodeError):
            word = from_symbols(vocab.tokens[index]).decode()
            if vocab.types[index] == TokenType.NORMAL and not any(map(str.isnumeric, word)):
                words[word] = index

    def cut_by(name: str) -> list[str]:
        split = PRE_TOKENIZERS[name].splitter()
        return [word for word in words if len(split(word)) > 1]

    cut = cut_by(vocab.pre_name)
    if len(cut) < _LEAST_CUT or all(len(cut_by(name)) > len(cut) / 10 for name in CANDIDATES):
        return []
    encoder = Encoder(vocab, "given")
    return [predicted(word, encoder.ids_or_error(word), (words[word],)) for word in cut]


def _problem(
    vocab: Vocab, right: str | None, evidence: list[Evidence], severity: Severity, why: str = ""
) -> Problem:
    given = quote(vocab.get(keys.PRE)) if vocab.get(keys.PRE) else "missing"
    if not vocab.pre:
        effect = "which llama.cpp refuses, unless the name is new"
    elif why:
        effect = f"but {why} {quote(right)}"
    elif vocab.pre_name == DEFAULT:
        effect = "so llama.cpp splits text by a pattern that the model was not trained with"
    else:
        effect = "whose patterns cut through the vocabulary's own tokens"
    summary = f"Set {keys.PRE} to {quote(right)}, so that text is split as in training."
    changes = Aspect.IDS | Aspect.DECODED | Aspect.FRAMING
    return Problem(
        vocab.file,
        (keys.PRE,),
        f"{keys.PRE} is {given}, {effect}",
        evidence=evidence[:3],
        fix=gguf_fix(summary, set_keys(vocab, {keys.PRE: right}), changes) if right else None,
        advice=f"{CONVERT_AGAIN} With the source's tokenizer beside the file, tokmend can set it.",
        severity=severity,
        explains=[IDS_DIFFER],
        breaks=() if vocab.pre else LLAMA_CPP,
        alters=LLAMA_CPP if vocab.pre else (),
    )

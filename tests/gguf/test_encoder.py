"""tokmend's own encoder against llama.cpp: its published vectors, and the program itself."""

import random
import tarfile

import pytest

from tests.gguf.defects import DEFECTS
from tests.gguf.files import converted, write_gguf
from tests.support import SHARED, needs_shared
from tokmend.core.folders import Folder
from tokmend.loaders.backends.llama_cpp import STOP_TOKENS
from tokmend.loaders.built_in import stand_in
from tokmend.loaders.observing import observe
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.byte_tokens import SYMBOLS
from tokmend.tokenizer.formats.gguf.adapter import gguf_vocab
from tokmend.tokenizer.formats.gguf.extract import extract
from tokmend.tokenizer.formats.gguf.header import parse_header
from tokmend.tokenizer.formats.gguf.pretokenizers import CANDIDATES
from tokmend.tokenizer.formats.gguf.vocab import STOP_TEXTS
from tokmend.tokenizer.probes import STANDARD_TEXTS, in_context

SIGNS = [*"aAbZ 12 3\n\r\t'sS.,!$+=<>`~_-/()éÉ你カ한١€😀\u00a0\u3000", "'re", "'LL", "  ", "123456"]
NEWER_THAN_THE_PINNED_BUILD = ("[e~[", "<|eot|>", "<|ifm|im_end|>")
_chance = random.Random(0)
RANDOM_TEXTS = ["".join(_chance.choices(SIGNS, k=_chance.randrange(1, 20))) for _ in range(60)]


def bundle_of(content):
    return Bundle(
        Folder(files={}, container="GGUF"), changed={"m.gguf": extract(parse_header(content))}
    )


def assert_like(runtime, path):
    bundle = bundle_of(path.read_bytes())
    vocab = gguf_vocab(bundle)
    placed = [text for token in list(vocab.matched)[:4] for text in in_context(token)]
    texts = [*STANDARD_TEXTS, *RANDOM_TEXTS, *placed]
    real, own = observe(bundle, runtime, texts), observe(bundle, stand_in(bundle), texts)
    assert real.works and own.works
    assert {t: e.ids for t, e in own.encoded.items()} == {t: e.ids for t, e in real.encoded.items()}
    assert str(list(vocab.stop_ids)) == real.traits[STOP_TOKENS]


@needs_shared
@pytest.mark.parametrize("name", ["bert-bge", "gpt-2", "llama-spm", "phi-3", "starcoder"])
def test_the_published_vectors(name):
    with tarfile.open(SHARED / "gguf" / "public.tar.xz") as archive:
        found = {m.name.rpartition("/")[2]: archive.extractfile(m) for m in archive if m.isfile()}
        content, texts, ids = (found[f"{name}.gguf{end}"].read() for end in ("", ".inp", ".out"))
    texts = texts.decode().split("\n__ggml_vocab_test__\n")[:-1]
    wanted = [tuple(map(int, line.split())) for line in ids.decode().split("\n")[:-1]]
    encoded = observe(bundle := bundle_of(content), stand_in(bundle), texts).encoded
    assert len(wanted) > 40
    assert [encoded[text].bare for text in texts] == wanted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "keys"),
    [
        *((base, {}) for base in ("bert", "chat", "llama", "unigram")),
        ("unigram", {"remove_extra_whitespaces": True}),
        ("llama", {"add_space_prefix": False, "add_eos_token": True}),
        ("llama", {"scores": None}),
    ],
)
def test_each_model_type(base, keys, llama_cpp, tmp_path):
    assert_like(llama_cpp, write_gguf(tmp_path / "a.gguf", converted(base) | keys))


@pytest.mark.slow
def test_gemma4(llama_cpp, tmp_path):
    keys = converted("llama")
    tokens = set(keys["tokens"])
    halves = ((t[:i], t[i:]) for t in keys["tokens"] for i in range(1, len(t)))
    merges = [" ".join(pair) for pair in halves if tokens.issuperset(pair)]
    keys |= {"model": "gemma4", "merges": merges, "add_space_prefix": False, "add_bos_token": False}
    assert_like(llama_cpp, write_gguf(tmp_path / "a.gguf", keys))


@pytest.mark.slow
@pytest.mark.parametrize("pre", CANDIDATES)
def test_each_pre_tokenizer(pre, llama_cpp, tmp_path):
    """Any two bytes merge, so a split in another place gives other ids."""
    used = [SYMBOLS[byte] for byte in sorted(set("".join(SIGNS).encode()))]
    pairs = [(left, right) for left in used for right in used]
    random.Random(0).shuffle(pairs)
    tokens = [*SYMBOLS, *map("".join, pairs), "Hello"]
    keys = {"model": "gpt2", "pre": pre, "tokens": tokens, "merges": list(map(" ".join, pairs))}
    assert_like(llama_cpp, write_gguf(tmp_path / "a.gguf", keys))


@pytest.mark.slow
@pytest.mark.parametrize("left_out", [(), ("<|tool_response>", "<|return|>", "<|flush|>")])
def test_tokens_that_stop_by_their_text(left_out, llama_cpp, tmp_path):
    keys = converted("llama") | {"general.name": "Phi-3 Mini", "token_type": None, "scores": None}
    texts = STOP_TEXTS - {*left_out, *keys["tokens"], *NEWER_THAN_THE_PINNED_BUILD}
    keys["tokens"] += [*sorted(texts), "<reponame>", "<|fim_pad|>", "<|file_sep|>"]
    assert_like(llama_cpp, write_gguf(tmp_path / "a.gguf", keys))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["merges-missing", "eos-i32", "types-short"])
def test_both_refuse_the_same_files(name, llama_cpp, tmp_path):
    bundle = bundle_of(DEFECTS[name].write(tmp_path, source=False).read_bytes())
    assert observe(bundle, llama_cpp, ["a"]).failure
    assert observe(bundle, stand_in(bundle), ["a"]).failure

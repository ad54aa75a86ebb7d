import asyncio
import random
import struct

import gguf
import numpy as np
import pytest

from tests.gguf.files import read_back
from tokmend.tokenizer.formats.gguf import header as limits
from tokmend.tokenizer.formats.gguf.extract import extract, graft, read_extract
from tokmend.tokenizer.formats.gguf.header import (
    HeaderError,
    IncompleteError,
    OverLimitError,
    Type,
    UnsupportedError,
    Value,
    parse_header,
    write_header,
)

TOKENS = "tokenizer.ggml.tokens"


def random_scalar(chance, kind):
    if kind is Type.STRING:
        return "".join(chance.choices("ab \n▁é😀", k=chance.randrange(1, 9)))
    if kind in (Type.F32, Type.F64):
        return chance.randrange(-64, 64) / 4
    return chance.random() < 0.5 if kind is Type.BOOL else chance.randrange(128)


def random_file(seed, path):
    """Returns the values that the `gguf` package was given."""
    chance, values = random.Random(seed), {}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_custom_alignment(chance.choice([8, 32, 256]))
    for number in range(chance.randrange(1, 12)):
        kind = chance.choice([each for each in Type if each is not Type.ARRAY])
        key, types = f"key.{number}", [gguf.GGUFValueType(kind)]
        values[key] = random_scalar(chance, kind)
        if chance.random() < 0.5:
            values[key] = [random_scalar(chance, kind) for _ in range(chance.randrange(1, 30))]
            types.insert(0, gguf.GGUFValueType.ARRAY)
        writer.add_key_value(key, values[key], *types)
    values[TOKENS] = [random_scalar(chance, Type.STRING) for _ in range(40)]
    writer.add_array(TOKENS, values[TOKENS])
    for number in range(chance.randrange(1, 4)):
        shape = [chance.randrange(1, 5) for _ in range(chance.randrange(1, 5))]
        writer.add_tensor(f"t{number}", np.random.default_rng(seed).random(shape, "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return values


@pytest.fixture(params=range(5))
def sample(request, tmp_path):
    path = tmp_path / "a.gguf"
    return random_file(request.param, path), path, random.Random(request.param)


def test_what_the_gguf_package_writes_is_parsed_and_written_back_alike(sample):
    values, path, _ = sample
    content = path.read_bytes()
    header = parse_header(content)
    for key, value in values.items():
        decoded = header.values[key].decode()
        assert (list(decoded) if isinstance(decoded, bytes) else decoded) == value
    assert header.data_offset == gguf.GGUFReader(path).data_offset
    assert header.rewritten(header.values) == content[: header.data_offset]


def test_a_graft_changes_the_tokenizer_and_nothing_else(sample):
    values, path, chance = sample
    content, (keys, tensors) = path.read_bytes(), read_back(path)
    header = parse_header(content)
    items = {i: "x" * chance.randrange(1, 70) for i in (*chance.sample(range(40), 3), 40, 41)}
    edited = parse_header(extract(header)).values
    edited |= {TOKENS: edited[TOKENS].with_items(items), "tokenizer.ggml.pre": Value.of("qwen2")}
    path.write_bytes(graft(header, write_header(edited)) + content[header.data_offset :])
    new_keys, new_tensors = read_back(path)
    assert new_tensors == tensors
    assert new_keys.pop("tokenizer.ggml.pre")[1] == "qwen2"
    wanted = dict(enumerate(values[TOKENS])) | items
    assert new_keys.pop(TOKENS)[1] == list(wanted.values())
    assert new_keys == {key: value for key, value in keys.items() if key != TOKENS}


@pytest.mark.parametrize("warm", [False, True])
def test_each_start_asks_for_more_but_never_for_more_than_the_header(sample, warm):
    content = sample[1].read_bytes()
    header = parse_header(content)
    likely = header.values if warm else None
    for end in range(0, header.size, 5):
        with pytest.raises(IncompleteError) as more:
            parse_header(content[:end], len(content), likely)
        assert end < more.value.needed <= header.size
        with pytest.raises(HeaderError):
            parse_header(content[:end], end, likely)
    assert parse_header(content[: header.size], len(content), likely) == header


def test_damage_is_refused_or_parsed_and_never_raises_anything_else(sample):
    _, path, chance = sample
    sound = path.read_bytes()
    likely = parse_header(sound).values
    for _ in range(300):
        content = bytearray(sound)
        at = chance.randrange(parse_header(sound).size)
        content[at : at + chance.randrange(9)] = chance.choice(
            [b"", b"\xff" * 8, b"\x09", b"\0", chance.randbytes(4), struct.pack("<Q", 2**40)]
        )
        try:
            header = parse_header(bytes(content))
        except HeaderError:
            with pytest.raises(HeaderError):
                parse_header(bytes(content), None, likely)
            continue
        assert parse_header(bytes(content), None, likely) == header
        assert header.rewritten(header.values)[: header.size] == content[: header.size]
        assert all(value.decode() is not None for value in header.values.values())


def start(tensors=0, keys=1, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def key(kind, raw):
    return start() + Value.of("k").raw + struct.pack("<I", kind) + raw


def array(item, count):
    return key(Type.ARRAY, struct.pack("<IQ", item, count))


@pytest.mark.parametrize(
    ("content", "error", "reason"),
    [
        (start(keys=2**62), HeaderError, "more than the file holds"),
        (start(tensors=2**62), HeaderError, "more than the file holds"),
        (array(Type.STRING, 2**63), HeaderError, "more than the file holds"),
        (key(Type.STRING, struct.pack("<Q", 2**64 - 1)), HeaderError, "past the end"),
        (start() + struct.pack("<Q", 2**30), HeaderError, "name of a key"),
        (array(Type.ARRAY, 1), HeaderError, "array of arrays"),
        (key(13, b""), HeaderError, "unknown type 13"),
        (start(version=1), HeaderError, "version 1"),
        (start(version=3 << 24), UnsupportedError, "big-endian"),
        (start(keys=limits.MAX_KEYS + 1), OverLimitError, "limit"),
        (start(tensors=limits.MAX_TENSORS + 1), OverLimitError, "limit"),
        (array(Type.STRING, limits.MAX_STRINGS + 1), OverLimitError, "limit"),
        (array(Type.F64, limits.MAX_HEADER_BYTES // 8), OverLimitError, "limit"),
        (key(Type.STRING, struct.pack("<Q", limits.MAX_HEADER_BYTES)), OverLimitError, "limit"),
        (write_header({"general.alignment": Value.of(0)}), HeaderError, "power of two"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_count_or_length_is_refused_before_its_bytes_are_asked_for(content, error, reason):
    with pytest.raises(HeaderError, match=reason) as raised:
        parse_header(content, 5 * 2**30)
    assert raised.type is error


def test_tokens_that_are_not_utf8_stay_apart():
    raw = struct.pack("<IQ", Type.STRING, 2) + b"\1\0\0\0\0\0\0\0\xfe" + b"\1\0\0\0\0\0\0\0\xff"
    first, second = Value(Type.ARRAY, raw).decode()
    assert first.encode() != second.encode()


@pytest.mark.parametrize(("count", "length"), [(1, 1), (100_000, 1), (30_000, 150), (9, 400_000)])
def test_reading_stays_within_twice_the_header_and_a_megabyte(count, length):
    content, asked = write_header({TOKENS: Value.of(["a" * length] * count)}), []

    async def read(start, length):
        asked.append(length)
        return content[start : start + length].ljust(length, b"\0")

    assert asyncio.run(read_extract(read, 5 * 2**30, {})) == content
    assert sum(asked) <= 2 * len(content) + 1_000_000
    assert len(asked) <= 4

"""Seeded properties of the parsers of tiktoken tables, tekken.json and `pat_str`."""

import json
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.tables import BYTES, PATTERN, encode_word, random_tokens, table_of, tekken_of
from tokmend.core.errors import RefusedError
from tokmend.tokenizer.formats.pattern_literals import split_patterns
from tokmend.tokenizer.formats.ranks import (
    DamagedError,
    for_tokenizers,
    rank_parts,
    spell,
    usable_pattern,
)
from tokmend.tokenizer.formats.tekken import parse_tekken
from tokmend.tokenizer.formats.tiktoken import parse_table
from tokmend.tokenizer.pipeline import load_parts

seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)
long_tokens = st.lists(st.binary(min_size=2, max_size=8), unique=True, max_size=20)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 10**12) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=3,
)


@seeded
@given(long_tokens, st.sampled_from([b"\n", b"\r\n", b"\n\n"]), st.sampled_from(["", "\ufeff"]))
def test_a_table_reads_back_however_it_was_saved(tokens, newline, mark):
    tokens = [b"!", *tokens]
    ranks = parse_table("t", mark.encode() + table_of(tokens, newline))
    assert ranks == {spell(token): rank for rank, token in enumerate(tokens)}


@seeded
@given(st.integers(0, 150), st.integers(0, 9), st.binary(max_size=6))
def test_a_spoilt_table_is_refused_or_still_one_to_one(start, length, noise):
    content = table_of(BYTES[:20])
    content = content[:start] + noise + content[start + length :]
    with suppress(DamagedError):
        ranks = parse_table("t", content)
        assert len(set(ranks.values())) == len(ranks) == len([*filter(None, content.splitlines())])


@seeded
@given(long_tokens, st.integers(20, 40), st.integers(0, 5))
def test_tekken_json_reads_back_without_the_tokens_past_its_size(tokens, specials, unused):
    used = [*BYTES, *tokens[unused:]]
    content = tekken_of(
        [*used, *tokens[:unused]], specials, default_vocab_size=len(used) + specials
    )
    table = parse_tekken("t", json.loads(content))
    assert table.ranked == list(map(spell, used))
    assert (len(set(table.specials)), table.specials[1]) == (specials, "<s>")


@seeded
@given(st.data(), json_values)
def test_any_value_anywhere_in_tekken_json_is_refused_or_gives_a_whole_table(data, value):
    document = json.loads(tekken_of([*BYTES, b"ab"]))
    document["special_tokens"] = [{"rank": 0, "token_str": "<unk>"}]
    holder = data.draw(
        st.sampled_from(
            [document, document["config"], document["vocab"][-1], document["special_tokens"][0]]
        )
    )
    holder[data.draw(st.sampled_from(sorted(holder)))] = value
    with suppress(DamagedError):
        table = parse_tekken("t", document)
        size = document["config"]["default_vocab_size"]
        assert len(set(table.specials)) + len(set(table.ranked)) == size


@pytest.mark.parametrize("seed", range(12))
def test_the_merges_encode_as_ranks_do(seed):
    """Half of the tables are shuffled, so that a token may rank before its parts."""
    tokens, chance = random_tokens(seed), random.Random(seed)
    if seed % 2:
        tokens[256:] = chance.sample(tokens[256:], len(tokens) - 256)
    ranks = {spell(token): rank for rank, token in enumerate(tokens)}
    loaded = load_parts(rank_parts(ranks, ranks, PATTERN))
    for _ in range(150):
        word = "".join(chance.choices("abc", k=chance.randint(1, 14)))
        assert list(loaded.encode(word)) == encode_word(tokens, word.encode()), word


@pytest.mark.parametrize(
    ("pattern", "translated"),
    [
        (r"\p{N}{1,3}+|\s++$", r"\p{N}{1,3}|\s++\z"),
        (r"[^\r\n$]\$|^a", r"[^\r\n$]\$|\Aa"),
        (r"[\p{Lu}&&[^\p{Han}]]+\p{L}+", r"[\p{Lu}&&[^\p{Han}]]+\p{L}+"),
    ],
)
def test_a_pattern_keeps_its_meaning_in_the_other_engine(pattern, translated):
    assert for_tokenizers(pattern) == translated


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [("(a", "cannot use"), (r"\w+|\s+", 'does not match ","'), (r'r"\S+|\s+"', "without quotes")],
)
def test_a_pattern_that_is_broken_or_loses_text_is_refused(pattern, reason):
    with pytest.raises(RefusedError, match=reason):
        usable_pattern(pattern)


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ('PAT_STR = r"a|b"\nEncoding(pat_str=PAT_STR)', {"a|b"}),
        ('class T:\n pat_str = "|".join(["a", "b"])\n e = E(pat_str=self.pat_str)', {"a|b"}),
        ('WORD = "a"\npat_str = WORD + "|b"', {"a|b"}),
        ('pat_str = "a"\npat_str += "|b"', {"a", None}),
        ('pat_str = "a" if old else "b"', {None}),
        ("pat_str = read()", {None}),
        ("a = b\nb = a\npat_str = a", {None}),
        ('# pat_str = "a"', set()),
        ("pat_str = (", {None}),
    ],
)
def test_only_a_literal_pattern_is_read(source, found):
    assert split_patterns(source.encode()) == found

"""The kernels that visit every token of a corpus, against plain Python."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from wordkiln.corpus.stages.compiled_fields import CompiledSplitter
from wordkiln.kernels import lines
from wordkiln.text.fields import FieldSplitter
from wordkiln.text.token_ids import Sentences, distinct

SPLITTERS = pytest.mark.parametrize("splitter", [FieldSplitter(), CompiledSplitter()], ids=type)
# The blanks, their neighbours in ASCII, and white space that is not ASCII.
CHARACTERS = [*" \t\n\v\f\r", *"\x00\x08\x0e\x1c\x1f!", *"\x85\xa0\u2003", *"abé中😀"]


def as_lists(sentences):
    return Sentences(*sentences).to_arrow().to_pylist()


def random_lines(seed, words=30, shortest=0):
    random = np.random.default_rng(seed)
    sizes = random.integers(shortest, 12, 200)
    return [random.integers(words, size=size).tolist() for size in sizes]


def require_pythons_split(splitter, texts):
    split, fields = splitter.split(pa.array(["sliced off", *texts], pa.string())[1:])
    expected = [[field.decode() for field in text.encode().split()] for text in texts]
    spellings = fields.to_pylist()
    assert [[spellings[field] for field in line] for line in as_lists(split)] == expected
    assert spellings == [*dict.fromkeys(field for line in expected for field in line)]


@SPLITTERS
@pytest.mark.parametrize("seed", range(3))
def test_random_lines_are_split_as_python_splits_bytes(splitter, seed):
    random = np.random.default_rng(seed)
    picks = (random.integers(len(CHARACTERS), size=size) for size in random.integers(400, size=100))
    require_pythons_split(splitter, ["".join(CHARACTERS[at] for at in pick) for pick in picks])


@SPLITTERS
def test_fields_of_any_size_differ_by_their_last_byte(splitter):
    fields = ["x" * size + end for size in range(50) for end in ("", "a", "b", "\0")]
    require_pythons_split(splitter, [" ".join(fields), *fields, *reversed(fields)])


@SPLITTERS
@pytest.mark.parametrize(
    "texts",
    [[], [""], [" ", "\t"], ["a"] * 500, ["a " * 500], [" ".join(map(str, range(20_000)))]],
    ids=["none", "empty", "blank", "a byte a line", "most fields", "all distinct"],
)
def test_extreme_blocks_are_split(splitter, texts):
    require_pythons_split(splitter, texts)


@SPLITTERS
@pytest.mark.parametrize("seed", range(3))
def test_each_field_is_replaced_by_its_tokens(splitter, seed):
    text = random_lines(seed, words=200)
    tokens = [*random_lines(seed + 10)[:199], []]
    expanded = splitter.expand(Sentences.of(text), Sentences.of(tokens))
    assert as_lists(expanded) == [[t for field in line for t in tokens[field]] for line in text]


def test_words_are_counted_in_all_and_by_line():
    text = random_lines(0)
    counts, in_lines = lines.count_words(*Sentences.of(text), 31)
    expected = Counter(word for line in text for word in line)
    assert counts.tolist() == [expected[word] for word in range(31)]
    assert in_lines.tolist() == [sum(word in line for line in text) for word in range(31)]


def murmur(bits):
    bits %= 2**32
    bits = (bits ^ bits >> 16) * 0x85EBCA6B % 2**32
    bits = (bits ^ bits >> 13) * 0xC2B2AE35 % 2**32
    return bits ^ bits >> 16


def test_a_lines_hash_is_the_one_that_stored_versions_have_summed():
    text = random_lines(1, shortest=1)
    of_words = np.random.default_rng(0).integers(2**32, size=30, dtype=np.uint32)
    of_words[0] = 2**32 - 1
    sums = (sum(murmur(int(of_words[w]) + at) for at, w in enumerate(line)) for line in text)
    assert lines.hash_lines(*Sentences.of(text), of_words).tolist() == [*map(murmur, sums)]


def test_only_equal_lines_are_identified():
    text = random_lines(2, words=2, shortest=1)
    of_words = np.random.default_rng(0).integers(2**64, size=2, dtype=np.uint64)
    hashes = lines.identify_lines(*Sentences.of(text), of_words).tolist()
    different = {*map(tuple, text)}
    assert len({*zip(hashes, map(tuple, text), strict=True)}) == len({*hashes}) == len(different)
    assert len(different) < len(text)


def test_lines_are_taken_with_new_ids():
    text = random_lines(3)
    chosen = np.random.default_rng(0).permutation(200)[:150]
    taken = lines.take_lines(*Sentences.of(text), chosen, np.arange(-1, 29, dtype=np.int32))
    assert as_lists(taken) == [[word - 1 for word in text[line]] for line in chosen]


def test_a_word_is_accompanied_only_in_a_line_of_two_known_words():
    text = Sentences.of([[0, 0], [5, 1, 5], [], [5, 2, 2, 3], [4]])
    flags = lines.flag_accompanied(*text, np.arange(6) != 5)
    assert np.flatnonzero(flags[:5]).tolist() == [2, 3]


@pytest.mark.parametrize(("lowest", "highest"), [(0, 50), (0, 10**6), (-5, 50)])
def test_distinct_ids_are_those_of_numpy(lowest, highest):
    ids = np.random.default_rng(0).integers(lowest, highest, 100, np.int32)
    assert distinct(ids).dtype == np.int32
    assert distinct(ids).tolist() == np.unique(ids).tolist()

"""Finds the features of texts by fastText's hashes.

The hash of a word or of a character n-gram is 32-bit FNV-1a, over bytes that are sign-extended.
That of a word n-gram is h × 116049371 + the next word's hash, in 64 bits, of sign-extended hashes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.kernels.compiler import inlined, kernel

Letters = NDArray[np.uint8]

_FNV_BASIS = 2166136261
_FNV_PRIME = 16777619
_NGRAM_FACTOR = 116049371
_KEY_FACTOR = -0x61C8864680B583EB  # odd, with mixed bits
_LOW_HALF = 2**32 - 1
_SLOTS_A_BUCKET = 4
_SPACES = sum(1 << byte for byte in b"\0\t\n\v\f\r ")
_LINE_END = np.frombuffer(b"</s>", np.uint8)
_LABEL_PREFIX = np.frombuffer(b"__label__", np.uint8)
_OPENING, _CLOSING = b"<>"


class BucketIndex(NamedTuple):
    """Finds a bucket among sorted ones. `starts` says where each value of its high bits begins."""

    buckets: Ids
    starts: Ids
    low_bits: int

    @staticmethod
    def of(buckets: Ids, limit: int) -> "BucketIndex":
        """The buckets are distinct, sorted and below the limit."""
        low_bits = max(0, (limit // (_SLOTS_A_BUCKET * len(buckets) + 1)).bit_length() - 1)
        sizes = np.bincount(buckets >> low_bits, minlength=(limit >> low_bits) + 1)
        starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
        return BucketIndex(np.array(buckets, np.int32), starts, low_bits)


class Hashing(NamedTuple):
    """Which n-grams a fastText model has. Their rows follow those of its words."""

    words: int
    word_ngrams: int
    shortest: int
    longest: int
    buckets: int
    is_pruned: bool  # if so, only the buckets of its `BucketIndex` have a row


@inlined
def _place_of(index: BucketIndex, bucket: int) -> int:
    slot = bucket >> index.low_bits
    for place in range(index.starts[slot], index.starts[slot + 1]):
        if index.buckets[place] == bucket:
            return place
    return -1


@kernel
def find_buckets(index: BucketIndex, buckets: Ids) -> Ids:
    """Return the place of each bucket in the index, or -1."""
    places = np.empty(len(buckets), np.int32)
    for number in range(len(buckets)):
        places[number] = _place_of(index, buckets[number])
    return places


@inlined
def _with_byte(hashed: int, byte: int) -> int:
    return ((hashed ^ np.int64(np.int8(byte))) * _FNV_PRIME) & _LOW_HALF  # type: ignore[return-value]


@inlined
def _hash_word(letters: Letters, start: int, end: int) -> tuple[int, int]:
    """Return fastText's hash, and a key of 64 bits that tells words apart. No key is 0."""
    hashed = _FNV_BASIS
    key = end - start
    for place in range(start, end):
        byte = letters[np.uint64(place)]
        hashed = _with_byte(hashed, byte)
        key = (key + byte) * _KEY_FACTOR
    return np.int64(np.int32(hashed)), (key ^ hashed << 1) | 1  # type: ignore[return-value]


@inlined
def _bucket(hashed: int, buckets: int) -> int:
    return np.int64(np.uint64(hashed) % np.uint64(buckets))  # type: ignore[return-value]


@kernel
def hash_spellings(offsets: Ids, letters: Letters) -> Counts:
    hashes = np.empty(len(offsets) - 1, np.int64)
    for word in range(len(hashes)):
        hashes[word] = _hash_word(letters, offsets[word], offsets[word + 1])[0]
    return hashes


@kernel
def word_ngrams(offsets: Ids, hashes: Counts, longest: int, buckets: int) -> tuple[Ids, Ids]:
    """List the bucket of each run of 2 to `longest` words, by line. Return offsets and buckets."""
    ends = np.zeros(len(offsets), np.int32)
    found = np.empty(len(hashes) * (longest - 1), np.int32)
    count = 0
    for line in range(len(offsets) - 1):
        for first in range(offsets[line], offsets[line + 1]):
            hashed = hashes[first]
            for last in range(first + 1, min(first + longest, offsets[line + 1])):
                hashed = hashed * _NGRAM_FACTOR + hashes[last]
                found[count] = _bucket(hashed, buckets)
                count += 1
        ends[line + 1] = count
    return ends, found[:count]


# The rest predicts from the bytes of a text, with a model that fastText could have saved.


@inlined
def _add_row(table: Floats, row: int, total: Floats) -> None:
    for column in range(len(total)):
        total[column] += table[np.uint64(row), column]


@inlined
def _add_bucket(
    table: Floats, hashing: Hashing, index: BucketIndex, bucket: int, total: Floats
) -> int:
    """Add a bucket's row, and return the number of rows added."""
    place = _place_of(index, bucket) if hashing.is_pruned else bucket
    if place < 0:
        return 0
    _add_row(table, hashing.words + place, total)
    return 1


@inlined
def _add_characters(
    table: Floats, hashing: Hashing, index: BucketIndex, marked: Letters, size: int, total: Floats
) -> int:
    """Add the rows of the n-grams of marked[:size], which is `<word>`. Return their number."""
    count = 0
    for start in range(size):
        if marked[np.uint64(start)] & 0xC0 == 0x80:  # inside a character
            continue
        hashed = _FNV_BASIS
        end = start
        for length in range(1, hashing.longest + 1):
            hashed = _with_byte(hashed, marked[np.uint64(end)])
            end += 1
            while end < size and marked[np.uint64(end)] & 0xC0 == 0x80:
                hashed = _with_byte(hashed, marked[np.uint64(end)])
                end += 1
            is_mark = length == 1 and (start == 0 or end == size)
            if length >= hashing.shortest and not is_mark:
                count += _add_bucket(table, hashing, index, _bucket(hashed, hashing.buckets), total)
            if end == size:
                break
    return count


@inlined
def _mark(letters: Letters, start: int, end: int, marked: Letters) -> int:
    marked[0] = _OPENING
    for place in range(end - start):
        marked[place + 1] = letters[start + place]
    marked[end - start + 1] = _CLOSING
    return end - start + 2


@inlined
def _longest(offsets: Ids) -> int:
    most = 0
    for item in range(len(offsets) - 1):
        most = max(most, offsets[item + 1] - offsets[item])
    return most


@inlined
def _slot_of(slots: Counts, key: int) -> int:
    """Return the slot that has the key, or the empty one where it belongs."""
    slot = (key >> 32) & (len(slots) - 1)
    while slots[np.uint64(slot), 0] not in (0, key):
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def index_words(
    offsets: Ids, letters: Letters, hashing: Hashing, index: BucketIndex, table: Floats
) -> Counts:
    """Add each word's n-grams to its row, and return a hash table of the words and the labels.

    A slot has a key. Beside it are the entry's number, and above that how many rows it adds up.
    """
    size = 4
    while size < 2 * len(offsets):
        size *= 2
    slots = np.zeros((size, 2), np.int64)
    marked = np.empty(_longest(offsets) + 2, np.uint8)
    line_end = _hash_word(_LINE_END, 0, len(_LINE_END))[1]
    for entry in range(len(offsets) - 1):
        key = _hash_word(letters, offsets[entry], offsets[entry + 1])[1]
        rows = 1
        if entry < hashing.words and hashing.longest and key != line_end:
            length = _mark(letters, offsets[entry], offsets[entry + 1], marked)
            rows += _add_characters(table, hashing, index, marked, length, table[entry])
        slot = _slot_of(slots, key)
        slots[slot, 0] = key
        slots[slot, 1] = rows << 32 | entry
    return slots


@inlined
def _is_space(byte: int) -> bool:
    return byte <= 32 and (_SPACES >> byte) & 1 == 1


@inlined
def _is_label(letters: Letters, start: int, end: int) -> bool:
    matched = 0
    while matched < min(len(_LABEL_PREFIX), end - start):
        if letters[start + matched] != _LABEL_PREFIX[matched]:
            break
        matched += 1
    return matched == len(_LABEL_PREFIX)


@kernel
def mean_rows(
    offsets: Ids,
    letters: Letters,
    slots: Counts,
    hashing: Hashing,
    index: BucketIndex,
    table: Floats,
    means: Floats,
) -> Counts:
    """Fill the zeros of `means` with each text's mean row, and return how many rows each had.

    The loops are apart, so that the processor can wait for several rows at once.
    """
    counts = np.zeros(len(means), np.int64)
    marked = np.empty(_longest(offsets) + 2, np.uint8)
    tokens = np.empty((len(marked) // 2 + 1, 4), np.int64)  # hash, key, start and end
    end_hash, end_key = _hash_word(_LINE_END, 0, len(_LINE_END))
    for text in range(len(means)):
        size = 0
        place = offsets[text]
        while place < offsets[text + 1]:
            start = place
            while place < offsets[text + 1] and not _is_space(letters[np.uint64(place)]):
                place += 1
            if start < place:
                hashed, key = _hash_word(letters, start, place)
                if key == end_key:
                    break
                tokens[size] = hashed, key, start, place
                size += 1
            place += 1
        tokens[size] = end_hash, end_key, 0, 0

        total = means[text]
        count = 0
        words = 0
        for token in range(size + 1):
            slot = _slot_of(slots, tokens[token, 1])
            start, end = tokens[token, 2], tokens[token, 3]
            if slots[slot, 0]:
                if slots[slot, 1] & _LOW_HALF >= hashing.words:
                    continue
                _add_row(table, slots[slot, 1] & _LOW_HALF, total)
                count += slots[slot, 1] >> 32
            elif _is_label(letters, start, end):
                continue
            elif hashing.longest and token < size:
                length = _mark(letters, start, end, marked)
                count += _add_characters(table, hashing, index, marked, length, total)
            tokens[words, 0] = tokens[token, 0]
            words += 1

        for first in range(words):
            hashed = tokens[first, 0]
            for last in range(first + 1, min(first + hashing.word_ngrams, words)):
                hashed = hashed * _NGRAM_FACTOR + tokens[last, 0]
                count += _add_bucket(table, hashing, index, _bucket(hashed, hashing.buckets), total)
        for column in range(len(total)):
            total[column] /= np.float32(max(count, 1))
        counts[text] = count
    return counts

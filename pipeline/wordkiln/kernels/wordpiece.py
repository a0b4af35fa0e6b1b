"""Goes from UTF-8 to a text's vector in one pass: BERT's normalisation, WordPiece, and the mean.

A token is found by the FNV-1a hash of its bytes. A slot of the hash table has the hash's high bits
and the token's id, so a lookup reads one cache line. Two spellings are confused once in 2⁴² tries.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.kernels import simd
from wordkiln.kernels.compiler import inlined, kernel, summing_kernel

Bytes = NDArray[np.uint8]
Slots = NDArray[np.uint64]
_Scratch = tuple[Ids, Slots, Slots]  # for the ends and hashes of words, and those within one word

# A row of `spellings` is a character's normalised bytes, after their number plus one. 0 is unknown.
SPELLING_BYTES = 16
LEFT_OUT = -1

_ID = np.uint64(2**22 - 1)
_BASIS = np.uint64(0xCBF29CE484222325)
_PRIME = np.uint64(0x100000001B3)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_HIGH_HALF = np.uint64(32)
_SPACE, _NUMBER_SIGN, _OPENING, _CLOSING = b" #[]"
_LESS, _AMPERSAND, _SLASH, _EXCLAMATION, _QUESTION, _SMALL_A, _SMALL_Z = b"<&/!?az"
_LONGEST_SPECIAL = 32
_BYTES_AHEAD = 1024  # of each row; the processor fetches any more by itself


@inlined
def _extend(hashed: Any, byte: Any) -> Any:
    return (hashed ^ np.uint64(byte)) * _PRIME


@inlined
def _home_of(slots: Slots, key: Any) -> Any:
    return (key >> _HIGH_HALF) & np.uint64(len(slots) - 1)


@inlined
def _slot_of(slots: Slots, key: Any) -> Any:
    """Find the slot that has this key, or else a free one."""
    last = np.uint64(len(slots) - 1)
    slot = _home_of(slots, key)
    while slots[slot] and slots[slot] & ~_ID != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@inlined
def _key_of(hashed: Any) -> Any:
    return ((hashed ^ (hashed >> _HIGH_HALF)) * _SPREAD) & ~_ID


@inlined
def _find(slots: Slots, hashed: Any) -> int:
    entry = slots[_slot_of(slots, _key_of(hashed))]
    return np.int64(entry & _ID) if entry else -1  # type: ignore[return-value]


@kernel
def index_tokens(letters: Bytes, offsets: Ids, slots: Slots) -> None:
    """Fill the hash table, whose size is a power of two."""
    for token in range(len(offsets) - 1):
        hashed = _BASIS
        for byte in letters[offsets[token] : offsets[token + 1]]:
            hashed = _extend(hashed, byte)
        key = _key_of(hashed)
        slots[_slot_of(slots, key)] = key | np.uint64(token)


@inlined
def _starts_token(text: Bytes, start: int, slots: Slots) -> bool:
    """Whether a special token such as `[SEP]` stands here. Those are found before normalising."""
    hashed = _BASIS
    for byte in text[start : start + _LONGEST_SPECIAL]:
        hashed = _extend(hashed, byte)
        if byte == _CLOSING:
            return _find(slots, hashed) >= 0
    return False


@inlined
def _may_start_markup(first: Any, second: Any) -> bool:
    is_letter = _SMALL_A <= second | 0x20 <= _SMALL_Z
    if first == _LESS:
        return bool(is_letter or second in (_SLASH, _EXCLAMATION, _QUESTION))
    if first == _AMPERSAND:
        return bool(is_letter or second == _NUMBER_SIGN)
    return bool(first == _CLOSING and second == _CLOSING)


@inlined
def _normalise(text: Bytes, spellings: Bytes, slots: Slots, no_markup: bool, plain: Bytes) -> int:
    """Write words with a space after each. Return the length, or -1 to leave the text out."""
    at = size = np.uint64(0)
    one = np.uint64(1)
    while at < np.uint64(len(text)):
        code = np.uint64(text[at])
        at = at + one
        if code >= 0xC0:
            more = 1 if code < 0xE0 else 2 if code < 0xF0 else 3
            code &= np.uint64(0x3F >> more)
            for _ in range(more):
                code = code << np.uint64(6) | np.uint64(text[at] & 0x3F)
                at = at + one
            if code >= len(spellings):
                return -1
        if spellings[code, 0] == 2:
            plain[size] = spellings[code, 1]
            size = size + one
            continue
        if not spellings[code, 0] or (
            code == _OPENING and _starts_token(text, int(at - one), slots)
        ):
            return -1
        if no_markup and at < np.uint64(len(text)) and _may_start_markup(code, text[at]):
            return -1
        for place in range(1, spellings[code, 0]):
            plain[size] = spellings[code, place]
            size = size + one
    plain[size] = _SPACE
    return np.int64(size) + 1  # type: ignore[return-value]


@inlined
def _split_word(word: Bytes, slots: Slots, hashes: Slots, ids: Ids, count: int) -> int:
    """Append the longest matches from the left. A word that cannot be spelled adds nothing."""
    start = 0
    before = count
    while start < len(word):
        hashed = _extend(_extend(_BASIS, _NUMBER_SIGN), _NUMBER_SIGN) if start else _BASIS
        for end in range(start, len(word)):
            hashes[end] = hashed = _extend(hashed, word[end])
        end = len(word) + 1
        token_id = -1
        while token_id < 0 and end > start + 1:
            end -= 1
            token_id = _find(slots, hashes[end - 1])
        if token_id < 0:
            return before
        ids[count] = token_id
        count = count + 1
        start = end
    return count


@inlined
def _hash_words(plain: Bytes, slots: Slots, ends: Ids, hashes: Slots) -> int:
    """List where each word ends, with its hash, and return their number. Nothing here branches."""
    words = np.uint64(0)
    hashed = _BASIS
    before = np.uint8(_SPACE)
    for at in range(len(plain)):
        byte = plain[at]
        ends[words] = at
        hashes[words] = hashed
        words += np.uint64((byte == _SPACE) & (before != _SPACE))
        hashed = _BASIS if byte == _SPACE else _extend(hashed, byte)
        before = byte
    for word in range(words):
        simd.prefetch_to_read(
            simd.address_of(slots) + 8 * np.int64(_home_of(slots, _key_of(hashes[word])))
        )
    return np.int64(words)  # type: ignore[return-value]


@inlined
def _split(plain: Bytes, slots: Slots, longest: int, scratch: _Scratch, ids: Ids) -> int:
    """Write the ids of the tokens, and return their number."""
    ends, word_hashes, hashes = scratch
    count = 0
    start = 0
    for word in range(_hash_words(plain, slots, ends, word_hashes)):
        end = ends[word]
        token_id = _find(slots, word_hashes[word])
        if token_id >= 0 and end - start <= longest:
            ids[count] = token_id
            count = count + 1
        else:
            while plain[start] == _SPACE:
                start += 1
            if _characters(plain[start:end]) <= longest:
                count = _split_word(plain[start:end], slots, hashes, ids, count)
        start = end + 1
    return count


@inlined
def _characters(word: Bytes) -> int:
    count = 0
    for byte in word:
        count += byte & 0xC0 != 0x80
    return count


@inlined
def _add_up(vectors: NDArray[Any], rows: Ids, factors: Floats, total: Floats) -> None:
    """Add four rows at once, so that the sum is loaded and stored less often."""
    total[:] = 0
    whole = len(rows) - len(rows) % 4
    for at in range(0, whole, 4):
        a = rows[at]
        b = rows[at + 1]
        c = rows[at + 2]
        d = rows[at + 3]
        p = factors[at]
        q = factors[at + 1]
        r = factors[at + 2]
        s = factors[at + 3]
        for i in range(len(total)):
            total[i] += (
                p * simd.as_float32(vectors[a, i])
                + q * simd.as_float32(vectors[b, i])
                + r * simd.as_float32(vectors[c, i])
                + s * simd.as_float32(vectors[d, i])
            )
    for at in range(whole, len(rows)):
        row = rows[at]
        factor = factors[at]
        for i in range(len(total)):
            total[i] += factor * simd.as_float32(vectors[row, i])


@summing_kernel
def embed_utf8(
    utf8: Bytes,
    sizes: Counts,
    spellings: Bytes,
    slots: Slots,
    longest: int,
    row_of_id: Ids,
    vectors: NDArray[Any],
    scales: Floats | None,
    weights: Floats,
    normalize: bool,
    no_markup: bool,
    means: Floats,
    has_mean: NDArray[np.bool_],
) -> int:
    """Write each text's weighted mean. Return how many texts are left out.

    utf8: the texts, end to end.    longest: the most characters of a word that is split.
    sizes: in bytes. That of a text that is left out becomes LEFT_OUT.
    vectors: float32, int8 with `scales`, or the bits of float16.
    no_markup: leave out the texts that may hold some.
    """
    room = sizes.max() * SPELLING_BYTES // 2 + 1  # an ASCII character gives at most three bytes
    plain = np.empty(room, np.uint8)
    ids = np.empty(room, np.int32)
    factors = np.empty(room, np.float32)
    scratch = (
        np.empty(room // 2 + 1, np.int32),
        np.empty(room // 2 + 1, np.uint64),
        np.empty(4 * longest, np.uint64),
    )
    start = 0
    left_out = 0
    for text, size in enumerate(sizes):
        length = _normalise(utf8[start : start + size], spellings, slots, no_markup, plain)
        mean = means[text]
        start += size
        if length < 0:
            sizes[text] = LEFT_OUT
            has_mean[text] = False
            left_out = left_out + 1
            continue
        known = 0
        total = np.float32(0)
        for token in ids[: _split(plain[:length], slots, longest, scratch, ids)]:
            row = row_of_id[token]
            if row >= 0:
                for offset in range(0, min(vectors.strides[0], _BYTES_AHEAD), 64):
                    simd.no_unrolling()
                    simd.prefetch_to_read(
                        simd.address_of(vectors) + row * vectors.strides[0] + offset
                    )
                ids[known] = row
                factors[known] = weights[row] if scales is None else weights[row] * scales[row]
                known = known + 1
                total = total + weights[row]
        _add_up(vectors, ids[:known], factors, mean)
        if normalize:
            total = np.float32(0)
            for i in range(len(mean)):
                total += mean[i] * mean[i]
            total = np.sqrt(total)
        scale = np.float32(1) / max(total, np.float32(1e-12))
        for i in range(len(mean)):
            mean[i] *= scale
        has_mean[text] = known > 0
    return left_out

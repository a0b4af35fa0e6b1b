"""fastText's binary model: its settings, its words, the input matrix and the output matrix.

The input matrix has a row for each word and then for each bucket. A word's vector is the mean of
its own row and its n-grams' rows.
"""

import logging
import re
import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.vectors.formats.content import FileContent, decode_words
from wordkiln.vectors.formats.word2vec import spelled, without_separators
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.subwords import Subwords

log = logging.getLogger(__name__)

MAGIC = struct.pack("<i", 793712314)

_NUL = re.compile("\0")
_LIMIT = "fastText format cannot hold NUL characters"
VERSION = 12
HEADER = struct.Struct("<4si12id3i2q")  # to the end of the dictionary's sizes
_FIRST_HEADER = struct.Struct("<12id3iq")  # without the magic, the version and the pruning
ENTRY = struct.Struct("<qb")  # after a word and its NUL: its count, and 0 for "not a label"
MATRIX = struct.Struct("<?qq")  # quantized, rows, columns
_SHAPE = struct.Struct("<qq")
_LOSSES = {"hierarchical": 1, "negative": 2}
_SKIPGRAM = 2
SUPERVISED = 3
_RATE_INTERVAL = 100
_NOT_PRUNED = -1
LINE_END = b"</s>"  # since 2017, fastText gives this word no n-grams
_ROWS_AT_ONCE = 1 << 14
LONGEST_NGRAM = 256  # hashing takes memory in proportion


class Header(NamedTuple):
    """The values of `HEADER`."""

    magic: bytes
    version: int
    dim: int
    window: int
    epochs: int
    min_count: int
    negatives: int
    word_ngrams: int
    loss: int
    model: int
    buckets: int
    shortest: int
    longest: int
    rate_interval: int
    subsample: float
    entries: int
    words: int
    labels: int
    tokens: int
    pruned: int  # the buckets that have a row, or -1 for all


class Arguments(NamedTuple):
    """The training settings that the header records. The defaults are for converted vectors."""

    window: int = 5
    epochs: int = 5
    min_count: int = 5
    negatives: int = 5
    loss: str = "negative"
    subsample: float = 1e-4


def write_binary(content: FileContent, file: Location, arguments: Arguments) -> None:
    """Write a model. Without output rows, it gives the same vectors but cannot be trained on."""
    size, dim = content.vectors.shape
    none = Subwords(Ngrams(1, 1, 0), np.zeros(0, np.int32), np.zeros((0, dim), np.float32))
    vocabulary = content.lexicon.vocabulary or Vocabulary(
        pa.array([], pa.string()), np.arange(size, 0, -1)
    )
    ngram_rows = content.composer if isinstance(content.composer, Subwords) else None
    subwords = ngram_rows or none
    respelled = without_separators(content, _LIMIT, _NUL)
    batches = [slice(at, min(at + _ROWS_AT_ONCE, size)) for at in range(0, size, _ROWS_AT_ONCE)]
    window, epochs, min_count, negatives, loss, subsample = arguments
    ngrams = subwords.ngrams
    buckets = ngrams.buckets
    lengths = (ngrams.shortest, ngrams.longest) if buckets else (0, 0)
    tokens = int(vocabulary.counts.sum()) + vocabulary.unknown_tokens
    header = HEADER.pack(
        *(MAGIC, VERSION, dim, window, epochs, min(min_count, 2**31 - 1), negatives),
        *(1, _LOSSES[loss], _SKIPGRAM, buckets, *lengths),
        *(_RATE_INTERVAL, subsample, size, size, 0, tokens, _NOT_PRUNED),
    )
    with file.create() as stream:
        stream.write(header)
        for batch in batches:
            words = spelled(content, respelled, batch)
            counts = vocabulary.counts[batch].tolist()
            entries = zip(words, counts, strict=True)
            stream.write(b"".join(b"%b\0%b" % (w.encode(), ENTRY.pack(n, 0)) for w, n in entries))
        stream.write(MATRIX.pack(False, size + buckets, dim))
        for batch in batches:
            # The row is derived from the word's vector, so a respelled word keeps its vector.
            utf8 = [word.encode() for word in spelled(content, respelled, batch)]
            sums, sizes = _add_up_ngrams(subwords, utf8)
            stream.write((content.vectors[batch] * (sizes + 1) - sums).astype("<f4").data)
        for start in range(0, buckets, _ROWS_AT_ONCE):
            rows = np.zeros((min(_ROWS_AT_ONCE, buckets - start), dim), "<f4")
            trained = slice(*np.searchsorted(subwords.buckets, [start, start + len(rows)]))
            rows[subwords.buckets[trained] - start] = subwords.vectors[trained]
            stream.write(rows.data)
        stream.write(MATRIX.pack(False, size, dim))
        for batch in batches:
            rows = np.zeros((batch.stop - batch.start, dim), "<f4")
            if (outputs := content.output_rows) and batch.start < len(outputs):
                # A base model's words have no output rows.
                rows[: len(outputs) - batch.start] = outputs[batch]
            stream.write(rows.data)


def is_model(start: bytes) -> bool:
    """Whether a file starts as a model. Before 2017 there was no magic number to go by."""
    if start.startswith(MAGIC) or len(start) < _FIRST_HEADER.size:
        return start.startswith(MAGIC)
    dim, *_, loss, model = _FIRST_HEADER.unpack_from(start)[:8]
    return bool(0 < dim < 1 << 16 and 1 <= loss <= 3 and 1 <= model <= 3)


def read_binary(file: Location, _limit: int | None = None) -> FileContent:
    stored = file.read_bytes()
    quantised = InputError(
        f"{file} is a quantised fastText classifier", "open it with wordkiln.load_classifier"
    )
    try:
        is_old = not stored.startswith(MAGIC)
        layout = _FIRST_HEADER if is_old else HEADER
        values = layout.unpack_from(stored)
        header = Header(*((MAGIC, VERSION, *values, _NOT_PRUNED) if is_old else values))
        version, model, buckets = header.version, header.model, header.buckets
        shortest, longest = header.shortest, header.longest
        entries, size = header.entries, header.words
        if version not in (11, VERSION):
            raise InputError(f"{file} has fastText's format {version}", "use its .vec file")
        if header.pruned != _NOT_PRUNED:
            raise quantised
        if version == 11 and model == SUPERVISED:  # fastText ignores its n-gram settings
            longest = 0
        words = []
        position = layout.size
        for _ in range(entries):
            end = stored.index(b"\0", position)
            words.append(stored[position:end])
            position = end + 1 + ENTRY.size
        if not is_old and stored[position]:
            raise quantised
        rows, dim = _SHAPE.unpack_from(stored, position := position + (not is_old))
        if (rows, dim) != (size + buckets, header.dim) or min(size, dim) < 1:
            raise ValueError
        if buckets < 0 or size > entries:
            raise ValueError
        inputs = np.frombuffer(stored, "<f4", rows * dim, position + _SHAPE.size)
    except (ValueError, IndexError, OverflowError, struct.error):
        raise InputError(f"{file} is a fastText model that is cut short or damaged") from None
    if model == SUPERVISED:
        log.warning(
            "%s is a fastText classifier, and these are only its word vectors; to predict its %d "
            "labels, open it with wordkiln.load_classifier",
            file,
            header.labels,
        )
    decoded = decode_words(file, words[:size])
    inputs = inputs.reshape(rows, dim)
    vectors = inputs[:size].copy()
    if not buckets or longest < max(1, shortest):
        return FileContent(Lexicon(decoded), vectors)
    if longest > LONGEST_NGRAM:
        raise InputError(
            f"{file} declares n-grams of {longest:,} characters, and the limit is {LONGEST_NGRAM}",
            "if it is not damaged, use its .vec file",
        )
    used = np.flatnonzero(inputs[size:].any(axis=1)).astype(np.int32)
    subwords = Subwords(Ngrams(max(1, shortest), longest, buckets), used, inputs[size + used])
    for start in range(0, size, _ROWS_AT_ONCE):
        batch = slice(start, min(start + _ROWS_AT_ONCE, size))
        # The n-grams are those of the bytes, whether they are valid UTF-8 or not.
        sums, sizes = _add_up_ngrams(subwords, words[batch], None if is_old else LINE_END)
        vectors[batch] = (vectors[batch] + sums) / (sizes + 1)
    return FileContent(Lexicon(decoded), vectors, subwords)


def _add_up_ngrams(
    subwords: Subwords, words: list[bytes], plain: bytes | None = LINE_END
) -> tuple[Floats, Floats]:
    if not subwords.ngrams.buckets:
        return np.zeros((1, 1), np.float32), np.zeros((1, 1), np.float32)
    sums, sizes = subwords.add_up(words)
    if plain and plain in words:
        sums[words.index(plain)] = sizes[words.index(plain)] = 0
    return sums, sizes[:, None].astype(np.float32)

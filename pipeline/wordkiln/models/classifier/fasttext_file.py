"""Reads fastText's classifiers, as `.bin` or as quantised `.ftz`, and writes them as `.bin`.

After the header come the words and the labels, any map of the buckets that pruning left, the input
matrix and the output matrix. Kernels do not check bounds, so every size is checked here.
"""

import re
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.vectors.formats.fasttext import (
    ENTRY,
    HEADER,
    LONGEST_NGRAM,
    MAGIC,
    MATRIX,
    SUPERVISED,
    VERSION,
    Header,
    is_model,
)

_ENTRY = re.compile(rb"([^\0]*)\0(.{9})", re.DOTALL)
_CENTROIDS = 256
_NUMBERS_A_BLOCK = 1 << 21
_LIMITS = {
    "dim": 65_536,
    "word_ngrams": 100,
    "longest": LONGEST_NGRAM,
    "buckets": 2**31 - 1,
    "labels": 10_000_000,
}
_MOST_DECODED = 1 << 32  # numbers; a small quantised file could stand for terabytes


class FastTextModel(NamedTuple):
    header: Header
    entries: list[bytes]  # the words, and then the labels
    counts: Counts  # of each entry
    kept_buckets: Ids | None  # if it is pruned, the bucket of each row that follows the words
    inputs: RowBlocks
    outputs: Floats


def read_model(file: Location) -> FastTextModel:
    """Read all but the input rows, which are decoded a block at a time when they are asked for."""
    with file.reporting_read_errors():
        file.require_no_pointer(start := file.read_start())
        if not start.startswith(MAGIC):
            is_old = "of before 2017, which cannot be read" if is_model(start) else ""
            cause = f"{file} is a fastText model {is_old}" if is_old else f"{file} is no classifier"
            raise InputError(cause, "give a classifier's version, or fastText's .bin or .ftz file")
        if file.codec or file.stored_as:
            content = memoryview(file.read_bytes())
        else:
            with file.open_mapped() as source:
                content = memoryview(source.read_buffer()).cast("B")
    try:
        return _parse(file, _Cursor(content))
    except (ValueError, struct.error):
        raise InputError(f"{file} is a fastText model that is cut short or damaged") from None


def write_model(model: FastTextModel, file: Location) -> None:
    assert model.kept_buckets is None  # fastText takes pruning only with quantised rows
    with file.create() as stream:
        stream.write(HEADER.pack(*model.header))
        is_label = np.arange(len(model.entries)) >= model.header.words
        entries = zip(model.entries, model.counts.tolist(), is_label.tolist(), strict=True)
        stream.write(b"".join(b"%b\0%b" % (name, ENTRY.pack(*rest)) for name, *rest in entries))
        stream.write(MATRIX.pack(False, *model.inputs.shape))
        for _, rows in model.inputs.blocks():
            stream.write(rows.astype("<f4").data)
        stream.write(MATRIX.pack(False, *model.outputs.shape))
        stream.write(model.outputs.astype("<f4").data)


def block_edges(rows: int, columns: int) -> list[int]:
    return [*range(0, rows, max(1, _NUMBERS_A_BLOCK // columns)), rows]


class _Cursor:
    """Takes one value after another. It raises ValueError or struct.error at the end."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._position = 0

    @property
    def left(self) -> int:
        return len(self._content) - self._position

    def values(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(layout, self._content, self._position)
        self._position += struct.calcsize(layout)
        return values

    def array(self, dtype: str, count: int) -> NDArray[Any]:
        _require(0 <= count <= self.left)
        array = np.frombuffer(self._content, dtype, count, self._position)
        self._position += array.nbytes
        return array

    def entry(self) -> tuple[bytes, int, int]:
        """Return a word or a label, its count, and 1 for a label."""
        if not (match := _ENTRY.match(self._content, self._position)):
            raise ValueError
        self._position = match.end()
        count, kind = ENTRY.unpack(match[2])
        return match[1], count, kind


def _require(is_sound: object) -> None:
    if not is_sound:
        raise ValueError


def _parse(file: Location, cursor: _Cursor) -> FastTextModel:
    header = _checked(file, Header(*cursor.values(HEADER.format)))
    _require(header.entries * (ENTRY.size + 1) <= cursor.left)
    entries, counts, kinds = zip(*(cursor.entry() for _ in range(header.entries)), strict=True)
    _require(kinds == (0,) * header.words + (1,) * header.labels and min(counts) >= 0)

    kept_buckets = None
    if header.pruned >= 0:
        buckets, rows = cursor.array("<i4", 2 * header.pruned).reshape(-1, 2).T
        _require(np.array_equal(np.sort(rows), np.arange(header.pruned)))
        _require(((buckets >= 0) & (buckets < header.buckets)).all())
        _require(len(np.unique(buckets)) == len(buckets))
        kept_buckets = buckets[np.argsort(rows)]

    (is_quantised,) = cursor.values("<?")
    rows = header.words + (header.buckets if kept_buckets is None else header.pruned)
    inputs = _matrix(file, cursor, is_quantised, rows, header.dim)
    (quantises_outputs,) = cursor.values("<?")
    outputs = _matrix(file, cursor, is_quantised and quantises_outputs, header.labels, header.dim)
    whole_outputs = outputs.whole(pageable=False)
    return FastTextModel(header, [*entries], np.array(counts), kept_buckets, inputs, whole_outputs)


def _checked(file: Location, header: Header) -> Header:
    if header.version not in (11, VERSION):
        raise InputError(f"{file} has fastText's format {header.version}, which cannot be read")
    if header.model in (1, 2):
        cause = f"{file} is a fastText model of word vectors, and has no labels"
        raise InputError(cause, "open it with wordkiln.load")
    if (
        header.version == 11 or header.longest < header.shortest
    ):  # fastText then has no such n-grams
        header = header._replace(longest=0)
    _require(header.model == SUPERVISED and 1 <= header.loss <= 4)
    _require(min(header.dim, header.labels) >= 1)
    _require(min(header.words, header.buckets, header.longest) >= 0)
    _require(header.entries == header.words + header.labels)
    _require(header.buckets or (header.word_ngrams <= 1 and not header.longest))
    for name, limit in _LIMITS.items():
        if (value := getattr(header, name)) > limit:
            raise InputError(f"{file} declares {name} = {value:,}, and the limit is {limit:,}")
    return header


def _matrix(file: Location, cursor: _Cursor, is_quantised: bool, rows: int, dim: int) -> RowBlocks:
    has_norms = is_quantised and cursor.values("<?")[0]
    _require(cursor.values("<qq") == (rows, dim))
    edges = block_edges(rows, dim)
    if is_quantised:
        stored = cursor.array("u1", *cursor.values("<i"))
        codebook = _codebook(cursor, dim)
        stored = stored.reshape(rows, len(codebook))
        norm_codes = cursor.array("u1", rows * has_norms)
        norms = _codebook(cursor, 1)[0] if has_norms else None
        if rows * dim > _MOST_DECODED:
            raise InputError(f"{file} stands for {rows * dim:,} numbers, which is too many to load")
    else:
        stored = cursor.array("<f4", rows * dim).reshape(rows, dim)

    def read(block: int) -> Floats:
        chosen = slice(*edges[block : block + 2])
        values = stored[chosen]
        if is_quantised:  # a row is its centroids joined, times its norm
            values = np.hstack(
                [part[codes] for part, codes in zip(codebook, values.T, strict=True)]
            )
            with np.errstate(over="ignore", invalid="ignore"):
                values = values if norms is None else values * norms[norm_codes[chosen]]
        values = np.require(values, np.float32, "A")
        if not -1e9 < values.min() <= values.max() < 1e9:
            raise InputError(f"{file} is damaged: it has weights that no training gives")
        return values

    return RowBlocks(edges, dim, read)


def _codebook(cursor: _Cursor, dim: int) -> list[Floats]:
    """Return the centroids of each part of a row."""
    declared, parts, width, last_width = cursor.values("<4i")
    _require(declared == dim and min(parts, width, last_width) >= 1)
    _require((parts - 1) * width + last_width == dim)
    centroids = cursor.array("<f4", dim * _CENTROIDS)
    by_part = np.split(centroids, np.arange(1, parts) * width * _CENTROIDS)
    return [part.reshape(_CENTROIDS, -1) for part in by_part]

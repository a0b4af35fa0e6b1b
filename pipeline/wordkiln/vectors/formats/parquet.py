"""Matrices as Parquet: a column that names the rows, and `vector: list<float>`."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.config.value_types import Precision
from wordkiln.errors import InputError
from wordkiln.kernels.table_layout import LINE_FLOATS
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import VERIFIED_READS
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.word_list import WordList
from wordkiln.vectors.formats.content import FileContent, decode_words
from wordkiln.vectors.formats.text_handling import lexicon_fields, stored_handling
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.precision import Matrix, of_stored, rounded, stored_form

PARQUET_FILE = "vectors.parquet"
SUBWORDS_FILE = "subwords.parquet"
DOCUMENT_SHRINKAGE_FILE = "document_shrinkage.parquet"
SCALE = "scale"  # the column by which a row of int8 is multiplied
_ORDER_KEY = b"wordkiln.order"
_HANDLING_KEY = b"wordkiln.text_handling"
_LINE_BYTES = 4 * LINE_FLOATS
_GROUP_NUMBERS = 1 << 20
_ROWS_AT_ONCE = 1 << 11  # while it decodes a batch, Arrow needs several times its size


def write(content: FileContent, file: Location) -> None:
    lexicon = content.lexicon
    metadata = {} if lexicon.is_by_frequency else {_ORDER_KEY: b"unknown"}
    if handling := stored_handling(lexicon):
        metadata[_HANDLING_KEY] = handling
    write_matrix(file, "word", lexicon.words, content.vectors, content.precision, metadata)


def write_matrix(
    file: Location,
    key: str,
    names: Any,
    matrix: Matrix | RowBlocks,
    precision: Precision = "float32",
    metadata: dict[bytes, bytes] | None = None,
) -> None:
    names = names.array if isinstance(names, WordList) else pa.array(names)
    dim = matrix.shape[1]
    fields = [(key, names.type), ("vector", pa.list_(pa.type_for_alias(precision)))]
    schema = pa.schema([*fields, (SCALE, pa.float32())] if precision == "int8" else fields)
    rows = max(1, _GROUP_NUMBERS // dim)
    options = {"write_page_checksum": True, "write_statistics": [key], "store_schema": False}
    # Parquet stores every integer in 32 bits, unless it has a dictionary.
    options["use_dictionary"] = ["vector.list.element"] if precision == "int8" else False
    with file.create() as stream, pq.ParquetWriter(stream, schema, **options) as writer:
        for start in range(0, len(matrix), rows):
            values, scales = stored_form(rounded(matrix[start : start + rows], precision))
            vectors = pa.ListArray.from_arrays(np.arange(0, values.size + 1, dim), values.ravel())
            columns = [names[start : start + rows], vectors, scales][: len(schema)]
            writer.write_table(pa.table(columns, schema=schema))
        writer.add_key_value_metadata(metadata or {})


def read_matrix(file: Location, key: str) -> tuple[pa.ChunkedArray, Floats]:
    names, matrix = read_compact(file, key)
    return names, np.asarray(matrix)


def read_compact(
    file: Location, key: str, limit: int | None = None
) -> tuple[pa.ChunkedArray, Matrix]:
    """Read a matrix in the precision in which it is stored."""
    file.describe()
    with _opened(file) as reader:
        columns = _columns(file, reader.schema_arrow, key)
        rows = reader.metadata.num_rows
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        if rows != sum(group.num_rows for group in groups) or rows < 0:
            raise InputError(f"{file} is damaged: rows are missing")
        # In batches: one Arrow list holds at most 2³¹ numbers, and would be a second copy.
        batches = reader.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False)
        return _gather(file, batches, reader.schema_arrow, key, rows, limit)


def matrix_of(file: Location, table: pa.Table) -> tuple[pa.ChunkedArray, Matrix]:
    """Like `read_compact`, for words and vectors that were read from another kind of file."""
    return _gather(file, table.to_batches(), table.schema, "word", len(table))


def _gather(
    file: Location,
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    key: str,
    declared: int,
    limit: int | None = None,
) -> tuple[pa.ChunkedArray, Matrix]:
    key, vector, *scale = _columns(file, schema, key)
    rows = min(declared, limit or declared)
    names = []
    scales = []
    matrix = np.zeros((0, 0), np.float32)
    done = 0
    for whole in filter(len, batches):
        batch = whole[: rows - done] if rows < declared else whole
        lists = _as_lists(file, batch[vector])
        lengths = pc.unique(pc.list_value_length(lists)).to_pylist()
        values = as_numbers(pc.list_flatten(lists), are_codes=bool(scale))
        if not done and lengths[0]:
            matrix = _allocate(file, rows, lengths[0], values.dtype)
        if lengths != [matrix.shape[1]] or not matrix.size:
            raise InputError(f"{file} should hold vectors that are all of one length")
        if (done := done + len(batch)) > rows:
            break
        if values.dtype != matrix.dtype:
            raise InputError(f"{file} has a vector with missing numbers")
        matrix[done - len(batch) : done] = values.reshape(len(batch), -1)
        names.append(batch[key])
        scales += [as_numbers(batch[name]).astype(np.float32) for name in scale]
        if done == rows < declared:
            break
    if done != rows:
        raise InputError(f"{file} is damaged: rows are missing")
    stored = of_stored(matrix, np.concatenate(scales) if scales else None)
    return pa.chunked_array(names, schema.field(key).type), stored


def _as_lists(file: Location, vectors: pa.Array) -> pa.Array:
    """Spark's Vector is a struct, in which `type` is 1 if `values` holds every number."""
    if not pa.types.is_struct(vectors.type):
        return vectors
    if not pc.all(pc.equal(pc.struct_field(vectors, "type"), 1)).as_py():
        raise InputError(f"{file} holds sparse vectors", "save them through vector_to_array")
    return pc.struct_field(vectors, "values")


def open_matrix(file: Location) -> RowBlocks:
    """Open a matrix that `write_matrix` wrote. Its row groups are read when they are needed."""

    def read(group: int) -> Floats:
        with _opened(file, footer) as reader:
            table = reader.read_row_group(group, names[1:], use_threads=False)
        numbers = as_numbers(table["vector"].combine_chunks().flatten(), SCALE in names)
        if len(numbers) != sizes[group] * dim:
            raise InputError(f"{file} should hold vectors that are all of one length")
        scales = as_numbers(table[SCALE].combine_chunks()) if SCALE in names else None
        return np.asarray(of_stored(numbers.reshape(-1, dim), scales))

    file.describe()
    with _opened(file) as reader:
        footer = reader.metadata
        names = reader.schema_arrow.names
    groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
    sizes = [group.num_rows for group in groups]
    dim = groups[0].column(1).num_values // sizes[0] if groups else 0
    return RowBlocks([0, *accumulate(sizes)], dim, read)


def read_keys(file: Location, key: str) -> pa.Array:
    """Read the column that names the rows of a matrix that `write_matrix` wrote."""
    with _opened(file) as reader:
        return reader.read([key], use_threads=False)[key].combine_chunks()


def read(file: Location, limit: int | None = None) -> FileContent:
    if not (content := read_part(file, limit)):
        raise InputError(f"{file} holds no vectors")
    return content


def read_part(file: Location, limit: int | None = None) -> FileContent:
    """Read a file that may be empty, as a part of a table may."""
    content = content_of_columns(file, *read_compact(file, "word", limit))
    with _opened(file) as reader:
        keys = reader.metadata.metadata or ()
    is_sparks = any(key.startswith(b"org.apache.spark") for key in keys)
    is_by_frequency = not is_sparks and _ORDER_KEY not in keys
    words = content.lexicon.words
    lexicon = Lexicon(words, is_by_frequency, **text_handling(file, words))
    return FileContent(lexicon, content.vectors)


def text_handling(file: Location, words: Sequence[str]) -> dict[str, Any]:
    """Return the fields of a `Lexicon` that say how the file's first words embed a text."""
    with _opened(file) as reader:
        stored = (reader.metadata.metadata or {}).get(_HANDLING_KEY)
    try:
        return lexicon_fields(stored, words) if stored else {}
    except (ValueError, zlib.error):
        raise InputError(f"{file} is damaged: its tokenizer cannot be read") from None


def content_of_columns(file: Location, words: pa.ChunkedArray, vectors: Matrix) -> FileContent:
    if words.null_count:
        raise InputError(f"{file} has a vector without a word")
    with file.reporting_read_errors():
        try:
            decoded = words.cast(pa.string()).to_pylist()
        except (UnicodeDecodeError, pa.ArrowInvalid):
            decoded = decode_words(file, words.cast(pa.binary()).to_pylist())
    return FileContent(Lexicon(decoded), vectors)


def as_numbers(numbers: pa.Array, are_codes: bool = False) -> NDArray[Any]:
    """Convert numbers of any type to float32, except float16 and the codes of int8.

    `to_numpy` imports pandas, so it is used only for nulls, which become NaN.
    """
    if numbers.null_count or not len(numbers):
        return np.asarray(numbers.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False))
    name = "float16" if numbers.type == pa.float16() else "int8" if are_codes else "float32"
    kind = np.dtype(name)
    numbers = numbers.cast(pa.type_for_alias(name), safe=False)
    values = np.frombuffer(numbers.buffers()[1], kind, len(numbers), kind.itemsize * numbers.offset)
    values.flags.writeable = False  # readers share the last block
    return values


@contextmanager
def _opened(file: Location, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    with file.reporting_read_errors(), file.open() as source:
        yield pq.ParquetFile(source, metadata=footer, **VERIFIED_READS)


def _columns(file: Location, schema: pa.Schema, key: str) -> list[str]:
    """Find the names, the vectors and any scales. Of two columns, the vectors may have any name."""
    others = [name for name in schema.names if name != key]
    vector = others[0] if len(others) == 1 else "vector"
    if schema.names.count(key) != 1 or schema.names.count(vector) != 1:
        columns = ", ".join(schema.names)
        raise InputError(f"{file} should have the columns {key} and vector, not {columns:.200}")
    kind = schema.field(vector).type
    if pa.types.is_struct(kind) and {"type", "values"} <= {field.name for field in kind}:
        kind = kind.field("values").type
    inner = getattr(kind, "value_type", None)
    if inner is None or pa.types.is_nested(inner) or pa.types.is_temporal(inner):
        raise InputError(f"{file} should hold each vector as a list of numbers, not {kind!s:.200}")
    has_scales = inner == pa.int8() and schema.names.count(SCALE) == 1
    return [key, vector, SCALE] if has_scales else [key, vector]


def _allocate(file: Location, rows: int, dim: int, kind: np.dtype[Any]) -> NDArray[Any]:
    """Allocate a matrix on a cache line, so that no load of a kernel straddles two."""
    try:
        memory = np.empty(rows * dim * kind.itemsize + _LINE_BYTES, np.uint8)
        aligned = memory[-memory.ctypes.data % _LINE_BYTES :][: rows * dim * kind.itemsize]
        return aligned.view(kind).reshape(rows, dim)
    except (MemoryError, ValueError):
        raise InputError(
            f"{file} declares {rows:,} vectors of {dim:,} numbers, which do not fit in memory"
        ) from None

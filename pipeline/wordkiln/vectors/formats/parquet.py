"""Matrices as Parquet: a column that names the rows, and `vector: list<float>`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.kernels.table_layout import LINE_FLOATS
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import VERIFIED_READS
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.word_list import WordList
from wordkiln.vectors.formats.content import FileContent, decode_words
from wordkiln.vectors.lexicon import Lexicon

PARQUET_FILE = "vectors.parquet"
SUBWORDS_FILE = "subwords.parquet"
DOCUMENT_SHRINKAGE_FILE = "document_shrinkage.parquet"
_ORDER_KEY = b"wordkiln.order"
_GROUP_NUMBERS = 1 << 21
_ROWS_AT_ONCE = 1 << 11  # while it decodes a batch, Arrow needs several times its size


def write(content: FileContent, file: Location) -> None:
    metadata = None if content.lexicon.is_by_frequency else {_ORDER_KEY: b"unknown"}
    write_matrix(file, "word", content.lexicon.words, content.vectors, metadata)


def write_matrix(
    file: Location,
    key: str,
    names: Any,
    matrix: Floats | RowBlocks,
    metadata: dict[bytes, bytes] | None = None,
) -> None:
    names = names.array if isinstance(names, WordList) else pa.array(names)
    dim = matrix.shape[1]
    schema = pa.schema([(key, names.type), ("vector", pa.list_(pa.float32()))], metadata)
    rows = max(1, _GROUP_NUMBERS // dim)
    options = {"use_dictionary": False, "write_page_checksum": True, "write_statistics": [key]}
    with (
        file.create() as stream,
        pq.ParquetWriter(stream, schema, **options) as writer,
    ):
        for start in range(0, len(matrix), rows):
            numbers = matrix[start : start + rows].ravel()
            vectors = pa.ListArray.from_arrays(np.arange(0, len(numbers) + 1, dim), numbers)
            writer.write_table(pa.table([names[start : start + rows], vectors], schema=schema))


def read_matrix(
    file: Location, key: str, limit: int | None = None
) -> tuple[pa.ChunkedArray, Floats]:
    file.describe()
    with _opened(file) as reader:
        key, vector = _columns(file, reader.schema_arrow, key)
        rows = reader.metadata.num_rows
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        if rows != sum(group.num_rows for group in groups) or rows < 0:
            raise InputError(f"{file} is damaged: rows are missing")
        # In batches: one Arrow list holds at most 2³¹ numbers, and would be a second copy.
        batches = reader.iter_batches(_ROWS_AT_ONCE, columns=[key, vector], use_threads=False)
        return _gather(file, batches, reader.schema_arrow, key, rows, limit)


def matrix_of(file: Location, table: pa.Table) -> tuple[pa.ChunkedArray, Floats]:
    """Like `read_matrix`, for words and vectors that were read from another kind of file."""
    return _gather(file, table.to_batches(), table.schema, "word", len(table))


def _gather(
    file: Location,
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    key: str,
    declared: int,
    limit: int | None = None,
) -> tuple[pa.ChunkedArray, Floats]:
    key, vector = _columns(file, schema, key)
    rows = min(declared, limit or declared)
    names = []
    matrix = np.zeros((0, 0), np.float32)
    done = 0
    for whole in filter(len, batches):
        batch = whole[: rows - done] if rows < declared else whole
        lists = _as_lists(file, batch[vector])
        lengths = pc.unique(pc.list_value_length(lists)).to_pylist()
        if not done and lengths[0]:
            matrix = _allocate(file, rows, lengths[0])
        if lengths != [matrix.shape[1]] or not matrix.size:
            raise InputError(f"{file} should hold vectors that are all of one length")
        if (done := done + len(batch)) > rows:
            break
        values = _floats(pc.list_flatten(lists))
        matrix[done - len(batch) : done] = values.reshape(len(batch), -1)
        names.append(batch[key])
        if done == rows < declared:
            break
    if done != rows:
        raise InputError(f"{file} is damaged: rows are missing")
    return pa.chunked_array(names, schema.field(key).type), matrix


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
            column = reader.read_row_group(group, ["vector"], use_threads=False)["vector"]
            numbers = _floats(column.combine_chunks().flatten())
        if len(numbers) != sizes[group] * dim:
            raise InputError(f"{file} should hold vectors that are all of one length")
        return numbers.reshape(-1, dim)

    file.describe()
    with _opened(file) as reader:
        footer = reader.metadata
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
    content = content_of_columns(file, *read_matrix(file, "word", limit))
    with _opened(file) as reader:
        keys = reader.metadata.metadata or ()
    is_sparks = any(key.startswith(b"org.apache.spark") for key in keys)
    is_by_frequency = not is_sparks and _ORDER_KEY not in keys
    return FileContent(Lexicon(content.lexicon.words, is_by_frequency), content.vectors)


def content_of_columns(file: Location, words: pa.ChunkedArray, vectors: Floats) -> FileContent:
    if words.null_count:
        raise InputError(f"{file} has a vector without a word")
    with file.reporting_read_errors():
        try:
            decoded = words.cast(pa.string()).to_pylist()
        except (UnicodeDecodeError, pa.ArrowInvalid):
            decoded = decode_words(file, words.cast(pa.binary()).to_pylist())
    return FileContent(Lexicon(decoded), vectors)


def _floats(numbers: pa.Array) -> Floats:
    """Convert numbers of any type. `to_numpy` imports pandas, so it is used only for nulls."""
    numbers = numbers.cast(pa.float32(), safe=False)
    if numbers.null_count or not len(numbers):
        return np.asarray(numbers.to_numpy(zero_copy_only=False))
    floats = np.frombuffer(numbers.buffers()[1], np.float32, len(numbers), 4 * numbers.offset)
    floats.flags.writeable = False  # readers share the last block
    return floats


@contextmanager
def _opened(file: Location, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    with file.reporting_read_errors(), file.open() as source:
        yield pq.ParquetFile(source, metadata=footer, **VERIFIED_READS)


def _columns(file: Location, schema: pa.Schema, key: str) -> tuple[str, str]:
    """Find the two columns. If there are no others, the vectors may have any name."""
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
    return key, vector


def _allocate(file: Location, rows: int, dim: int) -> Floats:
    """Allocate a matrix on a cache line, so that no load of a kernel straddles two."""
    try:
        memory = np.empty(rows * dim + LINE_FLOATS, np.float32)
        return memory[-memory.ctypes.data // 4 % LINE_FLOATS :][: rows * dim].reshape(rows, dim)
    except (MemoryError, ValueError):
        raise InputError(
            f"{file} declares {rows:,} vectors of {dim:,} numbers, which do not fit in memory"
        ) from None

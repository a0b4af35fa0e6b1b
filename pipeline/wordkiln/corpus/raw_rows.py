"""Reads input files as raw rows with their own columns, for work that needs more than tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import fold_name
from wordkiln.corpus.files import format_of, partition_values
from wordkiln.corpus.long_text import contiguous
from wordkiln.corpus.reader import read_lines
from wordkiln.corpus.record_batches import KEEP_ADVICE, ColumnFilter
from wordkiln.corpus.records import read_records
from wordkiln.corpus.splits import Counters, FileSplit, read_utf8
from wordkiln.errors import InputError

_OF_TEXT = pa.schema([("file", pa.string()), ("line", pa.int64()), ("text", pa.string())])


def read_raw_rows(
    split: FileSplit, lines_before: int, settings: InputSettings, keeps: ColumnFilter
) -> Iterator[tuple[pa.Table, pa.Array]]:
    """Yield batches of the columns that `keeps` accepts, each with the text of `input.column`.

    Further text columns are among the kept ones, and `columns.as_text` converts them.
    """
    counts: Counters = Counter()
    if format_of(split.file, settings) != "text":
        for records, rows, _ in read_records(split, settings, counts, keeps):
            yield _with_partitions(rows, split, keeps), contiguous(records["text"])
        return
    if settings.document == "file":
        whole = b"".join(read_utf8(split, settings)).decode()
        blocks = iter([pa.table({"text": [whole], "line": [0]})])
    else:
        blocks = read_lines(split, settings, counts)
    for block in blocks:
        lines = block.filter(pc.not_equal(pc.ascii_trim_whitespace(block["text"]), ""))
        numbers = np.asarray(lines["line"]) + lines_before + 1
        files = pa.repeat(str(split.file), len(lines))
        rows = pa.table([files, numbers, lines["text"]], schema=_OF_TEXT)
        yield _with_partitions(rows, split, keeps), contiguous(lines["text"])


def survey_splits(
    settings: InputSettings, keeps: ColumnFilter, splits: Sequence[FileSplit]
) -> list[tuple[pa.Schema, int]]:
    """The schema of each split, and its number of line ends if it is part of a text file."""
    found = []
    for split in splits:
        kind = format_of(split.file, settings)
        if kind == "text":
            texts = read_utf8(split, settings) if split.end else ()
            schema = _with_partitions(_OF_TEXT.empty_table(), split, keeps).schema
            found.append((schema, sum(text.count(b"\n") for text in texts)))
            continue
        schema = pa.schema([])
        for rows, _ in read_raw_rows(split, 0, settings, keeps):
            schema = unify(schema, rows.schema, split)
            if kind != "jsonl":  # in JSON Lines, any record may add a field
                break
        found.append((schema, 0))
    return found


def unify(schema: pa.Schema, other: pa.Schema, split: FileSplit) -> pa.Schema:
    other = pa.schema(map(pa.Field.with_name, other, _spelled_as(schema, other.names)))
    try:
        both = pa.unify_schemas([schema, other], promote_options="permissive")
    except pa.ArrowException as error:
        cause = f"{split.file}: each column should keep to one type ({error})"
        raise InputError(cause, f"or {KEEP_ADVICE}") from None
    return pa.schema([each.with_nullable(True) for each in both])


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give the rows every column of the schema, with the schema's types."""
    if not rows.num_columns:
        rows = pa.table({schema.names[0]: pa.nulls(len(rows))})
    rows = rows.rename_columns(_spelled_as(schema, rows.schema.names))
    widened = pa.concat_tables([schema.empty_table(), rows], promote_options="permissive")
    return widened.select(schema.names).cast(schema)


def _spelled_as(schema: pa.Schema, names: Sequence[str]) -> list[str]:
    """Use the schema's spelling of each name, because Spark treats `Text` and `text` alike."""
    first = {fold_name(name): name for name in schema.names}
    return [name if name in schema.names else first.get(fold_name(name), name) for name in names]


def _with_partitions(rows: pa.Table, split: FileSplit, keeps: ColumnFilter) -> pa.Table:
    for name, value in partition_values(split.file).items():
        if fold_name(name) not in map(fold_name, rows.schema.names):
            cell = pa.scalar(value, pa.string())
            rows = rows.append_column(name, pa.repeat(cell, len(rows)))
    return rows.select([name for name in rows.schema.names if keeps(name)])

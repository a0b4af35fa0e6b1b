"""Tells paths from texts, and turns texts and data frames in memory into rows for the engine."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.config.loading import plain
from wordkiln.corpus.columns import fold_name
from wordkiln.engines.memory_table import MemoryRows
from wordkiln.errors import InputError
from wordkiln.text.analyser import to_arrow

TEXT_COLUMN = "text"
NUMBER_COLUMN = "row"

_ITEMS_EXAMINED = 100
_TEXTS_AT_ONCE = 2000
_SENTENCE = re.compile(r"[\w',]+( [\w',]+)+[.!?]?")
_IN_STORE = re.compile(r"(?!https?:)[a-z0-9]+://.+")
_LIKE_A_PATH = re.compile(r"(?!https?:)[!-~]*(/[!-~]*|\.[A-Za-z][A-Za-z0-9]{0,7})")


def split_off_paths(data: Any) -> tuple[list[str] | None, Any]:
    """Return the paths that the data names, or else None and the data, which is still unread.

    Strings in a list are paths only if they name files, or if all look like `corpus/a.txt`.
    """
    if isinstance(data, str) and _SENTENCE.fullmatch(data) and not os.path.exists(data):
        raise InputError(f"there is no file {data!r:.60}", "to train on texts, give a list")
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)], None
    if hasattr(data, "collect") and hasattr(data, "collect_schema"):  # a lazy frame of Polars
        data = data.collect()
    if isinstance(data, np.ndarray) and data.shape[1:] == (1,):  # as from `frame[["text"]].values`
        data = data[:, 0]
    if is_data_frame(data) or _is_column(data):
        return None, data
    if isinstance(data, bytes | Mapping) or not isinstance(data, Iterable):
        raise InputError(
            f"expected paths, texts, lists of tokens or a data frame, not {type(data).__name__}"
        )
    rest = iter(data)
    first = list(islice(rest, _ITEMS_EXAMINED))
    if not _are_paths(first):
        return None, chain(first, rest)
    return plain([*first, *rest]), None


def _are_paths(items: Sequence[Any]) -> bool:
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    if not items or not all(isinstance(item, str) for item in items):
        return False
    # One mistyped name must give an error, and must not turn the list into texts.
    return 2 * sum(map(os.path.isfile, items)) >= len(items) or all(map(_looks_like_path, items))


def _looks_like_path(text: str) -> bool:
    folder = os.path.dirname(text)
    is_on_disk = os.path.exists(text) or (bool(folder.strip("/")) and os.path.isdir(folder))
    return is_on_disk or bool(_LIKE_A_PATH.fullmatch(text) or _IN_STORE.fullmatch(text))


def is_data_frame(data: object) -> bool:
    """Whether this is a table of pandas, Polars, Arrow or Spark."""
    return hasattr(data, "columns")


def _is_column(data: object) -> bool:
    return isinstance(data, pa.Array | pa.ChunkedArray) or hasattr(data, "dtype")


def read_texts(texts: Any, numbered: bool) -> MemoryRows:
    """Read texts or lists of tokens once, into TEXT_COLUMN. `numbered` adds their positions."""
    tables = (pa.table({TEXT_COLUMN: batch}) for batch in _batches_of_one_kind(texts))
    if numbered:
        numbers = count()
        tables = (
            table.append_column(NUMBER_COLUMN, [list(islice(numbers, len(table)))])
            for table in tables
        )
    if (first := next(tables, None)) is None:
        raise InputError("the data holds no text", "a generator can be read only once")
    return MemoryRows.store(first.schema, chain([first], tables))


def _batches_of_one_kind(texts: Any) -> Iterator[pa.Array | pa.ChunkedArray]:
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        yield from [texts] if len(texts) else []
        return
    rest = iter(texts)
    kind = None
    missing = 0  # a batch of nothing but None has to wait, because it does not show its kind
    while cells := list(islice(rest, _TEXTS_AT_ONCE)):
        batch = to_arrow(cells)
        if batch.null_count == len(batch):
            missing += len(batch)
            continue
        if kind not in (None, batch.type):
            raise InputError("strings and lists of tokens are mixed", "give only one kind")
        kind = batch.type
        yield pa.concat_arrays([pa.nulls(missing, kind), batch]) if missing else batch
        missing = 0
    if kind and missing:
        yield pa.nulls(missing, kind)


def read_data_frame(frame: Any, wanted: Collection[str], keys: Collection[str] = ()) -> MemoryRows:
    """Read the wanted columns of a data frame. If it lacks one, or none is named, read all.

    The `keys` of events may also be in the index of pandas.
    """
    if hasattr(frame, "to_arrow_table"):  # a relation of DuckDB
        frame = frame.to_arrow_table()
    in_index = set(frame.index.names) - set(frame.columns) if hasattr(frame, "index") else set()
    if not in_index.isdisjoint(keys):
        frame = frame.reset_index()
    names = list(frame.column_names if hasattr(frame, "column_names") else frame.columns)
    if len(set(map(str, names))) < len(names):
        raise InputError("two columns of the data frame have the same name", "rename one")
    folded = set(map(fold_name, wanted))
    if folded and folded <= {fold_name(str(name)) for name in names}:
        names = [name for name in names if fold_name(str(name)) in folded]
    table = pa.table({str(name): _as_arrow(name, frame[name]) for name in names})
    if isinstance(frame, pa.Table):  # Hugging Face keeps the names of labels there
        table = table.replace_schema_metadata(frame.schema.metadata)
    if not len(table):
        raise InputError("the data frame has no rows")
    return MemoryRows.store(table.schema, [table])


def _as_arrow(name: object, column: Any) -> pa.Array | pa.ChunkedArray:
    """Convert a column. If its values have mixed types, they become strings or lists of strings."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if str(getattr(column, "dtype", "")) == "Object":  # Polars would export their addresses
        column = column.to_list()
    with suppress(pa.ArrowException, TypeError, UnicodeError, OverflowError):
        return column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column)
    column = [str(cell) if type(cell) is int else cell for cell in column]  # beyond 64 bits
    try:
        return to_arrow(column)
    except InputError as error:
        raise InputError(f"the column {name}: {error.cause}", "mend it, or leave it out") from None

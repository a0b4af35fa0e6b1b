"""Reads the result of the job `embed` as vectors, with each row's id as its word."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Result
from wordkiln.storage.parquet import open_parquet
from wordkiln.text.word_list import WordList
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.parquet import SCALE, as_numbers
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.precision import of_stored

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 1 << 12
_ID_ADVICE = "embed the rows again, with input.id_column set to a column that tells them apart"


def result_in(folder: Location) -> Result | None:
    result = Result.read(folder)
    return result if result and result.job == "embed" else None


def scale_column(vector_column: str) -> str:
    return f"{vector_column}_{SCALE}"


def read(folder: Location, result: Result) -> FileContent:
    """Leave out the rows without a vector."""
    column = result.settings["column"]
    has_scales = result.settings.get("precision") == "int8"
    size = result.counts["rows"] - result.counts["rows_without_vector"]
    values: Any = None
    scales = np.empty(size, np.float32) if has_scales else None
    ids = []
    rows_before = done = 0
    for part in result.parts:
        with open_parquet(folder / part.path) as reader:
            id_columns = _id_columns(folder, result, reader.schema_arrow.names)
            names = [*id_columns, column, *[scale_column(column)] * has_scales]
            for stored in reader.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
                has_vector = stored[column].is_valid()
                ids.append(_ids_of(stored, id_columns, rows_before).filter(has_vector))
                rows_before += len(stored)
                if not len(batch := stored.filter(has_vector)):
                    continue
                numbers = as_numbers(batch[column].flatten(), has_scales).reshape(len(batch), -1)
                if values is None:
                    values = np.empty((size, numbers.shape[1]), numbers.dtype)
                values[done : done + len(batch)] = numbers
                if scales is not None:
                    scales[done : done + len(batch)] = batch[scale_column(column)]
                done += len(batch)
    if done != size:
        raise InputError(f"{folder} is damaged: rows are missing")
    if not id_columns:
        log.warning(
            "%s has no column of ids, so its rows are named by their numbers from 0", folder
        )
    words = WordList(_distinct(folder, pa.concat_arrays(ids)))
    return FileContent(Lexicon(words, is_by_frequency=False), of_stored(values, scales))


def _id_columns(folder: Location, result: Result, names: list[str]) -> list[str]:
    """Find the columns that name a row. Without any, its number does."""
    given = result.settings["input"]["id_column"]
    for wanted in [[given]] if given else [["id"], ["_id"], ["file", "line"]]:
        found = [name for one in wanted for name in names if name.casefold() == one.casefold()]
        if len(found) == len(wanted):
            return found
    if given:
        raise InputError(
            f"{folder} lacks its column of ids, {given}", "embed with that column kept"
        )
    return []


def _ids_of(rows: pa.RecordBatch, columns: list[str], rows_before: int) -> pa.StringArray:
    if not columns:
        return pa.array(np.arange(rows_before, rows_before + len(rows))).cast(pa.string())
    try:
        return pc.binary_join_element_wise(*(rows[name].cast(pa.string()) for name in columns), ":")
    except pa.ArrowException:
        raise InputError(f"{columns[0]} holds {rows[columns[0]].type}", _ID_ADVICE) from None


def _distinct(folder: Location, ids: pa.StringArray) -> pa.StringArray:
    if ids.null_count:
        raise InputError(f"{folder} has rows without an id", _ID_ADVICE)
    counts = ids.value_counts()
    if len(repeated := counts.filter(pc.greater(counts.field("counts"), 1))):
        example = repeated.field("values")[0].as_py()
        raise InputError(f"several rows of {folder} have the id {example!r:.60}", _ID_ADVICE)
    return ids

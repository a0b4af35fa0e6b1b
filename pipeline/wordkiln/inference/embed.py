"""Adds a column to a data set, with the vector of each row's text.

`VectorColumn` computes it for files, tables and DataFrames. `embed` writes the rows as Parquet.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from wordkiln.config.settings import InputSettings
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.inference.added_column import RowWriter, find_input, outcome_of
from wordkiln.inference.results import Outcome, Result, load_once, write_result
from wordkiln.registry.loading import pin
from wordkiln.storage.location import Location
from wordkiln.vectors.text_vectors import TEXTS_AT_ONCE, Pooling, embed_batch
from wordkiln.vectors.word_vectors import WordVectors

_VECTORS = pa.list_(pa.float32())


@dataclass(frozen=True)
class VectorColumn:
    """The column to add. Tasks call it with the texts."""

    name: str
    fetch: Callable[[], WordVectors]  # gives the vectors inside a task
    pooling: Pooling

    @property
    def width(self) -> int:
        return self.fetch().dim

    def __call__(self, texts: pa.Array) -> pa.ChunkedArray:
        """A vector for each text, or null if it has none."""
        chunks = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            batch = texts.slice(start, TEXTS_AT_ONCE)
            matrix, known = embed_batch(self.fetch(), batch, self.pooling)
            offsets = np.concatenate([[0], np.cumsum(known) * matrix.shape[1]]).astype(np.int32)
            numbers, nulls = matrix[known].ravel(), pa.array(~known)
            chunks.append(pa.ListArray.from_arrays(offsets, numbers, _VECTORS, mask=nulls))
        return pa.chunked_array(chunks, _VECTORS)


def embed(
    vectors: Location,
    source: InputSettings,
    folder: Location,
    pooling: Pooling,
    column: str,
    engine: Engine,
    keep: Sequence[str] = (),
) -> Result:
    if source.period or source.group_by:
        raise InputError("embed copies every row", "leave out input.period and input.group_by")
    files, pinned = find_input(source, folder), pin(vectors)
    added = VectorColumn(column, partial(load_once, pinned), pooling)

    def work(staged: Location) -> Outcome:
        advice = "choose another with --vector-column"
        written = RowWriter("embed", added, source, staged, keep, advice).copy(files, engine)
        return outcome_of(written, source.name, "rows_without_vector")

    settings = {"input": source.model_dump(mode="json"), **asdict(pooling), "column": column}
    inputs = [file.location for file in files]
    return write_result("embed", folder, pinned, settings, inputs, engine, work)

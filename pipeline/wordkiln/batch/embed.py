"""Adds a column to a data set, with the vector of each row's text.

`VectorColumn` computes it for files, tables and DataFrames. `embed` writes the rows as Parquet.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.batch.added_column import RowWriter, outcome_of
from wordkiln.batch.copied_rows import find_input
from wordkiln.batch.results import JobOutput, load_once, write_result
from wordkiln.config.sections import InputSettings
from wordkiln.config.value_types import Precision
from wordkiln.engines.base import Engine
from wordkiln.errors import Advice, InputError
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Result
from wordkiln.storage.pretrained import Pretrained
from wordkiln.vectors.embeddings import Embeddings, embedder_of, lexicon_of
from wordkiln.vectors.encoders.encoder import Encoder, encode_batch, origin_of, require_weighting
from wordkiln.vectors.formats.embedded_rows import scale_column
from wordkiln.vectors.loading import Pinned, pin
from wordkiln.vectors.pooling import Pooling
from wordkiln.vectors.precision import rounded, stored_form
from wordkiln.vectors.text_vectors import TEXTS_AT_ONCE
from wordkiln.vectors.versions.version import find_version


@dataclass(frozen=True)
class VectorColumn:
    """The column to add. Tasks call it with the texts."""

    name: str
    fetch: Callable[[], Embeddings] | Encoder  # a function gives the vectors inside a task
    pooling: Pooling
    precision: Precision = "float32"

    def __post_init__(self) -> None:
        if isinstance(self.fetch, Encoder):
            require_weighting(self.fetch, self.pooling.weighting)

    @property
    def names(self) -> list[str]:
        return [self.name, scale_column(self.name)] if self.precision == "int8" else [self.name]

    @property
    def width(self) -> int:
        return self.fetch.dim if isinstance(self.fetch, Encoder) else embedder_of(self.fetch()).dim

    @property
    def takes_ids(self) -> bool:
        if isinstance(self.fetch, Encoder):
            return False
        return lexicon_of(self.fetch()).analyser.settings.holds_ids

    def __call__(self, texts: pa.Array) -> list[pa.ChunkedArray]:
        """A vector for each text, or null if it has none. In int8, its scale follows."""
        kind = pa.list_(pa.type_for_alias(self.precision))
        vectors = []
        all_scales = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            matrix, known = self._embed(texts.slice(start, TEXTS_AT_ONCE))
            values, scales = stored_form(rounded(matrix, self.precision))
            offsets = np.concatenate([[0], np.cumsum(known) * matrix.shape[1]]).astype(np.int32)
            nulls = pa.array(~known)
            vectors.append(
                pa.ListArray.from_arrays(offsets, values[known].ravel(), kind, mask=nulls)
            )
            all_scales += [] if scales is None else [pa.array(scales, mask=~known)]
        columns = [pa.chunked_array(vectors, kind), pa.chunked_array(all_scales, pa.float32())]
        return columns[: len(self.names)]

    def has_answer(self, cells: pa.ChunkedArray) -> bool:
        """Whether any text had a known word. With `unknown=zero`, the others have zeros."""
        numbers = cells.drop_null() if self.precision == "int8" else pc.list_flatten(cells)
        return bool(numbers.to_numpy().any())

    def _embed(self, texts: pa.Array) -> tuple[Floats, NDArray[np.bool_]]:
        if not isinstance(self.fetch, Encoder):
            return embedder_of(self.fetch()).embed_batch(texts, self.pooling)
        return encode_batch(self.fetch, texts, self.pooling)


def embed(
    model: Location | Encoder,
    source: InputSettings,
    folder: Location,
    pooling: Pooling,
    column: str,
    engine: Engine,
    keep: Sequence[str] = (),
    precision: Precision = "float32",
) -> Result:
    if source.period or source.group_by:
        raise InputError("embed copies every row", "leave out input.period and input.group_by")
    files = find_input(source, folder)
    keep = [*keep, source.id_column] if keep and isinstance(source.id_column, str) else keep
    if isinstance(model, Encoder):
        origin, layer = origin_of(model)
        added = VectorColumn(column, model, pooling, precision)
    else:
        origin = pinned = pin(model)
        layer = None
        added = VectorColumn(column, partial(load_once, pinned), pooling, precision)

    def work(staged: Location) -> JobOutput:
        advice = Advice("choose another with vector_column=", "choose another with --vector-column")
        written = RowWriter("embed", added, source, staged, keep, advice).copy(files, engine)
        cause = f"{origin.location or origin.name} knows no word of {source.name}"
        refusal = InputError(cause, "check input.column, and that the model suits the texts")
        return outcome_of(written, source.name, "rows_without_vector", refusal)

    settings = {"input": source.model_dump(mode="json"), **asdict(pooling), "column": column}
    settings |= {"precision": precision, "space": _space_of(origin)}
    settings |= {} if layer is None else {"layer": layer}
    inputs = [file.location for file in files]
    return write_result("embed", folder, origin, settings, inputs, engine, work)


def _space_of(model: Pinned | Pretrained) -> str:
    """Name the vector space. Only the vectors of one space can be compared."""
    if isinstance(model, Pretrained):
        return str(model)
    if not model.version_name:
        return ", ".join("{} ({} bytes, time {})".format(*file.identity) for file in model.files)
    version = find_version(model.location)
    if version.settings["model"].get("space") == "teacher":
        return str(version.lineage.stages["teacher"].pretrained)
    return model.version_name

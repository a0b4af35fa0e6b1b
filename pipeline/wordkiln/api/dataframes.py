"""`wordkiln.train` and `wordkiln.embed`, which work in the caller's own Spark session."""

import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from wordkiln import extras
from wordkiln.api.arguments import FRAME_NAME, Frame, GivenSettings, read_arguments
from wordkiln.api.runs import run_stage
from wordkiln.batch.added_column import require_new_column, text_column
from wordkiln.batch.embed import VectorColumn
from wordkiln.batch.results import load_once
from wordkiln.config.sections import InputSettings
from wordkiln.config.value_types import Weighting
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.embeddings import Embeddings, detached, serving_of
from wordkiln.vectors.encoders.encoder import Encoder, encoder_or_vectors
from wordkiln.vectors.loading import load_from, pin
from wordkiln.vectors.text_vectors import Pooling, Unknown

log = logging.getLogger(__name__)


def train(
    data: Frame,
    column: str | None = None,
    *,
    output: Address | None = None,
    settings: GivenSettings = None,
) -> Embeddings:
    """Train on a column of a Spark DataFrame, and leave its session running.

    Args:
        data: The corpus, a row a document.
        column: Text, or lists of strings or integers. By default the obvious one.
        output: The folder for stages and versions. Without one, nothing is kept, and the session
            must be local.
        settings: By dotted name, such as `{"model.dim": 300}`, or the path of a settings file, or
            a list of those. The data counts as changed, unless `input.version` names it.

    Raises:
        InputError: The settings or the data are wrong.
        RefusedError: A gate kept the version from becoming current.
    """
    extras.require("pyspark", "wordkiln.train")
    from wordkiln.engines.spark import frames

    values, frame = read_arguments(frames.require_frame(data, column), settings)
    values["input.column"] = column or values.get("input.column")
    folder = os.fspath(output) if output is not None else values.get("output.folder")
    scratch = (
        tempfile.TemporaryDirectory(prefix="wordkiln-") if folder is None else nullcontext(folder)
    )
    with scratch as place:
        version = run_stage("export", values | {"output.folder": place}, frame)
        vectors = load_from(version.folder, mmap=False, in_context=False)
        if folder is not None:
            return vectors
        if serving_of(vectors).context_model:
            log.warning("train: to get contextual vectors, give an output for load_encoder")
        return detached(vectors)


def embed(
    data: Frame,
    vectors: Embeddings | Encoder | Address,
    column: str | None = None,
    *,
    weighting: Weighting = "mean",
    vector_column: str = "vector",
    unknown: Unknown = "skip",
    normalize: bool = False,
) -> Frame:
    """Add a column of `array<float>` to a Spark DataFrame, with `Embeddings.embed` of each text.

    It is null for a text with no known word, unless `unknown` is `zero`. The path of a contextual
    model gives contextual vectors instead, as `Encoder.embed` does.

    Args:
        data: The texts, with any other columns.
        vectors: `Embeddings`, which are broadcast, or a path that all executors can read. An output
            folder stands for the version that is current now. Each worker loads an `Encoder` once.
        column: Text, or lists of strings or integers. By default the obvious one.
        weighting: `mean`, `tfidf` or `sif`.
        vector_column: The new column's name.
        unknown: With `zero`, an unknown word counts as a vector of zeros, as in Spark ML.
        normalize: Scale each vector to unit length.
    """
    extras.require("pyspark", "wordkiln.embed")
    from wordkiln.engines.spark import frames

    frame = frames.require_frame(data, column)
    pooling = Pooling(weighting, unknown, normalize)
    require_new_column(vector_column, frame.columns, "choose another with vector_column")
    path, to_text = text_column(
        frames.schema_of(frame), InputSettings(table=FRAME_NAME, column=column)
    )
    fetch: Callable[[], Embeddings] | Encoder
    if isinstance(model := encoder_or_vectors(vectors), Encoder):
        fetch = model
    elif isinstance(model, Embeddings):
        fetch = frames.broadcast(frame, detached(model, recommends=False))
    else:
        fetch = partial(load_once, pin(Location.parse(model)))
    added = VectorColumn(vector_column, fetch, pooling)
    return frames.with_vectors(frame, path, added.name, lambda cells: added(to_text(cells)))

"""`wordkiln.embed` and `wordkiln.classify`, which work in the caller's own Spark session."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from wordkiln import extras
from wordkiln.api.arguments import Frame
from wordkiln.batch.added_column import text_column
from wordkiln.batch.copied_rows import require_new_column
from wordkiln.batch.embed import VectorColumn
from wordkiln.batch.results import load_once
from wordkiln.config.sections import FRAME_NAME, InputSettings
from wordkiln.config.value_types import Weighting
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.embeddings import Embeddings, detached
from wordkiln.vectors.encoders.encoder import Encoder, encoder_or_vectors
from wordkiln.vectors.loading import pin
from wordkiln.vectors.pooling import Pooling, Unknown

if TYPE_CHECKING:
    from wordkiln.models.classifier.classifier import Classifier


def embed(
    data: Frame,
    vectors: Embeddings | Encoder | Address,
    column: str | None = None,
    *,
    weighting: Weighting | None = None,
    vector_column: str = "vector",
    unknown: Unknown = "skip",
    normalize: bool | None = None,
) -> Frame:
    """Add a column of `array<float>` to a Spark DataFrame, with `Embeddings.embed` of each text.

    It is null for a text with no known word, unless `unknown` is `zero`. The path of a contextual
    model gives contextual vectors instead, as `Encoder.embed` does.

    Args:
        data: The texts, with any other columns.
        vectors: `Embeddings`, which are broadcast, or a path that all executors can read. An output
            folder stands for the version that is current now. Each worker loads an `Encoder` once.
        column: Text, or lists of strings or integers. By default the obvious one.
        weighting: `mean`, `tfidf`, `centered` or `sif`. By default, as the version records.
        vector_column: The new column's name.
        unknown: With `zero`, an unknown word counts as a vector of zeros, as in Spark ML.
        normalize: Scale each vector to unit length. By default, as the version records.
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
    schema = pa.schema([(added.name, pa.list_(pa.float32()))])
    return frames.with_columns(frame, path, schema, lambda cells: added(to_text(cells)))


def classify(
    data: Frame,
    classifier: "Classifier | Address",
    column: str | None = None,
    *,
    k: int = 1,
    threshold: float = 0.0,
    labels: Sequence[str] = (),
    prefix: str = "predicted_",
) -> Frame:
    """Add columns to a Spark DataFrame, with a classifier's labels for each text.

    They are `predicted_label` and `predicted_probability`. With another `k`, they are the lists
    `predicted_labels` and `predicted_probabilities`. A row without text gets nulls.

    Args:
        data: The texts, with any other columns.
        classifier: A `Classifier`, which is broadcast, or a path that all executors can read.
        column: Text, or lists of tokens. By default the obvious one.
        k: The most labels for a text, or -1 for all.
        threshold: Leave out the labels with a lower probability.
        labels: Add the probability of each of these instead, as `predicted_LABEL`.
        prefix: The start of the new columns' names.
    """
    extras.require("pyspark", "wordkiln.classify")
    from wordkiln.batch import classify as job  # it imports Numba, which `embed` may not need
    from wordkiln.engines.spark import frames
    from wordkiln.models.classifier.classifier import Classifier

    frame = frames.require_frame(data, column)
    request = job.Request(k, threshold, [labels] if isinstance(labels, str) else labels, prefix)
    for name in request.schema.names:
        require_new_column(name, frame.columns, job.NAME_ADVICE)
    path, to_text = text_column(
        frames.schema_of(frame), InputSettings(table=FRAME_NAME, column=column)
    )
    if isinstance(classifier, Classifier):
        request.check(classifier.labels)
        fetch = frames.broadcast(frame, classifier)
    else:
        fetch = partial(job.load_once, pin(Location.parse(classifier)))
        request.check(fetch().labels)
    added = job.LabelColumns(fetch, request)
    return frames.with_columns(frame, path, request.schema, lambda cells: added(to_text(cells)))

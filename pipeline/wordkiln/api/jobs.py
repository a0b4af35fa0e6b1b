"""The batch jobs, for Python and for the command line.

Each writes Parquet files to a folder, and returns its counts.
"""

import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any

from wordkiln.api.arguments import Data, GivenSettings, read_arguments, read_settings
from wordkiln.batch import embed, recommend
from wordkiln.batch import knn as neighbours
from wordkiln.config.loading import require_sections
from wordkiln.config.value_types import Precision, Weighting
from wordkiln.engines.choice import choose_engine
from wordkiln.errors import InputError
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.embeddings import Embeddings
from wordkiln.vectors.encoders.encoder import Encoder, encoder_or_vectors
from wordkiln.vectors.pooling import Pooling, Unknown
from wordkiln.vectors.precision import require_precision
from wordkiln.vectors.queries import item_names
from wordkiln.vectors.recommending import Preferences
from wordkiln.workflow.configuration import build_settings

log = logging.getLogger(__name__)

_USUAL_SIMILARITY = 0.8


def knn(
    vectors: Address,
    output: Address,
    topn: int = 10,
    *,
    queries: Address | None = None,
    approximate: bool = False,
    probes: int | None = None,
    settings: GivenSettings = None,
) -> dict[str, Any]:
    """Write the nearest neighbours of every word or document, as `wordkiln knn` does.

    Args:
        vectors: The path of word vectors, or of a result of `embed_all`.
        queries: A second such path. Its rows are then looked up among the vectors.
        settings: The `run` settings.

    Returns:
        The number of queries as `words`, the `rows` written, and an index's `recall`.
    """
    values = read_settings(settings)
    source = _stored(vectors)
    folder = Location.parse(output)
    others = None if queries is None else _stored(queries)
    require_sections(values, "knn", "run")

    with choose_engine(build_settings(values)) as engine:
        result = neighbours.knn(source, folder, topn, engine, approximate, probes, others)

    counts = "queries {words:,}, rows {rows:,}".format_map(result.counts)
    recall = "" if result.recall is None else f", recall {result.recall:.3f}"
    log.info("knn: %s%s", counts, recall)
    return {**result.counts, "recall": result.recall}


def recommend_all(
    vectors: Address,
    output: Address,
    data: Data | None = None,
    *,
    topn: int = 10,
    exclude: Iterable[str | int] = (),
    candidates: Iterable[str | int] | None = None,
    decay: float | None = None,
    repeats: bool | None = None,
    keep: Sequence[str] = (),
    settings: GivenSettings = None,
) -> dict[str, int]:
    """Write `Embeddings.recommend` for every item, or for every session of `data`.

    Args:
        data: Files or a data frame, with a row for each event or a list for each session.
        keep: The columns to copy, if each row is a session. By default, all.
        settings: The `input` and `run` settings. By default, events are read as in training.
    """
    values, frame = read_arguments(data, settings)
    source = _stored(vectors)
    folder = Location.parse(output)
    require_sections(values, "recommend-all", "input", "run")
    listed = None if candidates is None else item_names(candidates)
    request = recommend.Request(topn, item_names(exclude), listed, Preferences(decay, repeats))
    built = build_settings(recommend.with_training_columns(source, values))

    with choose_engine(built, frame) as engine:
        result = recommend.recommend_all(source, built.input, folder, request, engine, _names(keep))

    summary = "rows {rows:,}, of which {rows_without_known_item:,} have no known item"
    log.info("recommend: %s", summary.format_map(result.counts))
    return result.counts


def embed_all(
    vectors: Address | Encoder,
    output: Address,
    data: Data | None = None,
    *,
    weighting: Weighting | None = None,
    unknown: Unknown = "skip",
    normalize: bool | None = None,
    vector_column: str = "vector",
    precision: Precision = "float32",
    keep: Sequence[str] = (),
    settings: GivenSettings = None,
) -> dict[str, int]:
    """Copy a data set, with `Embeddings.embed` of each row's text, as `wordkiln embed` does.

    Args:
        vectors: A path, or an `Encoder`, which each worker loads once. The path of a contextual
            model gives contextual vectors, as `Encoder.embed` does.
        precision: Also `float16`, or `int8`, which adds a column with each row's scale.
        keep: The columns to copy. By default, all.
        settings: The `input` and `run` settings, such as `{"input.column": "title"}`.
    """
    require_precision(precision)
    values, frame = read_arguments(data, settings)
    require_sections(values, "embed", "input", "run")
    built = build_settings(values)
    pooling = Pooling(weighting, unknown, normalize)
    model = encoder_or_vectors(vectors)
    source = model if isinstance(model, Encoder) else _stored(model)
    folder = Location.parse(output)

    started = time.monotonic()
    with choose_engine(built, frame) as engine:
        result = embed.embed(
            source, built.input, folder, pooling, vector_column, engine, _names(keep), precision
        )

    summary = "rows {rows:,}, of which {rows_without_vector:,} have no known word"
    log.info("embed: %s (%.1f s)", summary.format_map(result.counts), time.monotonic() - started)
    return result.counts


def classify_all(
    classifier: Address,
    output: Address,
    data: Data | None = None,
    *,
    k: int = 1,
    threshold: float = 0.0,
    labels: Sequence[str] = (),
    prefix: str = "predicted_",
    keep: Sequence[str] = (),
    settings: GivenSettings = None,
) -> dict[str, int]:
    """Copy a data set, with the columns of `wordkiln.classify`, as the command `classify` does.

    Args:
        classifier: The path of an output folder, a version or a fastText model.
        keep: The columns to copy. By default, all.
        settings: The `input` and `run` settings, such as `{"input.column": "title"}`.
    """
    from wordkiln.batch import classify  # it imports Numba, which the other jobs may not need
    from wordkiln.models.classifier.classifier import Classifier

    values, frame = read_arguments(data, settings)
    require_sections(values, "classify", "input", "run")
    built = build_settings(values)
    request = classify.Request(k, threshold, _names(labels), prefix)
    if isinstance(classifier, Classifier):
        raise InputError("a job's tasks read the classifier themselves", "give its path")
    model = Location.parse(classifier)
    folder = Location.parse(output)

    started = time.monotonic()
    with choose_engine(built, frame) as engine:
        result = classify.classify(model, built.input, folder, request, engine, _names(keep))

    summary = "rows {rows:,}, of which {unlabelled_rows:,} got no label".format_map(result.counts)
    log.info("classify: %s (%.1f s)", summary, time.monotonic() - started)
    return result.counts


def clean(
    data: Data | None,
    output: Address,
    *,
    removed: Address | None = None,
    keep: Sequence[str] = (),
    settings: GivenSettings = None,
) -> dict[str, int]:
    """Copy a data set without the rows that cleaning removes, as `wordkiln clean` does.

    Args:
        data: Files, a data frame or texts. With None, the settings name the input.
        removed: A second folder, for the removed rows with their reasons.
        keep: The columns to copy. By default, all.
        settings: The `clean`, `input` and `run` settings. With no `clean` setting, the job removes
            near-duplicates at 0.8.

    Returns:
        The number of `rows`, of those `kept`, and of those removed for each reason.
    """
    from wordkiln.batch import clean as job

    values, frame = read_arguments(data, settings)
    require_sections(values, "clean", "clean", "input", "run")
    if values.get("clean.max_repeats") is not None:
        raise InputError("clean never changes a row's lines", "leave out clean.max_repeats")
    built = build_settings(values)
    if not built.clean.removes_documents:
        built = built.with_values({"clean.near_duplicates": _USUAL_SIMILARITY})
    folder = Location.parse(output)
    removed_folder = None if removed is None else Location.parse(removed)

    started = time.monotonic()
    with choose_engine(built, frame) as engine:
        result = job.clean(built, folder, removed_folder, engine, _names(keep))

    summary = "rows {rows:,}, without text {no_text:,}, kept {kept:,}"
    log.info("clean: %s (%.1f s)", summary.format_map(result.counts), time.monotonic() - started)
    return result.counts


def _stored(vectors: Address) -> Location:
    if isinstance(vectors, Embeddings):
        raise InputError("a job's tasks read the vectors themselves", "give their path")
    return Location.parse(vectors)


def _names(columns: Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)

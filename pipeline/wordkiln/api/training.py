"""`wordkiln.train` and `train_classifier`, which go from any data to a model in one call."""

import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from wordkiln.api.arguments import Arguments, Data, GivenSettings, read_arguments, read_settings
from wordkiln.api.runs import run_stage
from wordkiln.errors import InputError, RefusedError
from wordkiln.models.classifier.classifier import Classifier, read_scorer
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.embeddings import Embeddings, detached, serving_of
from wordkiln.vectors.loading import load_from, pin

log = logging.getLogger(__name__)


def train(
    data: Data,
    column: str | int | None = None,
    *,
    output: Address | None = None,
    settings: GivenSettings = None,
) -> Embeddings:
    """Train on files or on data in memory, and return the vectors.

    Args:
        data: A path or several. Or texts, or lists of tokens: in a list, a generator, or a column
            of pandas, Polars or Arrow. Or a data frame of those libraries, or of Spark. Strings in
            a list are paths only if they name files, or if all look like `corpus/a.txt`.
        column: In a table, the column of texts or lists. By default the obvious one.
        output: The folder for stages and versions. Without one, nothing is kept.
        settings: By dotted name, such as `{"model.dim": 300}`, or a preset's name, or the path of a
            settings file, or a list of those.

    Raises:
        InputError: The settings or the data are wrong.
        RefusedError: The model learned nothing, or a gate kept it from becoming current.
    """
    values = _with_column(read_settings(settings), "column", column)
    folder = os.fspath(output) if output is not None else values.get("output.folder")
    if folder is None and values.get("model.kind") == "classifier":
        cause = "train returns word vectors, so the classifier would be lost"
        raise InputError(cause, "call wordkiln.train_classifier, or give an output")
    with _trained(data, values, folder) as version:
        vectors = load_from(version, mmap=False, in_context=False)
        if folder is not None:
            return vectors
        if serving_of(vectors).context_model:
            log.warning("train: to get contextual vectors, give an output for load_encoder")
        return detached(vectors)


def train_classifier(
    data: Data,
    column: str | int | None = None,
    label_column: str | int | None = None,
    *,
    output: Address | None = None,
    settings: GivenSettings = None,
) -> Classifier:
    """Like `train`, for `model.kind = "classifier"`. It returns the classifier.

    Args:
        data: Files or a data frame, with texts and labels. Plain text has `__label__` lines.
        label_column: The column with each row's label, or its list of them. By default the
            obvious one.
    """
    values = _with_column(read_settings(settings), "column", column)
    values = _with_column(values, "label_column", label_column)
    if (kind := values.setdefault("model.kind", "classifier")) != "classifier":
        raise InputError(f"train_classifier cannot train {kind}", "leave out model.kind")
    folder = os.fspath(output) if output is not None else values.get("output.folder")
    with _trained(data, values, folder) as version:
        # Without an output nothing is kept, not even in the cache.
        return Classifier(read_scorer(pin(version), shares=folder is not None))


def _with_column(values: dict[str, Any], key: str, column: str | int | None) -> dict[str, Any]:
    if isinstance(column, Mapping | list):
        place = "second" if key == "column" else "third"
        raise InputError(f"the {place} argument names a column", "give settings as settings=")
    return values if column is None else values | {f"input.{key}": str(column)}


@contextmanager
def _trained(data: Data, values: dict[str, Any], folder: str | None) -> Iterator[Location]:
    """Train, and yield the version's folder. Without an output folder, it is deleted afterwards."""
    arguments = read_arguments(data, values, trains=True)
    if folder is not None:
        yield _train_in(folder, arguments)
        return
    if arguments.values.get("input.paths"):  # a cluster could not reach the temporary folder
        arguments.values["run.engine"] = values.get("run.engine") or "local"
    if not values.get("export.formats"):
        arguments.values["export.formats"] = "parquet"
    with tempfile.TemporaryDirectory(prefix="wordkiln-") as scratch:
        try:
            yield _train_in(scratch, arguments)
        except RefusedError as refusal:
            raise _without_folder(refusal) from None


def _train_in(folder: str, arguments: Arguments) -> Location:
    return run_stage("export", arguments.values | {"output.folder": folder}, arguments.frame).folder


def _without_folder(refusal: RefusedError) -> RefusedError:
    """Word the refusal again, because its version is about to be deleted."""
    failed = (check for check in refusal.result.gates["checks"] if check["passed"] is False)
    reasons = "; ".join(f"{check['rule']} ({check['finding']})" for check in failed)
    error = RefusedError(f"the model fails {reasons}", "give an output to keep it anyway")
    error.result = refusal.result
    return error

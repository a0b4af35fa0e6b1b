"""`wordkiln.train`, which goes from any data to vectors in one call."""

import logging
import os
import tempfile
from collections.abc import Mapping

from wordkiln.api.arguments import Arguments, Data, GivenSettings, read_arguments, read_settings
from wordkiln.api.runs import run_stage
from wordkiln.errors import InputError, RefusedError
from wordkiln.storage.location import Address
from wordkiln.vectors.embeddings import Embeddings, detached, serving_of
from wordkiln.vectors.loading import load_from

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
    values = read_settings(settings)
    if isinstance(column, Mapping | list):
        raise InputError("the second argument names a column", "give settings as settings=")
    if column is not None:
        values["input.column"] = str(column)
    arguments = read_arguments(data, values, trains=True)
    folder = os.fspath(output) if output is not None else values.get("output.folder")
    if folder is not None:
        return _train_in(folder, arguments)

    if arguments.values.get("input.paths"):  # a cluster could not reach the temporary folder
        arguments.values["run.engine"] = values.get("run.engine") or "local"
    if not values.get("export.formats"):
        arguments.values["export.formats"] = "parquet"
    with tempfile.TemporaryDirectory(prefix="wordkiln-") as scratch:
        try:
            vectors = _train_in(scratch, arguments)
        except RefusedError as refusal:
            raise _without_folder(refusal) from None
        if serving_of(vectors).context_model:
            log.warning("train: to get contextual vectors, give an output for load_encoder")
        return detached(vectors)


def _train_in(folder: str, arguments: Arguments) -> Embeddings:
    version = run_stage("export", arguments.values | {"output.folder": folder}, arguments.frame)
    return load_from(version.folder, mmap=False, in_context=False)


def _without_folder(refusal: RefusedError) -> RefusedError:
    """Word the refusal again, because its version is about to be deleted."""
    failed = (check for check in refusal.result.gates["checks"] if check["passed"] is False)
    reasons = "; ".join(f"{check['rule']} ({check['finding']})" for check in failed)
    error = RefusedError(f"the model fails {reasons}", "give an output to keep it anyway")
    error.result = refusal.result
    return error

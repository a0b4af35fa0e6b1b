"""Writes a version: the vectors in each format, their metrics, and the settings behind them."""

import json
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.evaluation.lookup import coverage
from wordkiln.evaluation.suite import Suite
from wordkiln.manifest import FORMAT_VERSION, Artifact
from wordkiln.models import MODELS
from wordkiln.models.base import Tables, TrainedModel
from wordkiln.parts import ChunkReader, Part
from wordkiln.stages.stage import HELD_OUT, Job, Outcome, Stage
from wordkiln.stages.train import open_model
from wordkiln.storage import Location, StoredFile
from wordkiln.training.shards import StoredModel
from wordkiln.vectors.embeddings import Embeddings
from wordkiln.vectors.formats import FORMATS

log = logging.getLogger(__name__)

METRICS, SETTINGS = "metrics.json", "settings.json"


def _evaluation_files(settings: Settings) -> list[StoredFile]:
    Suite.read(settings.evaluation)  # a broken set should stop the run now, not after training
    paths = (*settings.evaluation.similarity, *settings.evaluation.analogies)
    return [Location.parse(path).describe() for path in paths]


def _export(job: Job) -> Outcome:
    task = partial(_write_vectors, job.settings, job.inputs)
    threads = job.cluster.capacity.replica_cores
    try:
        # The sets travel with the task, so executors need not see the user's files.
        work = (job.folder, Suite.read(job.settings.evaluation))
        ((parts, metrics),) = job.cluster.map(task, [work], "export", threads)
        settings = job.settings.model_dump(mode="json", exclude={"output"})
        for name, content in ((METRICS, metrics), (SETTINGS, settings)):
            stamped = {"format_version": FORMAT_VERSION, **content}
            (job.folder / name).write_text(json.dumps(stamped, indent=2, allow_nan=False) + "\n")
            parts.append(Part.written(job.folder, name))
    except BaseException:
        job.folder.remove()
        raise
    if metrics["zero_vectors"]:
        log.warning("export: words with a vector of zeros: %d", metrics["zero_vectors"])
    counts = {"words": metrics["words"], "dimensions": metrics["dimensions"]}
    return Outcome("words {words:,}, dimensions {dimensions}".format_map(counts), parts, counts)


def _write_vectors(
    settings: Settings, inputs: Mapping[str, Artifact], work: tuple[Location, Suite]
) -> tuple[list[Part], dict[str, Any]]:
    folder, suite = work
    model, trained = open_model(settings, inputs["vocabulary"].folder), inputs["train"]
    tables = StoredModel(trained.folder, model.tables(), trained.manifest.parts).load()
    source = inputs[_held_out_stage(settings)]
    held_out = _held_out_metrics(model, tables, source) if isinstance(model, TrainedModel) else None
    embeddings = Embeddings(model.vocabulary.words.to_pylist(), model.embeddings(tables))
    del tables
    zero_vectors = int((~embeddings.vectors.any(axis=1)).sum())
    if zero_vectors == len(embeddings):
        raise InputError(
            f"every {settings.model.kind} vector is zero, because the contexts do not tell the "
            "words apart; lower model.window, or choose another model.kind"
        )

    formats = [FORMATS[name] for name in FORMATS if name in ("parquet", *settings.export.formats)]
    with ThreadPoolExecutor() as pool:
        writes = [pool.submit(each.write, embeddings, folder / each.file_name) for each in formats]
        scores = suite.score(embeddings)
    for write in writes:
        write.result()
    words, dimensions = embeddings.vectors.shape
    metrics: dict[str, Any] = {
        "words": words,
        "dimensions": dimensions,
        "zero_vectors": zero_vectors,
    }
    metrics |= {"held_out": held_out, **scores}
    return [Part.written(folder, each.file_name) for each in formats], metrics


def _held_out_stage(settings: Settings) -> str:
    return MODELS[settings.model.kind].held_out_stage(settings)


def _held_out_metrics(model: TrainedModel, tables: Tables, source: Artifact) -> dict[str, Any]:
    """Its coverage is the share of the held-out tokens that are in the vocabulary, or of cells."""
    parts, counts = source.parts_in(HELD_OUT), source.manifest.counts
    loss = model.held_out_loss(tables, ChunkReader(source.folder).read_all(parts))
    if "cells" in counts:
        unit, known, unknown = "cells", loss.examples, 0
    else:
        unit = "tokens"
        known, unknown = counts["tokens_held_out"], counts["held_out_outside_vocabulary"]
    covered = coverage(known, known + unknown)
    return {"loss": loss.mean, **covered, "unit": unit, "examples": loss.examples}


EXPORT = Stage(
    name="export",
    summary="Write and score the vectors, and make them the current version.",
    run=_export,
    settings=lambda _: ("export", "evaluation"),
    reads=lambda settings: ("vocabulary", _held_out_stage(settings), "train"),
    sources=_evaluation_files,
    publishes=True,
)

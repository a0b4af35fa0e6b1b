"""Writes a version: the vectors in each format, their metrics, and the settings behind them."""

import itertools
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
from wordkiln.models.base import Loss, Tables, TrainedModel
from wordkiln.parts import ChunkReader, Part
from wordkiln.stages.owned_rows import write_owned_rows
from wordkiln.stages.stage import EXAMPLES, HELD_OUT, Job, Outcome, Stage
from wordkiln.stages.train import open_model
from wordkiln.storage import Location, StoredFile
from wordkiln.text import phrases
from wordkiln.training.shards import StoredModel
from wordkiln.vectors.embeddings import Embeddings
from wordkiln.vectors.formats import FORMATS
from wordkiln.vectors.versions import SETTINGS

log = logging.getLogger(__name__)

METRICS = "metrics.json"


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
        ((parts, metrics, stored),) = job.cluster.map(task, [work], "export", threads)
        source = job.inputs[_held_out_stage(job.settings)]
        parts += write_owned_rows(
            stored, source.folder, source.parts_in(EXAMPLES), job.folder, job.cluster
        )
        parts += _copy_phrases(job)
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


def _copy_phrases(job: Job) -> list[Part]:
    if "phrases" not in job.inputs:
        return []
    with (job.folder / phrases.FILE_NAME).create() as stream:
        stream.write((job.inputs["phrases"].folder / phrases.FILE_NAME).read_bytes())
    return [Part.written(job.folder, phrases.FILE_NAME)]


def _write_vectors(
    settings: Settings, inputs: Mapping[str, Artifact], work: tuple[Location, Suite]
) -> tuple[list[Part], dict[str, Any], StoredModel]:
    folder, suite = work
    model, trained = open_model(settings, inputs["vocabulary"].folder), inputs["train"]
    stored = StoredModel(trained.folder, model.tables(), trained.manifest.parts)
    tables, held_out = stored.load(), None
    if isinstance(model, TrainedModel):
        held_out = _held_out_metrics(model, tables, stored, inputs[_held_out_stage(settings)])
    embeddings = Embeddings(model.vocabulary.words.to_pylist(), model.embeddings(tables))
    paths = model.write_files(tables, embeddings, folder)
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
    paths = [each.file_name for each in formats] + paths
    return [Part.written(folder, path) for path in paths], metrics, stored


def _held_out_stage(settings: Settings) -> str:
    return MODELS[settings.model.kind].held_out_stage(settings)


def _held_out_metrics(
    model: TrainedModel, tables: Tables, stored: StoredModel, source: Artifact
) -> dict[str, Any]:
    """The training loss, with fixed draws and nothing learned."""
    parts, reader, loss = source.parts_in(HELD_OUT), ChunkReader(source.folder), Loss()
    seeds = itertools.count()
    for number, part in enumerate(parts):
        with_owned = {**tables, **stored.load_owned(number)}
        for chunk in reader.read_all([part]):
            loss += model.step(with_owned, chunk, 0.0, next(seeds))
    held = source.manifest.details["held_out"]
    return {
        "loss": loss.mean,
        **model.own_metrics(tables, reader.read_all(parts)),
        **coverage(held["known"], held["known"] + held["unknown"]),
        "unit": held["unit"],
        "examples": loss.examples,
    }


def _reads(settings: Settings) -> list[str]:
    with_phrases = ["phrases"] if settings.phrases.enabled else []
    return [*with_phrases, "vocabulary", _held_out_stage(settings), "train"]


EXPORT = Stage(
    name="export",
    summary="Write and score the vectors, and make them the current version.",
    run=_export,
    settings=lambda _: ("export", "evaluation"),
    reads=_reads,
    sources=_evaluation_files,
    publishes=True,
)

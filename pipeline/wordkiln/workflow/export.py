"""Writes a version: the vectors in each format, the model's weights, and their origin."""

import logging
import shutil
from functools import partial
from typing import Any

import numpy as np

from wordkiln.config.sections import CURRENT
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.held_out import WithHeldOut
from wordkiln.corpus.stage import Artifacts, Job, Outcome, Stage
from wordkiln.corpus.stages.cleaning import CLEANING, cleaning_metrics
from wordkiln.corpus.stages.phrases import PHRASES
from wordkiln.corpus.stages.substitution import SUBSTITUTION
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.errors import InputError
from wordkiln.storage.parts import Part
from wordkiln.storage.staging import commit_parts, staging_folder
from wordkiln.text import wordpiece
from wordkiln.training.exported import exported_width
from wordkiln.training.fitted import FittedModel
from wordkiln.training.held_out_loss import measure_held_out
from wordkiln.training.model import is_trained, model_class
from wordkiln.training.model_source import ModelSource
from wordkiln.training.stage import TRAIN
from wordkiln.training.version_files import (
    VersionFiles,
    stage_base_words,
    stage_vectors,
    write_document_vectors,
)
from wordkiln.vectors.alignment import ANCHORS, best_rotation, mean_cosine, shared_rows
from wordkiln.vectors.embeddings import assemble, matrix_of
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.versions.version import METRICS, SETTINGS, ExportResult, Lineage, write_json

log = logging.getLogger(__name__)


def fitted_model(settings: Settings, inputs: Artifacts) -> FittedModel:
    stage = model_class(settings.model.kind).examples_stage()
    model = ModelSource.of(settings.model, inputs)
    inputs[VOCABULARY].require_intact(wordpiece.FILE_NAME)
    phrases = inputs[PHRASES].folder if PHRASES in inputs else None
    examples = stage.examples(inputs[stage])
    held_out = WithHeldOut.of(inputs[stage].manifest).held_out
    files = {
        path: made for source, made in inputs.items() for path in source.files_for_version(made)
    }
    return FittedModel(settings, inputs[TRAIN], model, phrases, examples, held_out, files)


def _export(job: Job) -> Outcome:
    prepare = partial(prepare_export, fitted_model(job.settings, job.inputs), job.base_model)
    fitted, measured = job.engine.run_alone(prepare)
    with staging_folder(job.settings.output.location, job.lease) as staged:
        vectors = stage_vectors(fitted, staged, job.engine)
        metrics = fitted.size_metrics(vectors.zeros) | measured
        if vectors.zeros == metrics["words"]:
            raise InputError(
                f"every {job.settings.model.kind} vector is zero, because the contexts do not "
                "tell the words apart",
                "lower model.window, or choose another model.kind",
            )
        base_words = None
        if job.base_model and keeps_base_words(job.settings):
            base_words = job.engine.run_alone(
                partial(stage_base_words, fitted, job.base_model, staged)
            )
            metrics["words"] += base_words.size
        files = VersionFiles(fitted, vectors, staged, base_words)
        attempts = files.write(job.engine)
        attempts.append((staged, write_document_vectors(fitted, staged, job.engine)))
        job.lease.confirm()
        for folder, written in attempts:
            commit_parts(folder, job.folder, written)
    parts = [part for _, written in attempts for part in written]
    if cleaned := job.inputs.get(CLEANING):
        metrics["clean"] = cleaning_metrics(cleaned.manifest)
    job.lineage.write(job.folder)
    write_json(job.folder / METRICS, metrics)
    settings = {name: keys for name, keys in job.settings.sections().items() if name != "output"}
    settings["text_vectors"] = job.settings.model.text_vectors.model_dump()
    write_json(job.folder / SETTINGS, settings)
    parts += [Part.checksummed(job.folder, name) for name in (Lineage.file_name, SETTINGS)]
    parts.append(Part.written(job.folder, METRICS))
    parts += _copy_version_files(job)
    if metrics["zero_vectors"]:
        log.warning("export: words with a vector of zeros: %d", metrics["zero_vectors"])
    summary = "words {words:,}, dimensions {dimensions}".format_map(metrics)
    if alignment := metrics["alignment"]:
        summary += ", aligned to a mean cosine of {cosine:.3f}".format_map(alignment)
    result = ExportResult(words=metrics["words"], dimensions=metrics["dimensions"], metrics=metrics)
    if base_words:
        result.base_words = base_words.size
        summary += f", words that only the base model has {base_words.size:,}"
    return Outcome(summary, parts, job.inputs[TRAIN].manifest.account, result)


def _copy_version_files(job: Job) -> list[Part]:
    parts = []
    for stage, artifact in job.inputs.items():
        for path in stage.files_for_version(artifact):
            artifact.require_intact(path)
            with (artifact.folder / path).open() as source, (job.folder / path).create() as copy:
                shutil.copyfileobj(source, copy)
            parts.append(Part.checksummed(job.folder, path))
    return parts


def prepare_export(
    fitted: FittedModel, base_model: Pinned | None
) -> tuple[FittedModel, dict[str, Any]]:
    """Measure the held-out loss, and fit the rotation and the shrinkage. Few rows are needed."""
    held_out = measure_held_out(fitted)
    fitted = fitted.post_processed()
    train = fitted.settings.train
    alignment = None
    is_frozen = _adapts(fitted.settings) and not train.base_rate
    if base_model and fitted.settings.export.align is not False and not is_frozen:
        fitted, alignment = _align(fitted, base_model)
    return fitted, {"held_out": held_out, "alignment": alignment}


def _align(fitted: FittedModel, base_model: Pinned) -> tuple[FittedModel, dict[str, Any] | None]:
    """Rotate the model onto the base model's vectors."""
    model = fitted.model
    base = base_model.open_plain()
    record = assemble(Lexicon(model.vocabulary.word_list), fitted.word_rows())
    rows, base_rows = shared_rows(record, base, ANCHORS)
    if not model.estimated_tables[0].vectors_at:
        reason = f"each dimension of {model.settings.kind} stands for a word"
    elif base.dim != exported_width(model, fitted.settings.export):
        reason = f"it has {base.dim} dimensions"
    elif not len(rows):
        reason = "it has no word in common"
    else:
        anchors = np.sort(rows).astype(np.int32)
        targets = matrix_of(base)[base_rows[np.argsort(rows)]]
        aligned = fitted.post_processed(
            best_rotation(fitted.vectors_of(anchors), targets, model.dim)
        )
        cosine = mean_cosine(aligned.vectors_of(anchors), targets)
        return aligned, {"to": base_model.location.name, "words": len(rows), "cosine": cosine}
    log.warning("export: not aligned to %s: %s", base_model.location, reason)
    return fitted, None


def keeps_base_words(settings: Settings) -> bool:
    return _adapts(settings) and settings.train.keep_base_words


def _adapts(settings: Settings) -> bool:
    return settings.train.adapts and is_trained(settings.model)


def _aligns_to(settings: Settings) -> list[str]:
    """Services read the current version, so that is the space to keep, unless the run adapts."""
    start = settings.train.warm_start
    align = settings.export.align
    if start and _adapts(settings):
        return [start]
    return [CURRENT, start or CURRENT] if align or (start and align is None) else []


def _reads(settings: Settings) -> list[Stage]:
    optional = {
        CLEANING: settings.clean.removes_documents,
        SUBSTITUTION: settings.substitution.pairs,
        PHRASES: settings.phrases.enabled,
    }
    model = model_class(settings.model.kind)
    with_files = [stage for stage in model.stages if stage.version_files]
    return [*filter(optional.get, optional), VOCABULARY, *with_files, model.examples_stage(), TRAIN]


EXPORT = Stage(
    name="export",
    summary="Write and score the vectors, and make them current if the gates allow.",
    run=_export,
    revision=7,
    settings=lambda _: ["export"],
    reads=_reads,
    builds_on=_aligns_to,
    disk=lambda sizes: sizes.version_bytes,
    makes_version=True,
)

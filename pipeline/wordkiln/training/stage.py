"""The stage `train`. It hands a trained model to the `Trainer`, and solves any other in a task."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from wordkiln import extras
from wordkiln.config.model_settings import ContextSettings, ModelSettings
from wordkiln.config.sections import TrainSettings
from wordkiln.config.settings import Settings
from wordkiln.config.value_types import LARGEST_WINDOW
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.corpus.examples.sentences import no_contexts_left
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.engines.base import Engine
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, CorpusStatistics
from wordkiln.storage.parts import Part
from wordkiln.training.checkpoint import FitResult
from wordkiln.training.jit_warmup import compile_exchange, compile_step
from wordkiln.training.model import SolvedModel, TrainedModel, is_trained, model_class
from wordkiln.training.model_source import ModelSource
from wordkiln.training.stored_model import cut_into_shards, write_shards
from wordkiln.training.trainer import Trainer
from wordkiln.training.warm_start import (
    ADOPTION_SETTINGS,
    WarmStart,
    inherits_tables,
    require_adoption,
)
from wordkiln.vectors.versions.version import read_version

log = logging.getLogger(__name__)


def examples_stage(settings: Settings) -> Stage:
    """Return the stage whose examples this run trains on."""
    return model_class(settings.model.kind).training_stage(settings)


def _fit(job: Job) -> Outcome:
    settings = job.settings
    encoded = job.inputs[VOCABULARY]
    source = ModelSource.of(settings.model, job.inputs)
    model = source.open()
    for warning in [*model.check(), *_warnings_on_long_lines(settings.model, encoded)]:
        log.warning("train: %s", warning)

    stage = examples_stage(settings)
    examples = stage.examples(job.inputs[stage])
    statistics = job.inputs[stage].manifest.account
    if is_trained(settings.model):
        return _train(job, source, examples, statistics)
    return _solve(job, source, examples, statistics)


def _train(
    job: Job, source: ModelSource, examples: Examples, statistics: CorpusStatistics
) -> Outcome:
    """Train in rounds, and summarise their history."""
    model: TrainedModel = source.open()
    train = job.settings.train
    warm = _plan_warm_start(job, model)
    if warm:
        train = train.model_copy(update={"epochs": warm.epochs})
    trainer = Trainer(
        model=model,
        source=source,
        settings=train,
        examples=examples,
        folder=job.folder,
        engine=job.engine,
        lease=job.lease,
        warm=warm,
    )
    final = trainer.run()

    history = final.history
    losses = [record.loss for record in history if record.loss is not None]
    if not losses:
        raise no_contexts_left("train")
    counts: dict[str, Any] = {
        **final.counts,
        "epochs": train.epochs,
        "rounds": len(history),
        "tokens": sum(record.tokens for record in history),
        "examples": sum(record.examples for record in history),
        "bytes_uploaded": sum(record.bytes_uploaded for record in history),
    }
    result = FitResult(plan=final.plan, history=history, **counts)
    start = f"from {losses[0]:.4f} to " if len(losses) > 1 else ""
    used = {
        "train.replicas": final.plan.replicas,
        "train.threads": trainer.threads(final.plan),
        "train.learning_rate": float(f"{final.plan.starting_rate:.6g}"),
    }
    return Outcome(f"loss {start}{losses[-1]:.4f}", final.parts, statistics, result, used)


def _plan_warm_start(job: Job, model: TrainedModel) -> WarmStart | None:
    if job.base_model:
        return WarmStart.plan(job.base_model, model, job.settings, job.lineage)
    train = job.settings.train
    if train.warm_start:
        log.info("train: there is no current version yet, so this run starts cold")
    elif train.keep_base_words or train.base_rate < 1:
        log.warning("train: train.keep_base_words and train.base_rate need train.warm_start")
    return None


def _solve(
    job: Job, source: ModelSource, examples: Examples, statistics: CorpusStatistics
) -> Outcome:
    """Compute the model from all its examples, in one task."""
    kind = source.settings.kind
    train = job.settings.train
    if train.warm_start:
        log.warning("train: %s is computed directly, with no warm start", kind)
    task = partial(_solve_and_write, source, examples, train.seed, job.folder)
    shards = job.engine.run_alone(task, "train")
    entries = sum(part.examples for part in examples.parts)
    result = FitResult.model_validate({"examples": entries})
    return Outcome(f"{kind} from {entries:,} entries", shards, statistics, result)


def _solve_and_write(
    source: ModelSource, examples: Examples, seed: int, folder: Location
) -> list[Part]:
    model: SolvedModel = source.open()
    matrix = partial(examples.read, [*examples.passes[0], *examples.held_out])
    tables = model.solve(matrix, seed)
    written = write_shards(folder, 0, cut_into_shards(model.tables()), tables)
    return list(written.values())


def _warnings_on_long_lines(model: ModelSettings, encoded: Artifact) -> list[str]:
    lines = VocabularyResult.of(encoded.manifest).lines_over_largest_window
    if not lines or not isinstance(model, ContextSettings):
        return []
    if (model.window, model.radius) != ("all", LARGEST_WINDOW):
        return []
    return [f"in the {lines} longest lines, a window reaches only {LARGEST_WINDOW} tokens each way"]


def _settings(settings: Settings) -> list[str]:
    """Name the settings that affect the result."""
    names = [f"model.{key}" for key in type(settings.model).model_fields]
    if not is_trained(settings.model):
        return [*names, "train.seed"]
    names += [f"train.{key}" for key in TrainSettings.model_fields if key != "memory_mb"]
    if settings.train.memory_mb:  # a limit may shorten the rounds
        names.append("train.memory_mb")
    return names


def _builds_on(settings: Settings) -> list[str]:
    start = settings.train.warm_start
    return [start] if start and is_trained(settings.model) else []


def _settings_with(settings: Settings, base_model: Location) -> Sequence[str]:
    """Name the further settings that affect a warm start from this base model."""
    if inherits_tables(settings.model, settings.train, read_version(base_model)):
        return ()
    require_adoption(settings.model, base_model)
    return ADOPTION_SETTINGS


def _check(settings: Settings, engine: Engine) -> None:
    """Require the model's optional modules. Only the executors need them, so a task looks."""
    kind = settings.model.kind
    if modules := model_class(kind).optional_modules:
        engine.map(partial(extras.require, feature=kind), modules)


def _warm_up(settings: Settings) -> None:
    if is_trained(settings.model):
        compile_step(settings.model)
        if (settings.train.replicas or 1) > 1:
            compile_exchange()


TRAIN = Stage(
    name="train",
    summary="Train the model, or resume from its last round.",
    run=_fit,
    revision=6,
    model_revision=lambda settings: model_class(settings.model.kind).revision,
    settings=_settings,
    reads=lambda settings: [VOCABULARY, examples_stage(settings)],
    builds_on=_builds_on,
    check=_check,
    settings_with=_settings_with,
    warm_up=_warm_up,
    disk=lambda sizes: sizes.checkpoint_bytes,
)

"""Fits the model that the settings name."""

import logging
from collections.abc import Sequence

from wordkiln import extras
from wordkiln.config.model_settings import ContextSettings
from wordkiln.config.settings import Settings
from wordkiln.config.value_types import LARGEST_WINDOW
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.engines.base import Engine
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact
from wordkiln.training.fitters import fitter_for
from wordkiln.training.model import model_class
from wordkiln.training.model_source import ModelSource
from wordkiln.training.warm_start import ADOPTION_SETTINGS, inherits_tables, require_adoption
from wordkiln.vectors.versions.version import read_version

log = logging.getLogger(__name__)


def examples_stage(settings: Settings) -> Stage:
    """The stage whose examples this run trains on."""
    return model_class(settings.model.kind).training_stage(settings)


def _fit(job: Job) -> Outcome:
    settings, encoded = job.settings, job.inputs[VOCABULARY]
    source = ModelSource.of(settings.model, encoded.folder)
    model = source.open()
    for warning in [*model.check(), *_on_long_lines(settings, encoded), *model.advice(settings)]:
        log.warning("train: %s", warning)
    stage = examples_stage(settings)
    fit = fitter_for(settings).fit(model, source, stage.examples(job.inputs[stage]), job)
    return Outcome(fit.summary, fit.shards, job.inputs[stage].manifest.account, fit.result)


def _on_long_lines(settings: Settings, encoded: Artifact) -> list[str]:
    lines = VocabularyResult.of(encoded.manifest).lines_over_largest_window
    takes_lines = isinstance(settings.model, ContextSettings) and settings.model.window == "all"
    if not lines or not takes_lines:
        return []
    return [f"in the {lines} longest lines, a window reaches only {LARGEST_WINDOW} tokens each way"]


def _settings(settings: Settings) -> list[str]:
    own = (f"model.{key}" for key in type(settings.model).model_fields)
    return [*own, *fitter_for(settings).settings(settings)]


def _warm_start(settings: Settings) -> list[str]:
    start = settings.train.warm_start
    return [start] if start and fitter_for(settings).warm_starts else []


def _settings_with(settings: Settings, base_model: Location) -> Sequence[str]:
    if inherits_tables(settings, read_version(base_model)):
        return ()
    require_adoption(settings, base_model)
    return ADOPTION_SETTINGS


def _check(settings: Settings, engine: Engine) -> None:
    """Only the executors need a model's libraries."""
    if needed := model_class(settings.model.kind).library:
        engine.map(lambda _: extras.require(needed, f"model.kind = {settings.model.kind}"), [None])


TRAIN = Stage(
    name="train",
    summary="Train the model, or resume from its last round.",
    run=_fit,
    revision=5,
    settings=_settings,
    reads=lambda settings: [VOCABULARY, examples_stage(settings)],
    builds_on=_warm_start,
    check=_check,
    settings_with=_settings_with,
    warm_up=lambda settings: fitter_for(settings).warm_up(settings),
    disk=lambda sizes: sizes.checkpoint_bytes,
)

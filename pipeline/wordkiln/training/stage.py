"""Fits the model that the settings name."""

import logging
from collections.abc import Sequence

from wordkiln.config.settings import Settings
from wordkiln.config.value_types import LARGEST_WINDOW
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.engines.base import Engine
from wordkiln.models.counts.cooccurrence_stage import COOCCURRENCE
from wordkiln.models.doc2vec.documents_stage import DOCUMENTS
from wordkiln.models.losses.predictive import WindowSettings
from wordkiln.models.losses.windows import Windows
from wordkiln.models.text_tables.targets_stage import TARGETS
from wordkiln.models.text_tables.text_pairs_stage import TEXT_PAIRS
from wordkiln.models.word2vec.pairs_stage import PAIRS
from wordkiln.storage.location import Location
from wordkiln.training.fitters import FitJob, fitter_for
from wordkiln.training.model_source import ModelSource
from wordkiln.training.warm_start import ADOPTION_SETTINGS, inherits_tables, require_adoption
from wordkiln.vectors.encoders.transformer import require_extra
from wordkiln.vectors.versions.version import read_version
from wordkiln.workflow.configuration import MODELS, build_settings

log = logging.getLogger(__name__)

_SMALL_CORPUS = 3_000_000  # tokens


def usual_examples_stage(settings: Settings) -> Stage:
    """The stage that stores the model's default kind of examples, and its held-out ones."""
    usual = MODELS[settings.model.kind].examples[0]
    stages = (VOCABULARY, COOCCURRENCE, DOCUMENTS, TARGETS, TEXT_PAIRS)
    return next(stage for stage in stages if stage.chunks is usual)


def examples_stage(settings: Settings) -> Stage:
    takes_pairs = settings.pairs.stored and Windows in MODELS[settings.model.kind].examples
    return PAIRS if takes_pairs else usual_examples_stage(settings)


def _fit(job: Job) -> Outcome:
    settings, encoded, source = job.settings, job.inputs[VOCABULARY], examples_stage(job.settings)
    model_source = ModelSource.of(settings.model, encoded.folder)
    model, examples = model_source.open(), source.examples(job.inputs[source])
    for warning in model.check():
        log.warning("train: %s", warning)
    long_lines = VocabularyResult.of(encoded.manifest).lines_over_largest_window
    if settings.model.window == "all" and long_lines:
        log.warning(
            "train: in the %d longest lines, a window reaches only %d tokens each way",
            *(long_lines, LARGEST_WINDOW),
        )
    _point_to_small_preset(settings, VocabularyResult.of(encoded.manifest).tokens)
    start = (job.base_model, job.lineage)
    fit = FitJob(settings, model_source, examples, *start, job.folder, job.engine, job.lease)
    summary, parts, result = fitter_for(settings).fit(model, fit)
    return Outcome(summary, parts, job.inputs[source].manifest.account, result)


def _point_to_small_preset(settings: Settings, tokens: int) -> None:
    """Only if the user has changed none of the settings that the preset raises."""
    names = ("model.window", "model.subsample", "train.epochs")
    is_untuned = settings.select(*names) == build_settings({}).select(*names)
    is_like_skipgram = isinstance(settings.model, WindowSettings) and not settings.train.warm_start
    if tokens < _SMALL_CORPUS and is_untuned and is_like_skipgram:
        preset = "events" if settings.input.group_by else "small"
        log.warning(
            "train: the defaults suit a corpus far larger than these %s tokens; start from the "
            "preset that `wordkiln init %s` prints",
            *(f"{tokens:,}", preset),
        )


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
    if needed := MODELS[settings.model.kind].library:
        engine.map(lambda _: require_extra(settings.model.kind, needed), [None])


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
    disk=lambda sizes: sizes.footprint.checkpoints,
)

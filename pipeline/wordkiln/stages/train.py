"""Trains the model that the settings name."""

import logging
from dataclasses import asdict
from functools import partial

from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.models import MODELS
from wordkiln.models.base import Model
from wordkiln.parts import by_folder
from wordkiln.stages.stage import EXAMPLES, Job, Outcome, Stage
from wordkiln.storage import Location
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.windows import NO_WINDOWS
from wordkiln.training.trainer import Examples, Trainer

log = logging.getLogger(__name__)


def open_model(settings: Settings, vocabulary_folder: Location) -> Model:
    return MODELS[settings.model.kind](settings, Vocabulary.read(vocabulary_folder))


def _examples_stage(settings: Settings) -> str:
    return MODELS[settings.model.kind].examples_stage(settings)


def _train(job: Job) -> Outcome:
    make_model = partial(open_model, job.settings, job.inputs["vocabulary"].folder)
    for warning in make_model().warnings():
        log.warning("train: %s", warning)
    source = job.inputs[_examples_stage(job.settings)]
    examples = Examples(source.folder, by_folder(source.manifest.parts, EXAMPLES))
    final = Trainer(make_model, job.settings.train, examples, job.folder, job.cluster).run()
    losses = [record.loss for record in final.history if record.loss is not None]
    if not losses:
        raise InputError(f"train: {NO_WINDOWS}")
    counts = {
        "rounds": len(final.history),
        "tokens": sum(record.tokens for record in final.history),
        "examples": sum(record.examples for record in final.history),
    }
    details = {"plan": asdict(final.plan), "history": [asdict(each) for each in final.history]}
    return Outcome(f"loss from {losses[0]:.4f} to {losses[-1]:.4f}", final.parts, counts, details)


TRAIN = Stage(
    name="train",
    summary="Train the model, or resume from its last round.",
    run=_train,
    settings=("model", "train"),
    reads=lambda settings: ("vocabulary", _examples_stage(settings)),
)

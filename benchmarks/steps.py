"""A model, its tables and its chunks in this process, for timing steps without Spark."""

import numpy as np

from wordkiln.config.loading import read_assignments
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.kernels.table_layout import padded
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Manifest
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.model import TrainedModel, build_model
from wordkiln.training.tables import Tables
from wordkiln.workflow.configuration import build_settings

STAGE_HELP = "the folder that `wordkiln vocabulary` prints"


def read_chunks(stage: Location) -> list[SentenceChunk]:
    if not (manifest := Manifest.read(stage)):
        raise SystemExit(f"error: {stage} is not {STAGE_HELP}")
    examples = Examples(stage, SentenceChunk, manifest.parts)
    return list(examples.read(examples.passes[0]))


def untrained(stage: Location, assignments: list[str]) -> tuple[TrainedModel, Tables, float]:
    """With its learning rate."""
    settings, random = build_settings(read_assignments(assignments)), np.random.default_rng(0)
    model = build_model(settings.model, Vocabulary.read(stage))
    tables = {each.name: padded(each.initial_values(each.rows, random)) for each in model.tables()}
    return model, tables, settings.train.learning_rate

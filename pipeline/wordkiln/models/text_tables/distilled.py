"""A static table, fitted so that the mean of a text's rows matches a transformer's vector.

The stage `teacher` runs the transformer, and `targets` makes the examples and the first table.
"""

import numpy as np

from wordkiln.kernels.text_means import fit_directions
from wordkiln.models.text_tables.targets_stage import TARGETS, TextTargets
from wordkiln.models.text_tables.teacher_stage import TEACHER
from wordkiln.models.text_tables.text_table import DistilledSettings, TextTable
from wordkiln.training.model import Loss
from wordkiln.training.tables import Tables


class Distilled(TextTable):
    """Turns the mean of each text's rows toward the teacher's vector. The loss is 1 - cosine."""

    settings_class = DistilledSettings
    stages = (TEACHER, TARGETS)

    def loss_limit(self) -> float:
        return 2.0

    def step(self, tables: Tables, chunk: TextTargets, rate: float, seed: int) -> Loss:
        order = np.random.default_rng(seed).permutation(len(chunk.targets)).astype(np.int32)
        offsets, tokens = chunk.texts
        loss = fit_directions(tables["word"], offsets, tokens, chunk.targets, order, rate)
        return Loss(loss, len(order))

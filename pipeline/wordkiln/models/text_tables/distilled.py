"""A static table, fitted so that the mean of a text's rows matches a transformer's vector.

The stage `teacher` runs the transformer, and `targets` makes the examples and the first table.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from wordkiln.config.value_types import Number, Path
from wordkiln.kernels.text_means import fit_directions
from wordkiln.models.text_tables.text_table import TextTable, TextTableSettings
from wordkiln.models.text_tables.text_targets import TextTargets
from wordkiln.training.model import Loss
from wordkiln.training.tables import Tables


class DistilledSettings(TextTableSettings):
    defaults = {
        "model.dim": 256,
        "export.formats": ("parquet",),  # and model2vec; the others cannot hold the tokenizer
        "tokenize.kind": "wordpiece",
        "train.epochs": 8,
        "train.learning_rate": 0.2,
    }
    keeps_words_of = "tokenizer"

    teacher: Path = "sentence-transformers/all-MiniLM-L6-v2"
    """The transformer to distil: a folder, or `hf://OWNER/MODEL`, which may end in `@REVISION`."""
    sample_mb: Number = Field(default=20, ge=0.001, le=1000)
    """How much of the corpus the teacher reads. It takes nearly all of a run's time."""
    sample_unit: Literal["line", "sentence"] | None = None
    """The teacher's texts. Default: lines, or sentences if it reads under 1/3 of the corpus."""

    @property
    def tokenizer_model(self) -> str:
        return self.teacher


class Distilled(TextTable):
    settings_class = DistilledSettings
    examples = (TextTargets,)

    def loss_limit(self) -> float:
        return 2.0

    def step(self, tables: Tables, chunk: TextTargets, rate: float, seed: int) -> Loss:
        order = np.random.default_rng(seed).permutation(len(chunk.targets)).astype(np.int32)
        return Loss(
            fit_directions(tables["word"], *chunk.texts, chunk.targets, order, rate), len(order)
        )

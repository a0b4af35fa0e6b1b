"""GloVe (Pennington et al. 2014): vectors whose products fit the logarithms of co-occurrences."""

import math

import numpy as np
from pydantic import Field

from wordkiln.config.model_settings import FixedContextSettings
from wordkiln.config.sections import ExportSettings
from wordkiln.config.value_types import Number
from wordkiln.kernels.glove import train_entries
from wordkiln.models.counts.cooccurrence_stage import COOCCURRENCE, Cooccurrences
from wordkiln.training.model import Loss, Scheduling, TrainedModel
from wordkiln.training.tables import State, Table, Tables


class GloVeSettings(FixedContextSettings):
    defaults = {
        "model.window": 10,
        "train.epochs": 15,  # at any size; on a small corpus, more only fit its noise
        "train.learning_rate": 0.125,
        "export.vector": "sum",
        "export.formats": (*ExportSettings().formats, "glove_text"),
    }
    takes = ("export.vector",)
    text_weighting = "sif"  # all its vectors share a large common direction

    x_max: Number = Field(default=10, gt=0, le=1e12)
    """In GloVe, a co-occurrence entry with at least this count has full weight."""
    weight_exponent: Number = Field(default=0.75, ge=0, le=2)
    """GloVe's α. An entry with a smaller count has the weight (count / x_max) to this power."""


class GloVe(TrainedModel):
    """Fits word and context vectors to the entries of the co-occurrence matrix."""

    settings: GloVeSettings
    settings_class = GloVeSettings
    stages = (COOCCURRENCE,)
    objective = ("cooccurrence.symmetric", "cooccurrence.weights")
    # A file holds whole rows of the matrix, so replicas then share only contexts.
    scheduling = Scheduling(dealing="by_file")

    def tables(self) -> list[Table]:
        # A row is the vector, its bias, and AdaGrad's sum of squares for each of the two.
        return [
            Table(
                name,
                rows=len(self.vocabulary),
                columns=self.dim + 3,
                spread=0.5 / self.dim,
                state=State(2, "summed"),
            )
            for name in ("word", "context")
        ]

    def working_rows(self, table: Table, fraction: float) -> float:
        return self.words_in(fraction, copies=2 * self.settings.radius)  # a token's entries

    def loss_limit(self) -> float:
        """Return the largest untrained loss of an entry. Steps are clipped, so that will do."""
        largest_count = 2.0 * self.settings.radius * int(self.vocabulary.counts[0])
        return math.log(largest_count) ** 2 / 2

    def step(self, tables: Tables, chunk: Cooccurrences, rate: float, seed: int) -> Loss:
        settings = self.settings
        words, contexts, counts = chunk
        logs = np.log(counts)
        # min(1, (X / x_max)^α), from the logarithm
        weights = np.exp(settings.weight_exponent * np.minimum(logs - math.log(settings.x_max), 0))
        word = tables["word"]
        context = tables["context"]
        loss = train_entries(word, context, self.dim, words, contexts, logs, weights, rate)
        return Loss(loss, len(words))

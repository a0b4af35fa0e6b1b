"""The neural language model of Bengio et al. (2003).

With x the vectors of the previous words side by side, the scores of the next word are

    y = b + W x + U tanh(d + H x)

That is an output layer with the rows [U b W] on the features z = [tanh(d + H x), 1, x], so any loss
can be used. The loss gives the step δ on z, and the chain rule gives the rest:

    e = δ_tanh · (1 - tanh²),    [H d] += e [x 1],    x += δ_x + Hᵀ e
"""

from functools import cached_property, partial

import numpy as np
from pydantic import Field

from wordkiln.arrays import Floats, Ids
from wordkiln.config.model_settings import FixedContextSettings
from wordkiln.config.value_types import Integer, Number
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.kernels.bags import add_to_bags
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.models.language.predictor import Scorer, WordPredictor
from wordkiln.models.losses import LOSSES
from wordkiln.models.losses.base import LossSettings, Output, Update
from wordkiln.models.losses.predictive import PredictiveModel
from wordkiln.models.losses.windows import Windows
from wordkiln.text.token_ids import Sentences
from wordkiln.training.model import Loss, Scheduling
from wordkiln.training.tables import Table, Tables

_BATCH = 128
_SPREAD = 0.1
# All examples in a batch update the same hidden weights, so those use this fraction of the rate.
HIDDEN_RATE = 0.2


class NplmSettings(LossSettings, FixedContextSettings):
    # The usual 5 epochs are best at any size. With more, it learns a small corpus by heart.
    defaults = {
        "vocabulary.min_count": 5,  # the model learns the symbol for unknown words from the rest
        "model.window": 4,
        "model.dim": 64,
        "model.negatives": 47,
        "train.learning_rate": 0.03,
    }

    hidden: Integer = Field(default=127, ge=1, le=4096)
    """The number of hidden units in `nplm`."""
    direct: bool = False
    """In `nplm`, also connect the word vectors directly to the output layer."""
    weight_decay: Number = Field(default=0, ge=0, le=0.1)
    """In `nplm`, each example shrinks all weights except biases by this times the learning rate."""


class Nplm(WordPredictor, PredictiveModel):
    """Predicts a word from the `model.window` words before it, through one hidden layer."""

    settings: NplmSettings
    settings_class = NplmSettings
    layout = (*PredictiveModel.layout, "window", "hidden", "direct")
    # The hidden layers of replicas drift apart quickly.
    scheduling = Scheduling(merge_frequency=16)

    @cached_property
    def output(self) -> Output:
        settings = self.settings
        counts = self.vocabulary.symbol_counts
        features = settings.hidden + 1 + settings.direct * self._inputs
        return LOSSES[settings.loss](settings, counts, features, knows_frequencies=True)

    def tables(self) -> list[Table]:
        symbols = self.edge + 1
        hidden = self.settings.hidden
        spread = (3 / self._inputs) ** 0.5
        inputs = tuple(range(0, self._inputs, self.dim))
        direct = tuple(hidden + 1 + first for first in inputs if self.settings.direct)
        return [
            Table("word", symbols, self.dim, spread=_SPREAD),
            Table("hidden", hidden, self._inputs + 1, spread, dense=True, vectors_at=inputs),
            Table("context", symbols, self.output.columns, vectors_at=direct),
        ]

    def step(self, tables: Tables, chunk: SentenceChunk, rate: float, seed: int) -> Loss:
        histories, words = self.histories(chunk.all_words(self.unknown))
        random = np.random.default_rng(seed)
        order = random.permutation(len(words))
        total = 0.0
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            draw = int(random.integers(2**63))
            total += self._learn(tables, histories[batch], words[batch], rate, draw)
        self._decay(tables, rate * len(words))
        return Loss(total, len(words))

    def histories(self, lines: Sentences) -> tuple[Ids, Ids]:
        """Return the preceding words of each word and line end, and the symbols to predict."""
        back = np.arange(self.settings.radius, 0, -1)
        words = np.insert(lines.words, lines.offsets[1:], self.edge)
        places = np.arange(len(words))
        starts = np.repeat(lines.offsets[:-1] + np.arange(len(lines.lengths)), lines.lengths + 1)
        earlier = places[:, None] - back
        histories = np.where(earlier >= starts[:, None], words[np.maximum(earlier, 0)], self.edge)
        return histories.astype(np.int32), words

    def log_probabilities(self, tables: Tables, histories: Ids) -> Floats:
        """Return ln P(symbol | history), of shape (histories, symbols)."""
        return self.output.log_probabilities(self._forward(tables, histories)[1], tables["context"])

    def scorer(self, tables: Tables) -> Scorer:
        probabilities = partial(self.log_probabilities, tables)
        return Scorer(lambda lines: self.histories(lines)[0], probabilities, self.edge)

    def word_vectors(self, tables: Tables) -> Floats:
        return super().word_vectors(tables)[: len(self.vocabulary)]

    @property
    def _needs_all_words(self) -> bool:
        return super()._needs_all_words or self.settings.weight_decay > 0  # every row decays

    @property
    def _inputs(self) -> int:
        """The number of inputs of the hidden layer."""
        return self.settings.radius * self.dim

    def _forward(self, tables: Tables, histories: Ids) -> tuple[Floats, Floats]:
        """Return x, and z in the padded layout that the output layer needs."""
        units = self.settings.hidden
        inputs = self._inputs
        x = tables["word"][histories, : self.dim].reshape(len(histories), inputs)
        z = allocate_rows(len(x), self.output.columns)
        hidden = tables["hidden"]
        z[:, :units] = np.tanh(x @ hidden[:, :inputs].T + hidden[:, inputs])
        z[:, units] = 1
        if self.settings.direct:
            z[:, units + 1 : self.output.columns] = x
        return x, z

    def _learn(self, tables: Tables, histories: Ids, words: Ids, rate: float, seed: int) -> float:
        """Take one step on a batch, by the formulas above. Return its summed loss."""
        units = self.settings.hidden
        inputs = self._inputs
        hidden = tables["hidden"]
        x, z = self._forward(tables, histories)
        before = z.copy()
        rows = np.arange(histories.size + 1, dtype=np.int32)
        windows = Windows(words, rows[: len(words) + 1], rows[: len(words)])
        loss = self.output.from_mean(Update(z, tables["context"], rate, seed), windows)

        z -= before
        error = z[:, :units] * (1 - before[:, :units] ** 2)
        change = error @ hidden[:, :inputs]
        if self.settings.direct:
            change += z[:, units + 1 : self.output.columns]
        error *= HIDDEN_RATE
        hidden[:, :inputs] += error.T @ x
        hidden[:, inputs] += error.sum(axis=0)
        rates = np.full(histories.size, rate, np.float32)
        add_to_bags(tables["word"], rows, histories.ravel(), change.reshape(-1, self.dim), rates)
        return loss

    def _decay(self, tables: Tables, summed_rates: float) -> None:
        """Apply weight decay once per chunk, because updating all weights per batch is slow."""
        settings = self.settings
        if settings.weight_decay and summed_rates:
            kept = np.exp(-settings.weight_decay * summed_rates)
            bias_columns = {"word": self.dim, "hidden": self._inputs, "context": settings.hidden}
            for name, bias in bias_columns.items():
                factors = np.full(tables[name].shape[1], kept, np.float32)
                factors[bias : bias + 1] = 1
                np.multiply(tables[name], factors, out=tables[name])

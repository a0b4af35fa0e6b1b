"""The interface of a loss. Predictive models differ only in the input rows that they give it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.config.model_settings import ContextSettings
from wordkiln.config.value_types import Integer, Number
from wordkiln.models.losses.windows import Windows
from wordkiln.training.model import NoisePool

Bags = tuple[Counts, Ids]  # (offsets, rows), where a word's input is the mean of several rows


class LossSettings(ContextSettings):
    # This many windows use each set of noise words, whose rows then enter the cache only once.
    noise_uses: ClassVar[int] = 8

    loss: Literal["negative", "hierarchical", "softmax"] = "negative"
    """The loss of a predictive model: negative sampling, hierarchical softmax or exact softmax."""
    negatives: Integer = Field(default=5, ge=1, le=100)
    """The number of noise words for each window, in negative sampling."""
    noise_exponent: Number = Field(default=0.75, ge=-2, le=2)
    """Negative sampling draws noise words in proportion to their count to this power."""


class Update(NamedTuple):
    """The two tables that a step changes in place, from `allocate_rows`, with its rate and seed."""

    inputs: Floats
    outputs: Floats
    rate: float
    seed: int
    documents: tuple[Floats, Ids] | None = None  # a table, and its row in each window's mean
    frozen: bool = False  # if so, only the documents' table is updated


@dataclass
class Output(ABC):
    """A model's output layer: a row for each word, and the loss of predicting one with them."""

    settings: LossSettings
    counts: Counts
    columns: int
    # For a language model, the scores may include the log frequencies of the words.
    knows_frequencies: bool = False
    # Whether each row belongs to a word. Only then does it keep its meaning in another vocabulary.
    rows_are_words: ClassVar[bool] = True
    # Whether a prediction scores every word, so that no replica can do with fewer rows.
    needs_all_words: ClassVar[bool] = False

    def check(self, words: int) -> None:  # noqa: B027 (most losses take any vocabulary)
        """Raise if this loss cannot work with a vocabulary of this size."""

    def restricted(self, words: Ids, noise: NoisePool | None) -> tuple[Self, Ids]:
        """Restrict the layer to these words, numbered from 0. Also return the rows it needs."""
        return replace(self, counts=self.counts[words]), words

    def working_rows(self, words: float) -> float:
        """Bound the rows that predicting so many distinct words needs."""
        return len(self.counts)

    def rows_scored(self) -> float:
        """Estimate the rows that one prediction scores."""
        return len(self.counts)

    @abstractmethod
    def untrained_loss(self) -> float:
        """Return the largest loss of one prediction while the output rows are zero."""

    @abstractmethod
    def from_each(self, update: Update, windows: Windows, bags: Bags | None = None) -> float:
        """Step on each pair of a centre and a context, and return their summed loss."""

    @abstractmethod
    def from_mean(self, update: Update, windows: Windows) -> float:
        """Step on each centre, predicted from the mean of its contexts. Return the summed loss."""

    @abstractmethod
    def log_probabilities(self, inputs: Floats, outputs: Floats) -> Floats:
        """Return ln P(word | input), of shape (inputs, words)."""

    def word_vectors(self, outputs: Floats) -> Floats:
        """Return, for each word, the direction in which an input makes it more likely."""
        return outputs


def log_softmax(scores: Floats) -> Floats:
    """Apply log-softmax to each row, in place."""
    scores -= scores.max(axis=1, keepdims=True)
    scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
    return scores

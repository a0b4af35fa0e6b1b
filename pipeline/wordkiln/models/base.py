"""What a model tells the trainer. The trainer never asks which model it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats
from wordkiln.config.settings import Settings
from wordkiln.text.vocabulary import Vocabulary

Tables = Mapping[str, Floats]  # by name, each from `allocate_rows`


@dataclass(frozen=True)
class Table:
    """A matrix of parameters."""

    name: str
    rows: int
    columns: int
    spread: float = 0.0  # values start uniform in ±spread
    # The last columns may hold running totals, such as AdaGrad's. They start at zero, and the
    # replicas' increments are added up whatever the merge rule.
    summed_columns: int = 0

    @property
    def weight_columns(self) -> int:
        return self.columns - self.summed_columns

    def initial_values(self, rows: int, random: np.random.Generator) -> Floats:
        values = np.zeros((rows, self.columns), np.float32)
        if self.spread:
            shape = (rows, self.weight_columns)
            values[:, : self.weight_columns] = random.uniform(-self.spread, self.spread, shape)
        return values


@dataclass(frozen=True)
class Loss:
    """A float64 sum of losses, and how many examples it is over."""

    total: float = 0.0
    examples: int = 0

    def __add__(self, other: "Loss") -> "Loss":
        return Loss(self.total + other.total, self.examples + other.examples)

    @property
    def mean(self) -> float | None:
        return self.total / self.examples if self.examples else None


class Model(ABC):
    """Built from the settings and the vocabulary in each task. It holds no parameters."""

    default_rate: ClassVar[float]
    default_vector: ClassVar[str] = "word"

    def __init__(self, settings: Settings, vocabulary: Vocabulary) -> None:
        self.settings = settings
        self.vocabulary = vocabulary

    @staticmethod
    def examples_stage(settings: Settings) -> str:
        """The stage whose `examples` folder `step` gets its chunks from."""
        return "vocabulary"

    def warnings(self) -> list[str]:
        """What the user should know about these settings on this corpus."""
        return []

    @abstractmethod
    def tables(self) -> list[Table]:
        """The parameters."""

    @abstractmethod
    def untrained_loss(self) -> float:
        """About the mean loss at the initial values, or above. Far above it, a run has diverged."""

    @abstractmethod
    def step(self, tables: Tables, chunk: pa.Table, rate: float, seed: int) -> Loss:
        """Train on a chunk, in place. Threads call this at once on the same tables, unlocked."""

    @abstractmethod
    def word_and_context(self, tables: Tables) -> tuple[Floats, Floats]:
        """The two vectors of every word, each of shape (words, dim)."""

    def held_out_loss(self, tables: Tables, sentences: Iterable[pa.Table]) -> Loss:
        """The training loss, with fixed draws and nothing learned."""
        losses = (self.step(tables, chunk, 0.0, seed) for seed, chunk in enumerate(sentences))
        return sum(losses, Loss())

    def embeddings(self, tables: Tables) -> Floats:
        """The vectors to export, a row a word."""
        word, context = self.word_and_context(tables)
        vector = self.settings.export.vector or self.default_vector
        if vector == "sum":
            return word + context
        return np.hstack([word, context]) if vector == "concat" else word

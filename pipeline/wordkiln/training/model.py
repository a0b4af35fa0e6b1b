"""What a model declares. Callers use this interface, and never ask which model they have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.distinct_ids import DistinctIds, positions
from wordkiln.corpus.examples.example_files import Chunk
from wordkiln.corpus.stage import Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.families import import_model
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.tables import Table, Tables
from wordkiln.vectors.embeddings import Embeddings
from wordkiln.vectors.loading import Pinned

Batches = Callable[[], Iterable[tuple[Ids, Floats]]]  # a pass over some words and their vectors
POOL_DRAWS_A_WORD = 0.5  # the size of a replica's noise pool, for each word of its working set
Matrix = Callable[[], Iterable[Any]]  # each call starts a new pass over the chunks of examples


class NoisePool(NamedTuple):
    """How noise words are sampled from the vocabulary outside a working set."""

    draws: int
    offset: float  # uniform in [0, 1)


@dataclass(frozen=True)
class Loss:
    """A float64 sum of losses, and the number of examples in it."""

    total: float = 0.0
    examples: int = 0

    def __add__(self, other: "Loss") -> "Loss":
        return Loss(self.total + other.total, self.examples + other.examples)

    @property
    def mean(self) -> float | None:
        return self.total / self.examples if self.examples else None


class Model(ABC):
    """A model describes its parameters but does not hold them. Each task builds it again.

    It receives only the settings of its own class. Those also make its fingerprint, so the
    fingerprint covers every setting that the model can read.
    """

    settings_class: ClassVar[type[ModelSettings]] = ModelSettings
    stages: ClassVar[tuple[Stage, ...]] = ()  # its family's own, in the order in which they run
    library: ClassVar[str | None] = None  # what fitting needs of the extra `transformers`
    needs_contexts: ClassVar[bool] = True  # it learns nothing from a word that is alone on its line

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        self.settings, self.vocabulary = settings, vocabulary

    @classmethod
    def examples_stage(cls) -> Stage:
        """The stage that stores the model's usual examples, and the held-out ones."""
        return cls.stages[-1] if cls.stages else VOCABULARY

    @classmethod
    def training_stage(cls, settings: Settings) -> Stage:
        """The stage whose examples this run trains on."""
        return cls.examples_stage()

    @abstractmethod
    def tables(self) -> list[Table]:
        """Describe the parameters. The tables `word` and `context` start with one row per word."""

    def shared_tables(self) -> list[Table]:
        return [table for table in self.tables() if not table.owned]

    def check(self) -> list[str]:
        """Raise if these settings cannot work with the vocabulary. Return any warnings."""
        return []

    def advice(self, settings: Settings) -> list[str]:
        """Return warnings about how these settings suit the corpus."""
        return []

    @cached_property
    def dim(self) -> int:
        return self.settings.dim

    def word_vectors(self, tables: Tables) -> Floats:
        return tables["word"][:, : self.dim]

    def context_vectors(self, tables: Tables) -> Floats:
        return tables["context"][:, : self.dim]

    def subwords(self) -> tuple[Ngrams, Ids] | None:
        """The n-grams, and the bucket of each row of `word` that follows the words."""
        return None

    def subword_bytes(self, formats: Collection[str]) -> int:
        """About how much the n-grams add to a version with these formats."""
        return 0

    def base_vectors(self, base: Pinned) -> Embeddings:
        """Return the vectors that a warm start from this base model begins with."""
        return base.open_plain()

    def working_set(self, ids: DistinctIds, noise: NoisePool | None = None) -> "WorkingSet[Self]":
        """Select the rows that some words need. By default, a sparse table has a row per word."""
        local = copy(self)
        local.vocabulary, local.dim = self.vocabulary.subset(ids.words), self.dim
        rows = {
            table.name: np.arange(table.rows, dtype=np.int32) if table.dense else ids.words
            for table in self.shared_tables()
        }
        return WorkingSet(local, ids, rows)

    @cached_property
    def estimated_tables(self) -> list[Table]:
        """The tables for the driver, which must get them quickly. Only `rows` may be inexact."""
        return self.tables()


Kind = TypeVar("Kind", bound=Model, covariant=True)


@dataclass(frozen=True)
class WorkingSet(Generic[Kind]):
    """A model restricted to some words. It numbers them from 0, and works on compact tables."""

    model: Kind
    ids: DistinctIds
    rows: dict[str, Ids]  # by table, the row in the whole model of each compact row

    def renumber(self, chunk: Chunk) -> Any:
        return chunk.renumbered(*self._positions)

    @cached_property
    def _positions(self) -> list[Ids]:
        return [positions(ids) for ids in self.ids]


class TrainedModel(Model):
    """A model that is trained by gradient steps."""

    # Each replica always trains on the same files, so that few replicas change the same rows.
    pins_files: ClassVar[bool] = False
    merge_frequency: ClassVar[float] = 1  # a factor on the usual number of rounds
    rate_exponent: ClassVar[float] = 0.15  # K replicas multiply the rate by up to K to this power
    token_cost: ClassVar[float] = 1  # about how many times as long as in skip-gram a token takes
    own_metric_names: ClassVar[tuple[str, ...]] = ()
    layout: ClassVar[tuple[str, ...]] = ("kind", "dim")  # a warm start needs these to be equal
    # The settings of its stages that change what it learns. A shortened warm run needs them equal.
    objective: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def loss_limit(self) -> float:
        """A round with a higher mean loss has diverged."""

    @abstractmethod
    def step(self, tables: Tables, chunk: Any, rate: float, seed: int) -> Loss:
        """Train on a chunk, in place. Threads call this concurrently, without locks (Hogwild).

        A rate of 0 only measures the loss.
        """

    def step_bytes(self) -> int:
        """The memory that a step needs besides the tables, if its settings can make that large."""
        return 0

    def on_threads(self, threads: int) -> tuple[Self, int]:
        """How to use a replica's threads: the model to step with, and the steps to run at once."""
        return self, threads

    def own_metrics(self, load: Callable[[], Tables], chunks: Iterable[Any]) -> dict[str, Any]:
        """Return this model's metrics on the held-out chunks, other than the loss."""
        return {}

    @property
    def inherits_everything(self) -> bool:
        """Whether a warm start from a model of the same layout carries over all parameters."""
        return True

    def working_rows(self, table: Table, fraction: float) -> float:
        """Bound the expected rows of a sparse table that a fraction of the examples needs."""
        return self.words_in(fraction)

    def words_in(self, fraction: float, copies: int = 1) -> float:
        """Expect this many distinct words, or fewer if a word's occurrences are close together."""
        counts, words = self._count_of_counts
        return float(words @ (1 - (1 - min(fraction, 1)) ** (copies * counts)))

    @cached_property
    def _count_of_counts(self) -> tuple[Counts, Counts]:
        return np.unique(self.vocabulary.counts, return_counts=True)

    def base_rows(self, table: Table, base: Self, rows: slice) -> Ids:
        """For each of these rows, find its row in the base model, or -1."""
        if table.dense:
            return np.arange(rows.start, rows.stop, dtype=np.int32)
        return base.vocabulary.ids_of(self.vocabulary.words[rows])

    def vector_rows(self, table: str, ids: DistinctIds) -> Ids:
        """The distinct rows of `word` or `context` that hold these words' vectors."""
        return ids.contexts if table == "context" and len(ids.contexts) else ids.words

    def adopt(self, tables: Tables, batches: Batches) -> None:
        """Set the rows of these words so that `word_vectors` gives about these vectors."""
        for words, vectors in batches():
            tables["word"][words, : self.dim] = vectors


class SolvedModel(Model):
    """A model that one task computes directly from all its examples."""

    @abstractmethod
    def solve(self, matrix: Matrix, seed: int) -> Tables: ...

    def solver_bytes(self, entries: int) -> int:
        """The memory that `solve` needs besides the tables."""
        return 0

    def check(self) -> list[str]:
        asked, words = self.settings.dim, len(self.vocabulary)
        warning = f"model.dim is {asked}, but {words} words allow only {self.dim}"
        return [warning] if self.dim != asked else []


def model_class(kind: str) -> type[Model]:
    return cast(type[Model], import_model(kind))


def build_model(settings: ModelSettings, vocabulary: Vocabulary) -> Model:
    return model_class(settings.kind)(settings, vocabulary)

"""The interface of a model. Shared code uses only this, and never asks which model it has.

A new model is a subclass of one of two classes, and a line in `wordkiln/families.py`:

    TrainedModel  learns by gradient steps      writes `tables`, `step` and `loss_limit`
    SolvedModel   is computed by a single task  writes `tables` and `solve`

Its keys in the section `model` are the fields of its `settings_class`. By default its examples are
the corpus's lines as word ids, in a `SentenceChunk`. For other examples, it lists its own `stages`.
Every other member has a default that suits a model with one row for each word. Replicas, merging,
checkpoints, warm starts and the export then need no code of the model's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, cast

import numpy as np

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.distinct_ids import DistinctIds, positions
from wordkiln.corpus.examples.example_files import Chunk
from wordkiln.corpus.stage import Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.families import import_model
from wordkiln.storage.location import Location
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.tables import Table, Tables
from wordkiln.vectors.embeddings import Embeddings
from wordkiln.vectors.loading import Pinned

Batches = Callable[[], Iterable[tuple[Ids, Floats]]]  # a pass over some words and their vectors
Matrix = Callable[[], Iterable[Any]]  # each call starts a new pass over the chunks of examples
Dealing = Literal["shuffled", "by_file"]
_ROWS_A_TOKEN = 30
POOL_DRAWS_A_WORD = 0.5  # the size of a replica's noise pool, for each word of its working set


class Model(ABC):
    """Describes a model's parameters and computes with them, but does not hold them.

    Each task builds the model again, from its settings and the vocabulary. It receives only the
    settings of its own class. Those also make its fingerprint, so the fingerprint covers every
    setting that the model can read.
    """

    # The model's keys in the section `model`, with its defaults for the other sections.
    settings_class: ClassVar[type[ModelSettings]] = ModelSettings
    # The family's own stages, in the order in which they run. The last one stores the examples.
    stages: ClassVar[tuple[Stage, ...]] = ()
    # The optional modules that fitting imports. A run without one stops before any work.
    optional_modules: ClassVar[tuple[str, ...]] = ()
    # Raise it when the same examples and settings would give other weights. Runs then train again.
    revision: ClassVar[int] = 0
    # Whether a version has its tables in `weights/`. If not, the vectors are all that is needed.
    stores_weights: ClassVar[bool] = False

    def __init__(
        self, settings: ModelSettings, vocabulary: Vocabulary, files: Location | None = None
    ) -> None:
        """`files` is the folder with the `version_files` of its last stage, once that has run."""
        self.settings = settings
        self.vocabulary = vocabulary
        self.files = files

    # Its examples

    @classmethod
    def examples_stage(cls) -> Stage:
        """Return the stage that stores the model's usual examples, and the held-out ones."""
        return cls.stages[-1] if cls.stages else VOCABULARY

    @classmethod
    def training_stage(cls, settings: Settings) -> Stage:
        """Return the stage whose examples this run trains on, if a setting can choose another."""
        return cls.examples_stage()

    # Its parameters

    @abstractmethod
    def tables(self) -> list[Table]:
        """Describe the parameters. The tables `word` and `context` start with one row per word."""

    @cached_property
    def estimated_tables(self) -> list[Table]:
        """The tables for the driver, which must get them quickly. Only `rows` may be inexact."""
        return self.tables()

    def shared_tables(self) -> list[Table]:
        """Return the tables that all replicas share, and that a version stores."""
        return [table for table in self.tables() if not table.owned]

    @cached_property
    def dim(self) -> int:
        """The number of dimensions of a word vector."""
        return self.settings.dim

    @property
    def id_count(self) -> int:
        """The ids in its examples are below this. By default they are words."""
        return len(self.vocabulary)

    def working_set(self, ids: DistinctIds, noise: "NoisePool | None" = None) -> "WorkingSet[Self]":
        """Restrict the model to some words, and select the rows of each table that they need.

        By default, those are the words' rows of a sparse table, and all rows of a dense one. If
        the contexts have ids of their own, those select the rows of `context`.
        """
        restricted = copy(self)
        restricted.vocabulary = self.vocabulary.subset(ids.words)
        restricted.dim = self.dim
        rows = {
            table.name: np.arange(table.rows, dtype=np.int32) if table.dense else ids.words
            for table in self.shared_tables()
        }
        if len(ids.contexts) and "context" in rows:
            rows["context"] = ids.contexts
        return WorkingSet(restricted, ids, rows)

    # Checks before fitting

    def check(self) -> list[str]:
        """Raise if these settings cannot work with the vocabulary. Return any warnings."""
        return []

    def unlearnable_words(self, counted: VocabularyResult) -> int:
        """Count the words that the corpus can teach nothing about. Too many stop the run.

        By default, those are the words that are always alone on their line.
        """
        return counted.words_without_context

    # What a version gets

    def word_vectors(self, tables: Tables) -> Floats:
        """Return the vector of each word of the vocabulary."""
        return tables["word"][:, : self.dim]

    def context_vectors(self, tables: Tables) -> Floats:
        """Return each word's vector as a context, for `export.vector` and `export.level`."""
        return tables["context"][:, : self.dim]

    def flattening(self, replicas: int) -> float:
        """Return how far `export.level` flattens the vectors' strongest directions, from 0 to 1."""
        return 0.0

    def subwords(self) -> tuple[Ngrams, Ids] | None:
        """Return the n-grams, and the bucket of each row of `word` that follows the words."""
        return None

    def subword_bytes(self, formats: Collection[str]) -> int:
        """Estimate how much the n-grams add to a version with these formats."""
        return 0

    def base_vectors(self, base: Pinned) -> Embeddings:
        """Return the vectors that a warm start from this base model begins with."""
        return base.open_plain()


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


class Scheduling(NamedTuple):
    """How a model's training is best divided into replicas and rounds."""

    merge_frequency: float = 1  # a factor on the usual number of rounds
    most_rounds: int = 160  # that a large corpus adds up to in a run, before that factor
    rate_exponent: float = 0.15  # K replicas multiply the rate by up to K to this power
    token_cost: float = 1  # about how many times as long as in skip-gram a token takes
    # How chunks are dealt to replicas. With `by_file`, a replica gets the same files in every
    # epoch, so that few replicas change the same rows.
    dealing: Dealing = "shuffled"


class TrainedModel(Model):
    """A model that learns by gradient steps, in replicas that are merged after each round."""

    stores_weights: ClassVar[bool] = True
    scheduling: ClassVar[Scheduling] = Scheduling()
    # The keys of `own_metrics`. A gate or a sweep can use each as `held_out.NAME`. * is any text.
    own_metric_names: ClassVar[tuple[str, ...]] = ()
    # The keys of `model` that shape the tables. A warm start takes the tables if these are equal.
    layout: ClassVar[tuple[str, ...]] = ("kind", "dim")
    # The settings of its stages that change what it learns. A shortened warm run needs them equal.
    objective: ClassVar[tuple[str, ...]] = ()

    # Training

    @abstractmethod
    def step(self, tables: Tables, chunk: Any, rate: float, seed: int) -> Loss:
        """Train on one chunk of examples, in place, and return its loss.

        The chunk has the type that the stage of the examples declares. Rows are padded with zeros,
        which must stay zero. All random draws must follow from `seed`, and a rate of 0 must change
        nothing. Threads call this concurrently, without locks (Hogwild).

        The built-in gate compares the loss with that of all-zero tables. So zeros must be a poor
        solution, as they are for a loss with negative examples.
        """

    @abstractmethod
    def loss_limit(self) -> float:
        """Return the mean loss above which a round has diverged."""

    def on_threads(self, threads: int) -> tuple[Self, int]:
        """Return the model that a replica steps with, and how many steps it runs at once."""
        return self, threads

    def own_metrics(self, load: Callable[[], Tables], chunks: Iterable[Any]) -> dict[str, Any]:
        """Return this model's metrics on the held-out chunks. They may replace `loss`."""
        return {}

    @classmethod
    def notes_on_change(cls, new: Mapping[str, Any], old: Mapping[str, Any]) -> list[str]:
        """Say what differs from the current version, given the held-out metrics of both."""
        return []

    # Estimates of time and memory

    def products_a_token(self) -> float:
        """Estimate the multiplications of a step, for each token of the corpus.

        By default, a token meets some rows of the sparse tables, and every weight of a dense one.
        """
        dense = (table for table in self.estimated_tables if table.dense)
        return _ROWS_A_TOKEN * self.dim + sum(table.rows * table.weight_columns for table in dense)

    def step_bytes(self) -> int:
        """Estimate the memory that a step needs besides the tables, if that can be large."""
        return 0

    def working_rows(self, table: Table, fraction: float) -> float:
        """Bound the expected rows of a sparse table that a fraction of the examples needs."""
        return self.words_in(fraction)

    def words_in(self, fraction: float, copies: int = 1) -> float:
        """Bound the expected distinct words in a fraction of the examples.

        Each token is in `copies` examples. There are fewer if a word's tokens are close together.
        """
        counts, words = self._count_of_counts
        return float(words @ (1 - (1 - min(fraction, 1)) ** (copies * counts)))

    @cached_property
    def _count_of_counts(self) -> tuple[Counts, Counts]:
        return np.unique(self.vocabulary.counts, return_counts=True)

    # Warm starts

    @property
    def inherits_everything(self) -> bool:
        """Whether a warm start from a model of the same layout carries over all parameters."""
        return True

    def matching_rows(self, table: Table, other: Self, rows: slice) -> Ids:
        """For each of these rows, find its row in another model of the same layout, or -1."""
        if table.dense:
            return np.arange(rows.start, rows.stop, dtype=np.int32)
        return other.vocabulary.ids_of(self.vocabulary.words[rows])

    def adopt(self, tables: Tables, batches: Batches) -> None:
        """Start from word vectors alone: set the rows so that `word_vectors` gives about these."""
        for words, vectors in batches():
            tables["word"][words, : self.dim] = vectors

    def vector_rows(self, table: str, ids: DistinctIds) -> Ids:
        """Return the distinct rows of `word` or `context` that hold these words' vectors."""
        return ids.contexts if table == "context" and len(ids.contexts) else ids.words


class SolvedModel(Model):
    """A model that one task computes directly from all its examples. It has no warm start."""

    @abstractmethod
    def solve(self, matrix: Matrix, seed: int) -> Tables:
        """Compute the values of all tables. Each call of `matrix` reads all the examples."""

    def solver_bytes(self, entries: int) -> int:
        """Estimate the memory that `solve` needs besides the tables."""
        return 0

    def check(self) -> list[str]:
        asked = self.settings.dim
        if self.dim == asked:
            return []
        return [f"model.dim is {asked}, but {len(self.vocabulary)} words allow only {self.dim}"]


class NoisePool(NamedTuple):
    """How noise words are sampled from the vocabulary outside a working set."""

    draws: int
    offset: float  # uniform in [0, 1)


Kind = TypeVar("Kind", bound=Model, covariant=True)


@dataclass(frozen=True)
class WorkingSet(Generic[Kind]):
    """A model restricted to some words. It numbers them from 0, and works on compact tables."""

    model: Kind
    ids: DistinctIds
    rows: dict[str, Ids]  # by table, the row in the whole model of each compact row

    def renumber(self, chunk: Chunk) -> Any:
        """Return the chunk with the compact numbers in place of the word ids."""
        return chunk.renumbered(*self._positions)

    @cached_property
    def _positions(self) -> list[Ids]:
        return [positions(ids) for ids in self.ids]


def model_class(kind: str) -> type[Model]:
    """Import the class that a value of `model.kind` names."""
    return cast(type[Model], import_model(kind))


def is_trained(settings: ModelSettings) -> bool:
    """Whether the model learns in rounds. Only such a model has replicas and warm starts."""
    return issubclass(model_class(settings.kind), TrainedModel)


def build_model(
    settings: ModelSettings, vocabulary: Vocabulary, files: Location | None = None
) -> Model:
    return model_class(settings.kind)(settings, vocabulary, files)

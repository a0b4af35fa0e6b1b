"""A forward and a backward LSTM language model, whose states are contextual word vectors.

`bilm.py` describes the network. The dense tables learn by Adam. The rows of words learn by
AdaGrad, whose single sum for each row is small to store and simple to merge.
"""

import math
from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property, partial
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.config.model_settings import ContextSettings
from wordkiln.config.sections import ExportSettings
from wordkiln.config.size_rules import BySize
from wordkiln.config.value_types import Integer, Number, as_names
from wordkiln.corpus.examples.distinct_ids import NONE, DistinctIds
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.errors import InputError
from wordkiln.kernels.optimisers import adagrad, adam
from wordkiln.models.language.bilm import FORWARD, OF_WORDS, BiLm, Shape
from wordkiln.models.language.character_cnn import character_windows
from wordkiln.models.language.predictor import Scorer, WordPredictor
from wordkiln.models.losses.base import log_softmax
from wordkiln.models.losses.noise import SampledSoftmax
from wordkiln.text.packing import Packed
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences
from wordkiln.training.model import POOL_DRAWS_A_WORD, Loss, NoisePool, Scheduling, WorkingSet
from wordkiln.training.tables import State, Table, Tables
from wordkiln.vectors.encoders.torch_threads import torch_threads

# AdaGrad's first step moves a whole row by this many times the learning rate.
ROW_RATE = 200

Filters = Annotated[
    tuple[Annotated[Integer, Field(ge=0, le=4096)], ...],
    BeforeValidator(as_names),
    Field(min_length=1, max_length=16),
]


class ElmoSettings(ContextSettings):
    defaults = {
        "vocabulary.min_count": 5,  # the model learns the symbol for unknown words from the rest
        "model.dim": 128,
        "model.window": 48,
        "train.epochs": BySize({125_000: 5, 2_000_000: 3}),
        "train.learning_rate": 0.004,
    }
    defaults_for_events = {
        "model.token_layer": "words",  # the spelling of an id means nothing
        "model.dim": 64,
        "model.cells": 128,
        "model.dropout": 0.2,
        "train.epochs": BySize({500_000: 8, 15_000_000: 3}),
        "train.learning_rate": 0.008,
    }
    text_weighting = "sif"
    follows_base = Shape._fields

    cells: Integer = Field(default=256, ge=1, le=16_384)
    """In `elmo`, the memory cells of an LSTM layer. There must be more than `model.dim`."""
    layers: Integer = Field(default=1, ge=1, le=8)
    """In `elmo`, the LSTM layers in each direction."""
    token_layer: Literal["characters", "words"] = "characters"
    """Whether `elmo` builds a word's vector from its spelling, or learns one for each word."""
    filters: Filters = (16, 32, 64, 64, 80)
    """In `elmo`, the number of character filters of width 1, of width 2, and so on."""
    highways: Integer = Field(default=1, ge=0, le=8)
    """In `elmo`, the highway layers after the character filters."""
    samples: Integer = Field(default=512, ge=8, le=65_536)
    """In `elmo`, the words that the sampled softmax draws for each batch."""
    batch_tokens: Integer = Field(default=1024, ge=16, le=65_536)
    """In `elmo`, about how many tokens one step reads. A step never spans two chunks."""
    dropout: Number = Field(default=0.1, ge=0, le=0.9)
    """In `elmo`, the fraction of each LSTM layer's inputs and outputs that training drops."""

    @property
    def adopts_vectors(self) -> bool:
        return self.token_layer == "words"

    def check(self, export: ExportSettings) -> None:
        super().check(export)
        if not any(self.filters):
            raise InputError("model.filters has no filter", "give a count for each width")
        if self.dim >= self.cells:
            cause = f"model.dim is {self.dim}, but an LSTM of {self.cells} cells is projected to it"
            raise InputError(cause, "make model.cells larger than model.dim")


class Segments(NamedTuple):
    """A packed batch. Row 0 of each array reads forward, and row 1 reads the same text backward."""

    inputs: Ids
    targets: Ids
    batch_sizes: Counts


def segment_batches(
    lines: Sentences, edge: int, longest: int, tokens: int, random: np.random.Generator
) -> Iterator[Segments]:
    """Yield batches of about `tokens` predictions in each direction. The segments are shuffled.

    A line of n words makes n + 1 predictions. It is cut into equal segments of at most `longest`.
    """
    stream = np.insert(lines.words, lines.offsets, edge)
    sizes = lines.lengths + 1
    pieces = -(-sizes // longest)
    line = np.repeat(np.arange(len(sizes)), pieces)
    piece = np.arange(len(line)) - (np.cumsum(pieces) - pieces)[line]
    starts = lines.offsets[line] + line + piece * sizes[line] // pieces[line]
    lengths = np.diff(starts, append=len(stream) - 1)
    batches = min(len(starts), max(1, round(len(stream) / tokens)))
    if not batches:
        return
    for batch in np.array_split(random.permutation(len(starts)), batches):
        segments, steps, batch_sizes = Packed.of(lengths[batch])
        first = starts[batch][segments]
        size = lengths[batch][segments]
        places = np.stack([first + steps, first + size - steps])
        yield Segments(stream[places], stream[places + np.array([[1], [-1]])], batch_sizes)


class Elmo(WordPredictor):
    """Trains both directions of the language model with a sampled softmax."""

    settings: ElmoSettings
    settings_class = ElmoSettings
    optional_modules = ("torch",)
    layout = ("kind", *Shape._fields)
    # The LSTMs of replicas drift apart quickly.
    scheduling = Scheduling(merge_frequency=16, token_cost=100)
    threads = 1  # that PyTorch uses within a step; `on_threads` sets it

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(dict(self.settings))

    @cached_property
    def softmax(self) -> SampledSoftmax:
        return SampledSoftmax(self.vocabulary.symbol_counts, self.settings.samples)

    def tables(self) -> list[Table]:
        dim = self.dim
        filters = sum(self.shape.filters)
        # Rotating every vector of `dim` numbers alike changes no prediction.
        vectors_at = {"gates": (0, dim), "characters": (), "filters": (), "highways": ()}
        spreads = {
            "word": 0.1,
            "symbols": 0.5,
            "characters": 1.0,
            "filters": 0.5,
            "highways": filters**-0.5,
            "projection": filters**-0.5,
            "gates": dim**-0.5,
            "lstm_projections": 2 * self.shape.cells**-0.5,
            "context": 0.0,
        }
        tables = []
        for name, (rows, size) in self._sizes.items():
            is_dense = name not in OF_WORDS
            state = State(2 * size + 1, "local") if is_dense else State(1, "summed")
            table = Table(
                name,
                rows=rows,
                columns=size + state.columns,
                spread=spreads[name],
                dense=is_dense,
                state=state,
                vectors_at=vectors_at.get(name, (0,)),
            )
            tables.append(table)
        return tables

    def loss_limit(self) -> float:
        return 2 * math.log(1 + self.settings.samples)

    def step_bytes(self) -> int:
        """Count the activations, their gradients, and about three copies of the dense weights."""
        settings = self.settings
        shape = self.shape
        scores = min(settings.samples, self.edge)
        lstms = shape.layers * shape.cells
        filters = sum(shape.filters) * shape.spells  # about half of a batch's tokens are distinct
        of_a_token = 2 * (5 * scores + 20 * lstms) + (10 + 6 * shape.highways) * filters
        dense = (rows * size for name, (rows, size) in self._sizes.items() if name not in OF_WORDS)
        return 4 * (settings.batch_tokens * of_a_token + 3 * sum(dense))

    def on_threads(self, threads: int) -> tuple[Self, int]:
        """Let the threads share each step. With Hogwild, stale gradients make Adam diverge."""
        model = copy(self)
        model.threads = threads
        return model, 1

    def step(self, tables: Tables, chunk: SentenceChunk, rate: float, seed: int) -> Loss:
        lines = chunk.all_words(self.unknown)
        random = np.random.default_rng(seed)
        batches = segment_batches(
            lines, self.edge, self.settings.radius, self.settings.batch_tokens, random
        )
        return sum((self._learn(tables, batch, rate, random) for batch in batches), Loss())

    def scorer(self, tables: Tables) -> Scorer:
        network = self._network(tables)

        def log_probabilities(queries: Floats) -> Floats:
            return log_softmax(queries @ network.outputs.T)

        return Scorer(
            partial(network.queries, FORWARD), log_probabilities, self.edge, LONGEST_SENTENCE
        )

    def word_vectors(self, tables: Tables) -> Floats:
        return self._network(tables).symbol_vectors(np.arange(self.unknown, dtype=np.int32))

    def working_set(self, ids: DistinctIds, noise: NoisePool | None = None) -> WorkingSet[Self]:
        working = super().working_set(ids)
        symbols = self._symbols(ids.words)
        working.model.softmax, working.rows["context"] = self.softmax.restricted(symbols, noise)
        return working

    def working_rows(self, table: Table, fraction: float) -> float:
        words = self.words_in(fraction)
        return words * (1 + POOL_DRAWS_A_WORD) if table.name == "context" else words

    @property
    def _sizes(self) -> dict[str, tuple[int, int]]:
        """The rows and the weights in a row of each table that this shape uses."""
        return {name: size for name, size in self.shape.sizes(self.unknown).items() if size[0]}

    def _network(self, tables: Tables) -> BiLm:
        return BiLm(self.shape, lambda: self.vocabulary, tables.__getitem__)

    def _learn(
        self, tables: Tables, segments: Segments, rate: float, random: np.random.Generator
    ) -> Loss:
        """Take one step on a batch. PyTorch gives the gradients, and kernels apply them."""
        from wordkiln.models.language.elmo_loss import Batch, loss_and_gradients

        symbols = np.union1d(segments.inputs, self._symbols(NONE))
        candidates = self.softmax.candidates(segments.targets.ravel(), random)
        rows: Mapping[str, Ids] = {"word": symbols[:-2], "context": candidates.rows}
        weights = {
            name: tables[name][rows.get(name, slice(None)), :size]
            for name, (_, size) in self._sizes.items()
        }
        spellings = None
        if self.shape.spells:
            words = self.vocabulary.words.take(rows["word"])
            spellings = character_windows(words, len(self.shape.filters))
        inputs = np.searchsorted(symbols, segments.inputs)
        batch = Batch(
            inputs=inputs,
            batch_sizes=segments.batch_sizes,
            spellings=spellings,
            candidates=candidates,
            dropout=self.settings.dropout if rate else 0.0,
            random=random,
        )
        with torch_threads(self.threads):
            loss, gradients = loss_and_gradients(self.shape, weights, batch, learns=bool(rate))
        for name, gradient in gradients.items():
            if name in rows:
                adagrad(tables[name], rows[name], gradient, ROW_RATE * rate)
            else:
                adam(tables[name], gradient, rate)
        return Loss(loss, inputs.size)

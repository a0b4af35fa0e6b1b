"""The two language models of `elmo` (Peters et al. 2018), in NumPy, so that serving needs no more.

Both read the same token vectors. Each layer is an LSTM whose output is projected (Sak et al. 2014):

    i, f, g, o = W [x h 1]
    c ← σ(f + FORGET_BIAS) · c + σ(i) · tanh(g),    h = (σ(o) · tanh(c)) P

A layer after the first adds its input to its output. Both directions share the output rows:

    ln P(symbol | h) = row · [h 1] + ln count + a constant

Two symbols follow the vocabulary's words: the unknown word, and the line boundary.
`elmo_loss.py` has the same network in PyTorch, for training.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.errors import InputError
from wordkiln.models.language.character_cnn import (
    CHARACTER_DIM,
    CHARACTERS,
    CharacterCnn,
    filter_mask,
    sigmoid,
)
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.packing import Packed
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary

FORWARD, BACKWARD = 0, 1
FORGET_BIAS = 1.0
OF_WORDS = ("word", "context")  # the matrices with a row for each word


class Shape(NamedTuple):
    """The keys of the `model` settings that decide the network's size."""

    dim: int
    cells: int
    layers: int
    token_layer: str
    filters: tuple[int, ...]
    highways: int

    @staticmethod
    def of(model: Mapping[str, Any]) -> "Shape":
        return Shape(*(model[key] for key in Shape._fields))

    @property
    def spells(self) -> bool:
        return self.token_layer == "characters"

    def sizes(self, words: int) -> dict[str, tuple[int, int]]:
        """The rows and columns of each matrix. LSTMs are stacked by direction, then by layer."""
        dim = self.dim
        cells = 2 * self.layers * self.cells
        filters = sum(self.filters)
        of_tokens = {
            "projection": (filters + 1, dim),
            "characters": (CHARACTERS, CHARACTER_DIM),
            "filters": (filters, len(self.filters) * CHARACTER_DIM + 1),
            "highways": (2 * self.highways * filters, filters + 1),
        }
        return (of_tokens if self.spells else {"word": (words, dim)}) | {
            "symbols": (2, dim),
            "gates": (4 * cells, 2 * dim + 1),
            "lstm_projections": (cells, dim),
            "context": (words + 2, dim + 1),
        }


@dataclass(frozen=True)
class BiLm:
    """The network with its weights. Each part is read when it is first needed."""

    shape: Shape
    read_vocabulary: Callable[[], Vocabulary]
    read: Callable[[str], Floats | RowBlocks]  # a matrix by name; it may have further columns

    def loaded(self) -> "BiLm":
        """Read now all that contextual vectors need, because a version may be deleted later."""
        _ = self._lstms, self._symbols, self.cnn if self.shape.spells else self._words
        return self

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self.read_vocabulary()

    @cached_property
    def cnn(self) -> CharacterCnn | None:
        if not self.shape.spells:
            return None
        filters = self._matrix("filters")
        filters[:, :-1] *= filter_mask(self.shape.filters)
        characters, highways, projection = map(
            self._matrix, ("characters", "highways", "projection")
        )
        return CharacterCnn(characters, filters, highways, projection)

    @cached_property
    def outputs(self) -> Floats:
        """A row for each symbol. Its inner product with [h 1] is ln P plus a constant."""
        rows = self._matrix("context")
        rows[:, -1] += np.log(self.vocabulary.symbol_counts)
        return rows

    def token_vectors(self, spellings: pa.StringArray) -> Floats:
        """Return the token layer. Without characters, all unknown words share one vector."""
        if self.cnn:
            return self.cnn.compose(spellings)
        ids = self.vocabulary.ids_of(spellings)
        return self.symbol_vectors(np.where(ids < 0, len(self.vocabulary), ids))

    def symbol_vectors(self, symbols: Ids) -> Floats:
        special = symbols - len(self.vocabulary)
        words = self.vocabulary.words
        vectors = self._symbols[np.maximum(special, 0)]
        known = symbols[special < 0]
        vectors[special < 0] = (
            self.cnn.compose(words.take(known)) if self.cnn else self._words[known]
        )
        return vectors

    def states(self, direction: int, lines: Sentences, vectors: Floats) -> list[Floats]:
        """Each layer's outputs. `lines` holds rows of `vectors`.

        A line of n tokens has n + 1 states, in the order of reading: one after the line boundary,
        and one after each token.
        """
        sequences, steps, batch_sizes = Packed.of(lines.lengths + 1)
        starts = lines.offsets[sequences]
        ends = lines.offsets[sequences + 1]
        places = (starts + steps - 1 if direction == FORWARD else ends - steps)[steps > 0]
        inputs = np.tile(self._symbols[1], (len(steps), 1))
        inputs[steps > 0] = vectors[lines.words[places]]
        layers = []
        unpacked = np.argsort(starts + sequences + steps)
        for layer, (gates, projection) in enumerate(self._lstms[direction]):
            outputs = _run_lstm(gates, projection, inputs, batch_sizes)
            inputs = outputs + inputs if layer else outputs
            layers.append(inputs[unpacked])
        return layers

    def queries(self, direction: int, lines: Sentences) -> Floats:
        """[h 1] of the top layer, at each of the `states` of some lines of symbols."""
        symbols, which = np.unique(lines.words, return_inverse=True)
        numbered = Sentences(lines.offsets, which.astype(np.int32))
        top = self.states(direction, numbered, self.symbol_vectors(symbols))[-1]
        return np.pad(top, ((0, 0), (0, 1)), constant_values=1)

    @cached_property
    def _lstms(self) -> list[list[tuple[Floats, Floats]]]:
        """By direction and layer, W transposed, and P."""
        dim, cells, layers, *_ = self.shape
        gates = self._matrix("gates").reshape(2, layers, 4 * cells, -1)
        gates[:, :, cells : 2 * cells, -1] += FORGET_BIAS
        projections = self._matrix("lstm_projections").reshape(2, layers, cells, dim)
        by_direction = zip(gates.swapaxes(2, 3).copy(), projections, strict=True)
        return [[*zip(*layers, strict=True)] for layers in by_direction]

    @cached_property
    def _symbols(self) -> Floats:
        return self._matrix("symbols")

    @cached_property
    def _words(self) -> Floats:
        return self._matrix("word")

    def _matrix(self, name: str) -> Floats:
        words = len(self.vocabulary) if name in OF_WORDS else 0
        rows, columns = self.shape.sizes(words)[name]
        if not rows:
            return np.zeros((0, columns), np.float32)
        if len(stored := self.read(name)) != rows or stored.shape[1] < columns:
            raise InputError(f"the {name} weights do not match the settings and the vocabulary")
        if isinstance(stored, RowBlocks):
            return stored.transformed(lambda block: block[:, :columns], columns).whole()
        return stored[:, :columns].copy()


def _run_lstm(gates: Floats, projection: Floats, inputs: Floats, batch_sizes: Counts) -> Floats:
    cells, dim = projection.shape
    outputs = np.empty_like(inputs)
    start = 0
    widest = batch_sizes.max(initial=0)
    memory = np.zeros((widest, cells), np.float32)
    last = np.zeros((widest, dim), np.float32)
    for size in batch_sizes:
        step = slice(start, start := start + size)
        scores = np.hstack([inputs[step], last[:size]]) @ gates[:-1] + gates[-1]
        write, forget, new, show = (scores[:, k * cells : (k + 1) * cells] for k in range(4))
        memory = sigmoid(forget) * memory[:size] + sigmoid(write) * np.tanh(new)
        outputs[step] = last = sigmoid(show) * np.tanh(memory) @ projection
    return outputs

"""Serves `elmo`: unknown words by their spelling, tokens in context, and the next item.

`nplm` is plain vectors here. Both models score text through `language_model.py`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Doubles, Floats, Ids
from wordkiln.errors import InputError
from wordkiln.models.language.bilm import BACKWARD, FORWARD, BiLm, Shape
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences
from wordkiln.vectors.prediction import NoPredictionError, Predictor
from wordkiln.vectors.serving import SavedModel, Serving

_TOKENS_AT_ONCE = 1 << 15


def serve(model: SavedModel) -> Serving:
    if model.kind != "elmo":
        return Serving()
    network = BiLm(Shape.of(model.settings["model"]), model.vocabulary, model.weights)
    return Serving(
        composer=network.cnn,
        context_model=partial(Contextual, network),
        read_predictor=partial(HistoryPredictor.of, network),
    )


@dataclass(frozen=True)
class Contextual:
    """Gives tokens their vectors in context, each as a forward half and then a backward half.

    In layer 0, both halves are the token's own vector.
    """

    network: BiLm
    layer: int | None = None  # by default, the mean of all

    def __post_init__(self) -> None:
        top = self.network.shape.layers
        layer = self.layer
        is_number = isinstance(layer, int | np.integer) and not isinstance(layer, bool)
        if layer is not None and not (is_number and 0 <= layer <= top):
            advice = "leave it out for the mean of all layers"
            raise InputError(f"layer should be from 0 to {top}, not {layer!r:.40}", advice)

    @property
    def dim(self) -> int:
        return 2 * self.network.shape.dim

    def loaded(self) -> "Contextual":
        self.network.loaded()
        return self

    def knows(self, spellings: pa.StringArray) -> NDArray[np.bool_]:
        """Mark the spellings that are not read as the unknown word."""
        if self.network.cnn:
            return np.ones(len(spellings), np.bool_)
        return self.network.vocabulary.ids_of(spellings) >= 0

    def token_vectors(self, block: TokenBlock) -> Floats:
        runs = [vectors for _, vectors in self._in_runs(block)]
        return np.concatenate([np.zeros((0, self.dim), np.float32), *runs])

    def _in_runs(self, block: TokenBlock) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of the block's tokens, with their vectors. A line is a token's context."""
        vectors = self.network.token_vectors(block.spellings)
        whole = block.lines.cut(LONGEST_SENTENCE)
        for run in whole.runs(_TOKENS_AT_ONCE):
            lines = whole.cut_out(run)
            halves = [self._half(direction, lines, vectors) for direction in (FORWARD, BACKWARD)]
            yield slice(*whole.offsets[[run.start, run.stop]]), np.hstack(halves)

    def add_up(self, block: TokenBlock, weights: Floats, offsets: Ids) -> Floats:
        """For each text between two offsets, sum its tokens' vectors. A spelling has a weight."""
        sums = np.zeros((len(offsets) - 1, self.dim), np.float32)
        owners = np.repeat(np.arange(len(sums)), np.diff(offsets))
        for tokens, vectors in self._in_runs(block):
            texts, firsts = np.unique(owners[tokens], return_index=True)
            sums[texts] += np.add.reduceat(
                vectors * weights[block.lines.words[tokens], None], firsts
            )
        return sums

    def _half(self, direction: int, lines: Sentences, vectors: Floats) -> Floats:
        if self.layer == 0:
            return vectors[lines.words]
        line = lines.owners
        places = np.arange(len(line))
        if direction == BACKWARD:
            places = lines.offsets[line] + lines.offsets[line + 1] - 1 - places
        states = self.network.states(direction, lines, vectors)
        layers = [outputs[places + line + 1] for outputs in states]
        if self.layer:
            return layers[self.layer - 1]
        return np.asarray(sum(layers, vectors[lines.words]) / np.float32(len(layers) + 1))


@dataclass(frozen=True)
class HistoryPredictor(Predictor):
    """The forward half of the network, whose query is its state after the whole history."""

    network: BiLm

    @staticmethod
    def of(network: BiLm) -> "HistoryPredictor":
        return HistoryPredictor(network.outputs[: len(network.vocabulary)], network.loaded())

    def queries(self, histories: Sentences, weights: Doubles) -> Floats:
        runs = histories.tails(LONGEST_SENTENCE).chunks(_TOKENS_AT_ONCE)
        last = (self._after_each_item(run)[run.offsets[1:] - 1] for run in runs)
        return np.concatenate([self.outputs[:0], *last])

    def queries_along(self, histories: Sentences) -> Floats:
        runs = histories.cut(LONGEST_SENTENCE).chunks(_TOKENS_AT_ONCE)
        return np.concatenate([*map(self._after_each_item, runs)])

    def item_queries(self) -> Floats:
        cause = "an elmo model's query depends on the whole history, so no item has one of its own"
        raise NoPredictionError(cause, "call `recommend`, or train skipgram")

    def _after_each_item(self, histories: Sentences) -> Floats:
        before_any = histories.offsets[:-1] + np.arange(len(histories.lengths))
        return np.delete(self.network.queries(FORWARD, histories), before_any, axis=0)

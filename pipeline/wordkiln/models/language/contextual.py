"""Vectors of tokens in their context, from the layers of an `elmo` model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Floats, Ids
from wordkiln.errors import InputError
from wordkiln.models.language.bilm import BACKWARD, FORWARD, BiLm
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences

TOKENS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Contextual:
    """A vector is the forward half and then the backward half. Layer 0 has the token's twice."""

    network: BiLm
    layer: int | None = None  # by default, the mean of all

    def __post_init__(self) -> None:
        top, layer = self.network.shape.layers, self.layer
        is_number = isinstance(layer, int | np.integer) and not isinstance(layer, bool)
        if layer is not None and not (is_number and 0 <= layer <= top):
            advice = "leave it out for the mean of all layers"
            raise InputError(f"layer should be from 0 to {top}, not {layer!r:.40}", advice)

    @property
    def dim(self) -> int:
        return 2 * self.network.shape.dim

    def knows(self, spellings: pa.StringArray) -> NDArray[np.bool_]:
        """Which spellings are not read as the unknown word."""
        if self.network.cnn:
            return np.ones(len(spellings), np.bool_)
        return self.network.vocabulary.ids_of(spellings) >= 0

    def of_tokens(self, block: TokenBlock) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of the block's tokens, with their vectors. A line is a token's context."""
        vectors = self.network.token_vectors(block.spellings)
        whole = block.lines.cut(LONGEST_SENTENCE)
        for run in whole.runs(TOKENS_AT_ONCE):
            lines = whole.cut_out(run)
            halves = [self._half(each, lines, vectors) for each in (FORWARD, BACKWARD)]
            yield slice(*whole.offsets[[run.start, run.stop]]), np.hstack(halves)

    def add_up(self, block: TokenBlock, weights: Floats, offsets: Ids) -> Floats:
        """For each text between two offsets, sum its tokens' vectors. A spelling has a weight."""
        sums = np.zeros((len(offsets) - 1, self.dim), np.float32)
        owners = np.repeat(np.arange(len(sums)), np.diff(offsets))
        for tokens, vectors in self.of_tokens(block):
            texts, firsts = np.unique(owners[tokens], return_index=True)
            sums[texts] += np.add.reduceat(
                vectors * weights[block.lines.words[tokens], None], firsts
            )
        return sums

    def _half(self, direction: int, lines: Sentences, vectors: Floats) -> Floats:
        if self.layer == 0:
            return vectors[lines.words]
        line = np.repeat(np.arange(len(lines.lengths)), lines.lengths)
        places = np.arange(len(line))
        if direction == BACKWARD:
            places = lines.offsets[line] + lines.offsets[line + 1] - 1 - places
        layers = [
            each[places + line + 1] for each in self.network.states(direction, lines, vectors)
        ]
        if self.layer:
            return layers[self.layer - 1]
        return np.asarray(sum(layers, vectors[lines.words]) / np.float32(len(layers) + 1))

"""Negative sampling and hierarchical softmax, as rows and signs for the logistic step."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import kernel
from wordkiln.kernels.huffman import Tree
from wordkiln.kernels.simd import no_unrolling
from wordkiln.kernels.tiles import TILE


class Targets(NamedTuple):
    """Example e scores the tiles offsets[e]:offsets[e + 1]. Padding has sign 0."""

    offsets: Ids
    rows: Ids  # (tiles, TILE)
    signs: Floats
    learns: NDArray[np.bool_]  # for each tile, whether its rows are updated as well as the inputs


def negative_targets(words: Ids, noise: Ids, lag: int, uses: int) -> Targets:
    """Give each word sign +1 and its noise words -1. A noise word that equals it gets 0.

    The rows of `noise` are taken in blocks of `lag`, and each block is used `uses` times.
    """
    tiles = noise.shape[1] // TILE + 1
    targets = _allocate(np.arange(0, (len(words) + 1) * tiles, tiles, dtype=np.int32))
    shape = (len(words), tiles * TILE)
    _list_noise(words, noise, lag, uses, targets.rows.reshape(shape), targets.signs.reshape(shape))
    return targets


def path_targets(words: Ids, tree: Tree, top_every: int = 1) -> Targets:
    """The inner nodes from the root to each word, with the sign of the branch toward the word.

    The first tile of a path is updated in only one of every `top_every` examples.
    """
    offsets = np.zeros(len(words) + 1, np.int32)
    np.cumsum(-(-tree.depths[words] // TILE), out=offsets[1:])
    targets = _allocate(offsets)
    _list_paths(words, tree, targets.offsets, targets.rows.ravel(), targets.signs.ravel())
    targets.learns[targets.offsets[:-1]] = False
    targets.learns[targets.offsets[:-1:top_every]] = True
    return targets


def _allocate(offsets: Ids) -> Targets:
    rows = np.empty((offsets[-1], TILE), np.int32)
    return Targets(offsets, rows, np.empty(rows.shape, np.float32), np.ones(len(rows), np.bool_))


@kernel
def _list_noise(words: Ids, noise: Ids, lag: int, uses: int, rows: Ids, signs: Floats) -> None:
    for first in range(0, len(words), lag):
        run = first // (lag * uses) * lag
        for example in range(first, min(first + lag, len(words))):
            word, draw = words[example], run + example - first
            rows[example, 0], signs[example, 0] = word, 1.0
            for column in range(1, rows.shape[1]):
                no_unrolling()
                other = noise[draw, column - 1] if column <= noise.shape[1] else word
                rows[example, column] = other
                signs[example, column] = 0.0 if other == word else -1.0


@kernel
def _list_paths(words: Ids, tree: Tree, offsets: Ids, rows: Ids, signs: Floats) -> None:
    parents, branches, depths = tree
    for example in range(len(words)):
        node, first = words[example], offsets[example] * TILE
        lowest = first + depths[node] - 1
        # Padded with the lowest inner node, which other threads are the least likely to be writing.
        for place in range(offsets[example + 1] * TILE - TILE, offsets[example + 1] * TILE):
            rows[place], signs[place] = parents[node], 0.0
        for place in range(lowest, first - 1, -1):
            rows[place], signs[place] = parents[node], branches[node]
            node = len(depths) + parents[node]

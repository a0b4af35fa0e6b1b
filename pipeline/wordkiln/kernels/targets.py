"""Negative sampling and hierarchical softmax, as rows and signs for the logistic step."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import instruction, kernel
from wordkiln.kernels.huffman import Tree
from wordkiln.kernels.simd import INT32, address_of, no_unrolling
from wordkiln.kernels.tiles import TILE, TILE_BYTES

# Placeholders among the noise words of a tile.
_WORD = -1
_PADDING = -2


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
    drawn = np.full((len(noise), tiles * TILE), _PADDING, np.int32)
    drawn[:, 0] = _WORD
    drawn[:, 1 : 1 + noise.shape[1]] = noise
    _list_noise(words, drawn, lag, uses, targets.rows, targets.signs)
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


@instruction(types.void(types.intp, types.int32, types.intp, types.intp))
def _fill_tile(builder: Any, drawn: Any, word: Any, rows: Any, signs: Any) -> None:
    """Put the word in place of each placeholder. All but `word` are addresses of TILE numbers."""
    ids = ir.VectorType(INT32, TILE)
    floats = ir.VectorType(ir.FloatType(), TILE)
    noise = builder.load(builder.inttoptr(drawn, ids.as_pointer()), align=4)
    first = builder.insert_element(ids(None), word, INT32(0))
    words = builder.shuffle_vector(first, first, ids(None))
    chosen = builder.select(builder.icmp_signed("<", noise, ids(None)), words, noise)
    sign = builder.select(builder.icmp_signed("==", chosen, words), floats(None), floats(-1.0))
    sign = builder.select(builder.icmp_signed("==", noise, ids(_WORD)), floats(1.0), sign)
    builder.store(chosen, builder.inttoptr(rows, ids.as_pointer()), align=4)
    builder.store(sign, builder.inttoptr(signs, floats.as_pointer()), align=4)


@kernel
def _list_noise(words: Ids, drawn: Ids, lag: int, uses: int, rows: Ids, signs: Floats) -> None:
    width = 4 * drawn.shape[1]
    place = 0
    for first in range(0, len(words), lag):
        source = address_of(drawn) + first // (lag * uses) * lag * width
        for word in words[first : first + lag]:
            for _ in range(drawn.shape[1] // TILE):
                no_unrolling()
                _fill_tile(source, word, address_of(rows) + place, address_of(signs) + place)
                source = source + TILE_BYTES
                place = place + TILE_BYTES


@kernel
def _list_paths(words: Ids, tree: Tree, offsets: Ids, rows: Ids, signs: Floats) -> None:
    parents, branches, depths = tree
    for example in range(len(words)):
        node = words[example]
        first = offsets[example] * TILE
        lowest = first + depths[node] - 1
        # Padded with the lowest inner node, which other threads are the least likely to be writing.
        for place in range(offsets[example + 1] * TILE - TILE, offsets[example + 1] * TILE):
            rows[place] = parents[node]
            signs[place] = 0.0
        for place in range(lowest, first - 1, -1):
            rows[place] = parents[node]
            signs[place] = branches[node]
            node = len(depths) + parents[node]

"""The Huffman tree of a vocabulary: frequent words lie near the root.

Of V words, nodes 0 to V - 1 are the leaves, and node V + i is inner node i. Inner nodes are
numbered as they are made, so the root is the last. Stored models rely on this order, and its ties.
"""

from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.kernels.compiler import kernel


class Tree(NamedTuple):
    parents: Ids  # the inner node above each node but the root
    branches: Floats  # -1 or +1: which of that inner node's two branches the node is on
    depths: Ids  # of each word


def build_tree(counts: Counts) -> Tree:
    rarest_first = np.argsort(-counts, kind="stable")[::-1].copy()
    return _join_rarest(counts.copy(), rarest_first)


def subtree(tree: Tree, words: Ids) -> tuple[Tree, Ids]:
    """Return the paths of some words as a tree with its own numbering, and its inner nodes."""
    size = len(tree.depths)
    on_path = np.zeros(size - 1, np.bool_)
    level = tree.parents[words]
    on_path[-1] = True  # the root, which has no parent
    while len(level := level[~on_path[level]]):
        on_path[level] = True
        level = tree.parents[size + np.unique(level)]
    inner = np.flatnonzero(on_path).astype(np.int32)
    nodes = np.concatenate([words, size + inner[:-1]])
    parents = np.cumsum(on_path, dtype=np.int32)[tree.parents[nodes]] - np.int32(1)
    return Tree(parents, tree.branches[nodes], tree.depths[words]), inner


@kernel
def _join_rarest(counts: Counts, rarest_first: Counts) -> Tree:
    """Build the tree. Inner nodes are made in order of weight, so two queues replace a heap."""
    size = len(counts)
    parents = np.empty(2 * size - 2, np.int32)
    branches = np.empty(2 * size - 2, np.float32)
    weights = np.zeros(size - 1, np.int64)
    word = waiting = 0
    for inner in range(size - 1):
        for branch in (-1, 1):
            if word < size and (waiting == inner or counts[rarest_first[word]] < weights[waiting]):
                node = rarest_first[word]
                weights[inner] += counts[node]
                word += 1
            else:
                node = size + waiting
                weights[inner] += weights[waiting]
                waiting += 1
            parents[node] = inner
            branches[node] = branch
    depths = np.zeros(2 * size - 1, np.int32)
    for node in range(2 * size - 3, -1, -1):
        depths[node] = depths[size + parents[node]] + 1
    return Tree(parents, branches, depths[:size])


@kernel
def sum_paths(tree: Tree, left: Floats, right: Floats) -> Floats:
    """For each word, the sum over its path of left[i] on branches -1 and right[i] on +1."""
    parents, branches, depths = tree
    size = len(depths)
    sums = np.zeros((len(parents) + 1, left.shape[1]), np.float32)
    for node in range(len(parents) - 1, -1, -1):
        inner = parents[node]
        side = left if branches[node] < 0 else right
        for column in range(left.shape[1]):
            sums[node, column] = sums[size + inner, column] + side[inner, column]
    return sums[:size]

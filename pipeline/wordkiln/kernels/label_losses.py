"""A classifier's output layer: its step in training, and its probabilities.

With h a text's vector, output row l has the score z = h·o_l + prior_l. Each loss has an error e for
a row, which is minus the slope of the loss along that score. A text has n labels.

    softmax        p = softmax(z)    e = [l is a label] / n - p
    one-vs-all     p = sigmoid(z)    e = [l is a label] - p
    hierarchical   a row is an inner node of the labels' Huffman tree, and sigmoid(z) is the
                   probability of its right branch. On the path to each label, e = (right - p) / n
"""

import math
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import inlined, summing_kernel
from wordkiln.kernels.huffman import Tree

SOFTMAX, ONE_VS_ALL, HIERARCHICAL = range(3)

FASTTEXT_FLOOR = 1e-5  # fastText adds it to every probability before it takes the logarithm
_FASTTEXT_SIGMOID_RANGE = 8
_FASTTEXT_SIGMOID_STEPS = 512
_LEAST_EXPONENT = np.float32(-80)  # smaller results are denormal, and slow
_ONE = np.float32(1)
_ZERO = np.float32(0)


class Head(NamedTuple):
    """The output layer, apart from its rows."""

    loss: int
    priors: Floats  # for each label
    tree: Tree
    children: Ids  # for each inner node, its left and its right node
    as_fasttext: bool = False  # round and pad the probabilities as fastText does
    # For one-vs-all's probabilities, a score s counts as at most tail_slope · s + tail_offset.
    tail_slope: float = 1.0
    tail_offset: float = 0.0


@inlined
def _exp(value: float) -> float:
    return math.exp(max(np.float32(value), _LEAST_EXPONENT))


@inlined
def _sigmoid(score: float) -> float:
    small = _exp(-abs(score))
    return (_ONE if score >= 0 else small) / (_ONE + small)  # type: ignore[return-value]


@inlined
def _softplus(score: float) -> float:
    return max(score, 0.0) + math.log1p(_exp(-abs(score)))


@inlined
def _dot(rows: Floats, row: int, vector: Floats) -> float:
    total = _ZERO
    for column in range(len(vector)):
        total += rows[row, column] * vector[column]
    return total  # type: ignore[return-value]


@inlined
def _softmax(scores: Floats) -> float:
    """Turn scores into probabilities, and return the logarithm of their normaliser."""
    largest = scores[0]
    for label in range(len(scores)):
        largest = max(largest, scores[label])
    total = _ZERO
    for label in range(len(scores)):
        scores[label] = _exp(scores[label] - largest)
        total += scores[label]
    for label in range(len(scores)):
        scores[label] /= total
    return largest + math.log(total)  # type: ignore[no-any-return]


@inlined
def _descend(
    outputs: Floats, row: int, error: float, rate: float, hidden: Floats, pull: Floats
) -> None:
    for column in range(len(hidden)):
        pull[column] += np.float32(error) * outputs[row, column]
    if rate:
        for column in range(len(hidden)):
            outputs[row, column] += np.float32(rate * error) * hidden[column]


@summing_kernel
def train_head(
    head: Head,
    outputs: Floats,
    hidden: Floats,
    labels: Ids,
    rate: float,
    pull: Floats,
    errors: Floats,
) -> float:
    """Take a step on the output rows, and return the loss. `errors` is scratch, one for a label.

    `pull` becomes Σ e·o, which is minus the gradient of the loss by the text's vector.
    """
    share = 1 / len(labels)
    loss = 0.0
    pull[:] = 0
    if head.loss == HIERARCHICAL:
        parents, branches, depths = head.tree
        for label in labels:
            node = label
            for _ in range(depths[label]):
                row = parents[node]
                margin = branches[node] * _dot(outputs, row, hidden)
                loss += share * _softplus(-margin)
                error = share * branches[node] * _sigmoid(-margin)
                _descend(outputs, row, error, rate, hidden, pull)
                node = len(depths) + row
        return loss

    for row in range(len(errors)):
        errors[row] = _dot(outputs, row, hidden) + head.priors[row]
    target = share if head.loss == SOFTMAX else 1.0
    for label in labels:
        loss -= target * errors[label]
    if head.loss == SOFTMAX:
        loss += _softmax(errors)
    else:
        for row in range(len(errors)):
            loss += _softplus(errors[row])
            errors[row] = _sigmoid(errors[row])
    for label in labels:
        errors[label] -= target
    for row in range(len(errors)):
        _descend(outputs, row, -errors[row], rate, hidden, pull)
    return loss


@inlined
def _score(head: Head, outputs: Floats, row: int, hidden: Floats) -> float:
    return (_dot(outputs, row, hidden) if len(outputs) else hidden[row]) + head.priors[row]  # type: ignore[no-any-return]


@inlined
def _fasttext_sigmoid(score: float) -> float:
    """fastText reads it from a table, at the step below the score."""
    if abs(score) > _FASTTEXT_SIGMOID_RANGE:
        return 1.0 if score > 0 else 0.0
    steps_a_unit = np.float32(_FASTTEXT_SIGMOID_STEPS / (2 * _FASTTEXT_SIGMOID_RANGE))
    step = np.floor((np.float32(score) + np.float32(_FASTTEXT_SIGMOID_RANGE)) * steps_a_unit)
    return _sigmoid(step / steps_a_unit - _FASTTEXT_SIGMOID_RANGE)


@summing_kernel
def label_probabilities(
    head: Head, outputs: Floats, hidden: Floats, only_best: bool, result: Floats
) -> None:
    """Fill the zeros of `result`, with a row for each text and a column for each label.

    outputs: has no rows if it was folded into the table. `hidden` then has the scores.
    only_best: a tree's branches that cannot hold the best label may keep their zeros.
    """
    labels = result.shape[1]
    floor = FASTTEXT_FLOOR if head.as_fasttext else 0.0
    nodes = np.empty(labels + 1, np.int32)  # a stack, with the probability of each
    reached = np.empty(labels + 1, np.float64)
    for text in range(len(result)):
        vector = hidden[text]
        found = result[text]
        if head.loss != HIERARCHICAL:
            for label in range(labels):
                found[label] = _score(head, outputs, label, vector)
            if head.loss == SOFTMAX:
                _softmax(found)
            for label in range(labels):
                if head.loss == ONE_VS_ALL:
                    score = found[label]
                    score = min(score, head.tail_slope * score + head.tail_offset)
                    found[label] = _fasttext_sigmoid(score) if floor else _sigmoid(score)
                found[label] += floor
            continue

        nodes[0] = 2 * labels - 2
        reached[0] = 1
        size = 1
        best = 0.0
        while size:
            size -= 1
            node = nodes[size]
            probability = reached[size]
            if only_best and probability < best:
                continue
            if node < labels:
                found[node] = probability
                best = max(best, probability)
                continue
            right = _sigmoid(_score(head, outputs, node - labels, vector))
            likelier = 1 if right > 0.5 else 0  # it is pushed last, and so searched first
            for side in (1 - likelier, likelier):
                nodes[size] = head.children[node - labels, side]
                reached[size] = probability * ((right if side else 1 - right) + floor)
                size += 1

"""A classifier's input layer. A text's vector is a weighted sum of rows, and SGD moves them all.

A text is a sorted list of features. A feature that occurs c times has the weight c, or 1 + ln c.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.kernels.compiler import instruction, kernel
from wordkiln.kernels.label_losses import Head, train_head
from wordkiln.kernels.sampling import random_pair
from wordkiln.kernels.simd import (
    LANE_BYTES,
    address_of,
    emit_load,
    emit_multiply_add,
    emit_prefetch,
    emit_splat,
    emit_store,
    id_at,
    lanes_type,
    no_unrolling,
)
from wordkiln.kernels.table_layout import LINE_BYTES, allocate_rows

_ROWS_AHEAD = 12
_RUN = 256 // LANE_BYTES  # registers of a row that are held together: 64 dimensions
_registers = types.UniTuple(lanes_type, _RUN)


class FeatureRows(NamedTuple):
    """The rows of each feature. The first features are words, and word w has a bag of rows.

    That is bag_rows[offsets[w]:offsets[w + 1]]. Any later feature f has only the row f + shift.
    """

    offsets: Counts
    bag_rows: Ids
    bag_weights: Floats
    shift: int
    weights: Floats  # by row, for the later features
    sublinear: bool  # if not, those weights must be 1

    def without_bags(self) -> "FeatureRows":
        """The same, only faster, if each word's one row has the word's own number."""
        return self._replace(offsets=self.offsets[:1])


class Texts(NamedTuple):
    """Text t has features[offsets[t]:offsets[t + 1]], and its vector is scaled by scales[t]."""

    offsets: Ids
    features: Ids
    scales: Floats


class _Listed(NamedTuple):
    """The rows of some texts, end to end."""

    ends: Counts  # after a 0
    rows: Ids
    weights: Floats


@kernel
def _list_rows(texts: Texts, order: Counts, layout: FeatureRows) -> _Listed:
    """This is a pass of its own, so that a step can fetch the rows of the next text."""
    offsets, features, scales = texts
    words = len(layout.offsets) - 1
    count = len(features)
    for feature in features:
        word = np.uint64(min(feature, words))
        count += layout.offsets[min(word + np.uint64(1), np.uint64(words))] - layout.offsets[word]
    ends = np.zeros(len(order) + 1, np.int64)
    rows = np.empty(count, np.int32)
    weights = np.empty(count, np.float32)

    count = 0
    for number, text in enumerate(order):
        place = offsets[text]
        end = offsets[text + 1]
        while place < end:
            feature = features[np.uint64(place)]
            first = place
            place += 1
            while layout.sublinear and place < end and features[np.uint64(place)] == feature:
                place += 1
            weight = scales[text]
            if place - first > 1:
                weight *= np.float32(1 + math.log(place - first))
            if feature >= words:
                row = np.uint64(feature + layout.shift)
                rows[np.uint64(count)] = row
                weights[np.uint64(count)] = (
                    weight * layout.weights[row] if layout.sublinear else weight
                )
                count += 1
                continue
            for entry in range(layout.offsets[feature], layout.offsets[feature + 1]):
                no_unrolling()
                rows[np.uint64(count)] = layout.bag_rows[np.uint64(entry)]
                weights[np.uint64(count)] = weight * layout.bag_weights[np.uint64(entry)]
                count += 1
        ends[number + 1] = count
    return _Listed(ends, rows, weights)


@kernel
def _drop_rows(listed: _Listed, dropout: float, seed: int) -> None:
    """Drop rows at random, and raise the others' weights so that the sum is the same on average."""
    ends, rows, weights = listed
    kept = start = 0
    for text in range(1, len(ends)):
        for place in range(start, ends[text]):
            rows[kept] = rows[place]
            weights[kept] = weights[place] * np.float32(1 / (1 - dropout))
            kept += random_pair(seed, place)[0] >= dropout * 2**32
        start = ends[text]
        ends[text] = kept


@kernel
def _add_up(table: Floats, listed: _Listed, result: Floats) -> None:
    ends, rows, weights = listed
    for text in range(len(result)):
        for place in range(ends[text], ends[text + 1]):
            row = np.uint64(rows[place])
            for column in range(result.shape[1]):
                result[text, column] += weights[place] * table[row, column]


def text_vectors(table: Floats, texts: Texts, layout: FeatureRows) -> Floats:
    """The table's rows need no padding."""
    result = np.zeros((len(texts.scales), table.shape[1]), np.float32)
    _add_up(table, _list_rows(texts, np.arange(len(result)), layout), result)
    return result


class Descent(NamedTuple):
    input_rate: float
    output_rate: float
    dropout: float
    seed: int


def train_texts(
    table: Floats,
    outputs: Floats,
    head: Head,
    layout: FeatureRows,
    texts: Texts,
    labels: tuple[Ids, Ids],
    importances: Floats,
    order: Counts,
    descent: Descent,
) -> float:
    """Take a step on each text, in this order. Return the sum of loss times importance.

    The tables' rows are padded to whole registers.
    """
    listed = _list_rows(texts, order, layout)
    if descent.dropout:
        _drop_rows(listed, descent.dropout, descent.seed)
    hidden, pull = allocate_rows(2, table.shape[1])
    return _train(table, outputs, head, listed, labels, importances, order, descent, hidden, pull)


@instruction(_registers(types.intp, types.intp))
def _load_run(builder: Any, row: Any, last: Any) -> Any:
    return [emit_load(builder, address) for address in _addresses(builder, row, last)]


@instruction(_registers(_registers, types.float32, _registers))
def _add_scaled(builder: Any, values: Any, factor: Any, addends: Any) -> Any:
    factors = emit_splat(builder, factor)
    pairs = zip(values, addends, strict=True)
    return [emit_multiply_add(builder, value, factors, addend) for value, addend in pairs]


@instruction(types.void(types.intp, types.intp, _registers))
def _store_run(builder: Any, row: Any, last: Any, values: Any) -> None:
    for address, value in zip(_addresses(builder, row, last), values, strict=True):
        emit_store(builder, address, value)


def _addresses(builder: Any, row: Any, last: Any) -> list[Any]:
    """Where a row ends before the run does, its register at the offset `last` is repeated."""
    offsets = (last.type(number * LANE_BYTES) for number in range(_RUN))
    return [
        builder.add(row, builder.select(builder.icmp_signed("<", offset, last), offset, last))
        for offset in offsets
    ]


@instruction(types.void(types.intp, types.intp))
def _prefetch_run(builder: Any, row: Any, last: Any) -> None:
    for address in _addresses(builder, row, last)[:: LINE_BYTES // LANE_BYTES]:
        emit_prefetch(builder, address)


@kernel
def _train(
    table: Floats,
    outputs: Floats,
    head: Head,
    listed: _Listed,
    labels: tuple[Ids, Ids],
    importances: Floats,
    order: Counts,
    descent: Descent,
    hidden: Floats,
    pull: Floats,
) -> float:
    """A pass holds a run of the text's vector in registers. Most rows come from memory, so it
    fetches later ones meanwhile, which may be of the next text.
    """
    label_offsets, label_ids = labels
    ends, _, weights = listed
    rows = address_of(listed.rows)
    stride = table.strides[0]
    errors = np.empty(len(head.priors), np.float32)
    final = ends[-1] - 1
    loss = 0.0
    for number, text in enumerate(order):
        hidden[:] = 0
        for first in range(0, stride, _RUN * LANE_BYTES):
            columns = address_of(table) + first
            last = stride - LANE_BYTES - first
            sums = _load_run(address_of(hidden) + first, last)
            for place in range(ends[number], ends[number + 1]):
                no_unrolling()
                _prefetch_run(columns + id_at(rows, min(place + _ROWS_AHEAD, final)) * stride, last)
                row = _load_run(columns + id_at(rows, place) * stride, last)
                sums = _add_scaled(row, weights[np.uint64(place)], sums)
            _store_run(address_of(hidden) + first, last, sums)

        importance = importances[text]
        own = label_ids[label_offsets[text] : label_offsets[text + 1]]
        output_rate = importance * descent.output_rate
        loss += importance * train_head(head, outputs, hidden, own, output_rate, pull, errors)

        step = np.float32(importance * descent.input_rate)
        length = ends[number + 1] - ends[number]
        for first in range(0, stride if step else 0, _RUN * LANE_BYTES):
            columns = address_of(table) + first
            last = stride - LANE_BYTES - first
            change = _load_run(address_of(pull) + first, last)
            for place in range(ends[number], ends[number + 1]):
                no_unrolling()
                _prefetch_run(columns + id_at(rows, min(place + length, final)) * stride, last)
                at = columns + id_at(rows, place) * stride
                factor = step * weights[np.uint64(place)]
                _store_run(at, last, _add_scaled(change, factor, _load_run(at, last)))
    return loss

"""Cuts lines into segments, and batches them for a forward and a backward language model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Ids
from wordkiln.text.packing import Packed
from wordkiln.text.token_ids import Sentences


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
    for own in np.array_split(random.permutation(len(starts)), batches) if batches else ():
        segments, steps, batch_sizes = Packed.of(lengths[own])
        first, size = starts[own][segments], lengths[own][segments]
        places = np.stack([first + steps, first + size - steps])
        yield Segments(stream[places], stream[places + np.array([[1], [-1]])], batch_sizes)

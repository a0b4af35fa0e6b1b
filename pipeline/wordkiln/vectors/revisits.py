"""How often an item of a history comes again, by how recently and how often it was seen."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Doubles, Ids
from wordkiln.text.token_ids import Sentences

REVISITS_FILE = "revisits.json"
# The class of each number from 0 to 127. Larger numbers share a class, so that each has examples.
CLASSES: Counts = np.searchsorted(
    [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 64], np.arange(128), "right"
)
SHAPE = (int(CLASSES[-1]) + 1, int(CLASSES[-1]) + 1, 2, 2)

_PRIOR_CHANCES = 20  # a rate with fewer examples stays near the coarser one
_LARGEST_TOTAL = 0.99


class Visits(NamedTuple):
    """The distinct items of each history, from the latest to the earliest."""

    items: Sentences
    came_again: NDArray[np.bool_]

    @staticmethod
    def of(histories: Sentences) -> "Visits":
        owners = histories.owners
        keys = (owners << 32) | histories.words
        _, from_end, times = np.unique(keys[::-1], return_index=True, return_counts=True)
        latest = len(keys) - 1 - from_end
        order = np.lexsort((from_end, owners[latest]))
        offsets = np.searchsorted(owners[latest], np.arange(len(histories.offsets)))
        items: Ids = histories.words[latest[order]]
        return Visits(Sentences(offsets.astype(np.int32), items), times[order] > 1)


@dataclass(frozen=True, eq=False)
class Revisits:
    rates: Doubles  # by the first three axes of `kernels.revisits.count_revisits`

    @staticmethod
    def from_json(content: bytes) -> "Revisits":
        counts = np.reshape(json.loads(content)["counts"], SHAPE)
        chances, hits = counts.sum(axis=-1), counts[..., 1]
        rates = hits.sum() / chances.sum()
        for pooled in ((1, 2), (2,), ()):
            own_hits, own_chances = (n.sum(pooled, keepdims=True) for n in (hits, chances))
            rates = (own_hits + _PRIOR_CHANCES * rates) / (own_chances + _PRIOR_CHANCES)
        return Revisits(rates)

    def log_odds(self, visits: Visits) -> Doubles:
        """Return for each item the odds that it is next, against that a new one is."""
        offsets = visits.items.offsets
        sizes = np.repeat(visits.items.lengths, visits.items.lengths)
        places = np.arange(len(sizes)) - np.repeat(offsets[:-1], visits.items.lengths)
        of_size, of_place = (CLASSES.take(numbers, mode="clip") for numbers in (sizes - 1, places))
        rates = self.rates[of_size, of_place, visits.came_again.astype(np.int64)]
        totals = np.minimum(np.add.reduceat(rates, offsets[:-1]), _LARGEST_TOTAL)
        return np.asarray(np.log(rates / np.repeat(1 - totals, visits.items.lengths)))


def to_json(counts: Counts) -> str:
    return json.dumps({"counts": counts.ravel().tolist()})

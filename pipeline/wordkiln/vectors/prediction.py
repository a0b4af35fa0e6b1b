"""A model's own prediction of the next item, from its stored weights.

    score(a, b) = input(a) · output(b) + prior(b)  =  ln P(b | a) + a constant for each a

Each family's `serve.py` says what its inputs, outputs and prior are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.neighbours import Filter, rank

DECAY = 0.4  # better than the last item alone on orders and on ratings; see the benchmarks
_NUMBERS_A_BLOCK = 1 << 22


class NoPredictionError(InputError):
    """These vectors have no output rows."""


@dataclass(frozen=True)
class Predictor(ABC):
    """Turns histories of items into queries, and ranks the items by their output rows."""

    outputs: Floats  # with the prior as the last column, so that a score is one inner product

    @abstractmethod
    def queries(self, histories: Sentences, decay: float) -> Floats:
        """Return a row for each history, ending with a 1 for the prior. No history is empty."""

    @abstractmethod
    def item_queries(self) -> Floats:
        """Return rows for single items, from which the query of any history can be made."""

    def queries_along(self, histories: Sentences) -> Iterator[tuple[Sentences, Floats]] | None:
        """For a model that reads in order, yield runs of the histories with a query an item.

        The sequence test then gives the model the earlier items too.
        """
        return None

    def first(self, items: int) -> Self:
        return replace(self, outputs=self.outputs[:items])

    def recommend(
        self, histories: Sentences, topn: int, allowed: Filter, decay: float = DECAY
    ) -> tuple[Sentences, Floats]:
        return rank(self.queries(histories, decay), self.outputs, topn, histories, allowed)


@dataclass(frozen=True)
class ItemPredictor(Predictor):
    """A model with an input row for each item. A history is the weighted mean of those."""

    inputs: Floats

    @staticmethod
    def of(rows: Floats) -> "ItemPredictor":
        """Split the matrix of `item_rows`."""
        dim = rows.shape[1] // 2
        return ItemPredictor(outputs=rows[:, dim:], inputs=rows[:, :dim])

    def item_queries(self) -> Floats:
        return np.pad(self.inputs[: len(self.outputs)], ((0, 0), (0, 1)), constant_values=1)

    def queries(self, histories: Sentences, decay: float) -> Floats:
        from scipy.sparse import csr_array  # imported late because it is slow

        lengths = histories.lengths
        items, which = np.unique(histories.words, return_inverse=True)
        ages = np.repeat(histories.offsets[1:], lengths) - 1 - np.arange(len(which))
        weights = csr_array(
            (float(decay) ** ages, which, histories.offsets), (len(lengths), len(items))
        )
        means = weights @ self.inputs[items] / (weights @ np.ones((len(items), 1)))
        return np.hstack([means, np.ones((len(means), 1))], dtype=np.float32)


def item_rows(
    items: int, dim: int, read: Callable[[slice], tuple[Floats, Floats, Floats]]
) -> RowBlocks:
    """Join the inputs, outputs and priors that `read` gives for a range of items."""
    edges = [*range(0, items, max(1, _NUMBERS_A_BLOCK // dim)), items]

    def read_block(block: int) -> Floats:
        inputs, outputs, priors = read(slice(edges[block], edges[block + 1]))
        return np.hstack([inputs, outputs, priors[:, None]], dtype=np.float32)

    return RowBlocks(edges, 2 * dim + 1, read_block)


def require_decay(decay: object) -> None:
    if not isinstance(decay, int | float | np.floating) or not 0 <= decay <= 1:
        raise InputError(f"decay should be a number from 0 to 1, not {decay!r:.40}")

"""A model's own prediction of the next item, from its stored weights.

    score(a, b) = input(a) · output(b) + prior(b)  =  ln P(b | a) + a constant for each a

Each family's `serve.py` says what its inputs, outputs and prior are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wordkiln.arrays import Doubles, Floats
from wordkiln.errors import InputError
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.token_ids import Sentences

_NUMBERS_A_BLOCK = 1 << 22


class NoPredictionError(InputError):
    """These vectors have no output rows."""


@dataclass(frozen=True)
class Predictor(ABC):
    """Turns histories of items into queries for the items' output rows."""

    outputs: Floats  # with the prior as the last column, so that a score is one inner product

    @abstractmethod
    def queries(self, histories: Sentences, weights: Doubles) -> Floats:
        """Return a row for each history, ending with a 1 for the prior. No history is empty.

        `weights` has one for each item. A model that reads in order ignores them.
        """

    @abstractmethod
    def item_queries(self) -> Floats:
        """Return rows for single items, from which the query of any history can be made."""

    def queries_along(self, histories: Sentences) -> Floats | None:
        """For a model that reads in order, return the query after each item, in one pass."""
        return None

    def first(self, items: int) -> Self:
        return replace(self, outputs=self.outputs[:items])


@dataclass(frozen=True)
class ItemPredictor(Predictor):
    """A model with an input row for each item. A history is the weighted mean of those."""

    inputs: Floats
    sharpness: float = 1  # a factor on the products, but not on the prior

    @staticmethod
    def of(rows: Floats) -> "ItemPredictor":
        """Split the matrix of `item_rows`."""
        dim = rows.shape[1] // 2
        return ItemPredictor(outputs=rows[:, dim:], inputs=rows[:, :dim])

    def item_queries(self) -> Floats:
        return np.pad(
            self.sharpness * self.inputs[: len(self.outputs)], ((0, 0), (0, 1)), constant_values=1
        )

    def queries(self, histories: Sentences, weights: Doubles) -> Floats:
        from scipy.sparse import csr_array  # imported late because it is slow

        items, which = np.unique(histories.words, return_inverse=True)
        by_item = csr_array(
            (weights, which, histories.offsets), (len(histories.lengths), len(items))
        )
        means = by_item @ self.inputs[items] / (by_item @ np.ones((len(items), 1)))
        return np.hstack([self.sharpness * means, np.ones((len(means), 1))], dtype=np.float32)


def item_rows(
    items: int, dim: int, read: Callable[[slice], tuple[Floats, Floats, Floats]]
) -> RowBlocks:
    """Join the inputs, outputs and priors that `read` gives for a range of items."""
    edges = [*range(0, items, max(1, _NUMBERS_A_BLOCK // dim)), items]

    def read_block(block: int) -> Floats:
        inputs, outputs, priors = read(slice(edges[block], edges[block + 1]))
        return np.hstack([inputs, outputs, priors[:, None]], dtype=np.float32)

    return RowBlocks(edges, 2 * dim + 1, read_block)

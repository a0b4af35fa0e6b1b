"""A model's parameters are tables. Each declares how replicas exchange and merge it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wordkiln.arrays import Floats

Tables = Mapping[str, Floats]  # by name; those given to a model are from `allocate_rows`
MergeRule = Literal["adaptive", "mean", "sum"]


@dataclass(frozen=True)
class State:
    """An optimiser's state, in the last columns of a table. It starts at zero, and stays float32.

    summed    the replicas' increments are added up, as AdaGrad's sums of squares need
    averaged  a row gets the mean over the replicas that changed it, as for Adam's moments
    local     never exchanged; a replica keeps a row's state while the row is in its working set
    """

    columns: int = 0
    merge: Literal["summed", "averaged", "local"] = "summed"


@dataclass(frozen=True)
class Table:
    """A matrix of parameters. A row that no replica changes keeps its exact values."""

    name: str
    rows: int
    columns: int  # including the state
    spread: float = 0.0  # weights start uniform in ±spread
    # Every replica gets all rows of a dense table, as float32. Of a sparse table it gets only the
    # rows in its working set, in 8 bits, and it returns deltas of 4 bits.
    dense: bool = False
    merge: MergeRule | None = None  # by default, train.merge
    state: State = State()
    largest: float = 1e4  # trained weights stay near 1, so a larger one means divergence
    # An owned table has one row per example, and `rows` is ignored. Each file of examples must be
    # one chunk, and owns its rows. A step sees only those, and they are never merged or exchanged.
    owned: bool = False
    # The first column of each word-space vector in a row. Alignment rotates these vectors.
    vectors_at: tuple[int, ...] = (0,)

    @property
    def weight_columns(self) -> int:
        return self.columns - self.state.columns

    @property
    def shared_state(self) -> slice:
        """The columns of state that are exchanged."""
        is_local = self.state.merge == "local"
        return slice(self.columns if is_local else self.weight_columns, self.columns)

    def initial_values(self, rows: int, random: np.random.Generator) -> Floats:
        values = np.zeros((rows, self.columns), np.float32)
        if self.spread:
            uniform = random.random((rows, self.weight_columns), np.float32)
            values[:, : self.weight_columns] = (uniform - 0.5) * (2 * self.spread)
        return values

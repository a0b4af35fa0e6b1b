"""The words that occur in some examples. They decide which rows of a model those examples need."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Ids
from wordkiln.storage.parquet import bit_packed
from wordkiln.text.arrow import as_arrow, as_lists
from wordkiln.text.token_ids import distinct

SCHEMA = pa.schema([("words", pa.list_(pa.int32())), ("contexts", pa.list_(pa.int32()))])
ENCODING = bit_packed(f"{name}.list.element" for name in SCHEMA.names)
NONE = np.zeros(0, np.int32)


class DistinctIds(NamedTuple):
    """Both lists are sorted. In text, every word is also a context, and `contexts` is empty."""

    words: Ids
    contexts: Ids = NONE

    @staticmethod
    def of(words: Ids, contexts: Ids = NONE) -> "DistinctIds":
        return DistinctIds(distinct(words), distinct(contexts))

    @staticmethod
    def union(pieces: Iterable[Iterable[Ids]], size: int) -> "DistinctIds":
        """Each piece has words and contexts below `size`, in any order."""
        seen = np.zeros((2, size), np.bool_)
        for piece in pieces:
            for flags, ids in zip(seen, piece, strict=True):
                flags[ids] = True
        return DistinctIds(*(np.flatnonzero(flags).astype(np.int32) for flags in seen))

    def to_table(self) -> pa.Table:
        return pa.table(
            [as_lists(np.array([0, len(ids)]), as_arrow(ids)) for ids in self], SCHEMA.names
        )


def positions(ids: Ids) -> Ids:
    """The inverse of a list of distinct ids: positions(ids)[ids[i]] is i."""
    by_id = np.zeros(ids.max(initial=0) + 1, np.int32)
    by_id[ids] = np.arange(len(ids), dtype=np.int32)
    return by_id

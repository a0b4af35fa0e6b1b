"""The labels that a classifier knows, and the output layer that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.kernels.huffman import build_tree
from wordkiln.kernels.label_losses import HIERARCHICAL, ONE_VS_ALL, SOFTMAX, Head

FILE_NAME = "labels.parquet"
_LOSSES = {"softmax": SOFTMAX, "one_vs_all": ONE_VS_ALL, "hierarchical": HIERARCHICAL}


@dataclass(frozen=True)
class LabelSet:
    names: Sequence[str]  # by falling count
    counts: Counts  # the rows that have each
    shares: Doubles  # the same by weight, as a share of all rows
    loss: str

    @staticmethod
    def from_table(table: pa.Table) -> "LabelSet":
        return LabelSet(
            names=table["label"].to_pylist(),
            counts=np.array(table["count"].to_pylist(), np.int64),
            shares=np.array(table["share"].to_pylist()),
            loss=table.schema.metadata[b"loss"].decode(),
        )

    def to_table(self) -> pa.Table:
        columns = {"label": self.names, "count": self.counts, "share": self.shares}
        return pa.table(columns, metadata={"loss": self.loss})

    @property
    def is_multi_label(self) -> bool:
        return self.loss == "one_vs_all"

    @cached_property
    def _priors(self) -> Floats:
        """The scores that give each label its share. A Huffman tree has about those at zero."""
        shares = np.clip(self.shares, 1e-6, 1 - 1e-3)
        odds = {"softmax": shares, "one_vs_all": shares / (1 - shares)}
        return np.log(odds.get(self.loss, np.ones(len(shares))), dtype=np.float32)

    def head(self, with_priors: bool) -> Head:
        head = make_head(self.loss, self.counts)
        return head._replace(priors=self._priors) if with_priors else head


def make_head(loss: str, counts: Counts) -> Head:
    """Return the output layer for labels with these counts. All its priors are 0."""
    tree = build_tree(counts if loss == "hierarchical" else counts[:1])
    children = np.zeros((len(tree.depths) - 1, 2), np.int32)
    children[tree.parents, (tree.branches > 0).astype(np.int32)] = np.arange(len(tree.parents))
    return Head(_LOSSES[loss], np.zeros(len(counts), np.float32), tree, children)

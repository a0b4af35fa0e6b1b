"""Gives texts the probability of each label. It is the same for a version and a fastText file."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats
from wordkiln.kernels.label_losses import FASTTEXT_FLOOR, ONE_VS_ALL, Head, label_probabilities
from wordkiln.storage.row_blocks import RowBlocks

Result = TypeVar("Result")

_FEWEST_BYTES_A_BATCH = 1 << 16  # fewer are not worth a thread
_MOST_BYTES_A_BATCH = 1 << 21
_NUMBERS_A_BATCH = 1 << 19


class InputLayer(Protocol):
    def vectors(self, texts: pa.Array) -> tuple[Floats, NDArray[np.bool_]]:
        """Return each text's vector, and whether it has one. Texts are strings or token lists."""


class BestLabels(NamedTuple):
    """Text t has the labels from offsets[t] to offsets[t + 1], by falling probability."""

    offsets: Counts
    labels: Counts
    probabilities: Floats


def fold(inputs: RowBlocks, outputs: Floats) -> tuple[Floats, Floats]:
    """Return the table and the output rows. With fewer labels than dimensions, those are folded in.

    A row then holds its score for each label. Scores are linear in the rows, so none changes.
    """
    if len(outputs) >= inputs.shape[1]:
        return inputs.whole(pageable=False), outputs
    scores = inputs.transformed(lambda rows: rows @ outputs.T, len(outputs))
    return scores.whole(pageable=False), outputs[:0]


@dataclass(frozen=True)
class Scorer:
    labels: Sequence[str]
    inputs: InputLayer
    outputs: Floats  # no rows, if they are folded into the table
    head: Head

    @property
    def is_multi_label(self) -> bool:
        return self.head.loss == ONE_VS_ALL

    def probabilities(self, texts: pa.Array, threads: int = 1) -> Floats:
        """Return a row for each text. It is NaN for a text that is null, or has no feature."""
        return np.concatenate(self._in_batches(self._probabilities, texts, threads))

    def best(self, texts: pa.Array, k: int, threshold: float, threads: int = 1) -> BestLabels:
        """Return up to k labels for each text, of those that reach the threshold."""
        k = min(k, len(self.labels))
        least = np.float32(threshold) + np.float32(FASTTEXT_FLOOR * self.head.as_fasttext)

        def of_batch(batch: pa.Array) -> tuple[Counts, Counts, Floats]:
            found = self._probabilities(batch, only_best=k == 1)
            labels = found.argmax(axis=1)[:, None] if k == 1 else _largest(found, k)
            chosen = found[np.arange(len(found))[:, None], labels]
            is_kept = chosen >= least
            return is_kept.sum(axis=1), labels[is_kept], chosen[is_kept]

        batches = self._in_batches(of_batch, texts, threads)
        counts, labels, probabilities = map(np.concatenate, zip(*batches, strict=True))
        return BestLabels(np.concatenate([[0], counts.cumsum()]), labels, probabilities)

    def _probabilities(self, texts: pa.Array, only_best: bool = False) -> Floats:
        vectors, has_vector = self.inputs.vectors(texts)
        result = np.zeros((len(texts), len(self.labels)), np.float32)
        label_probabilities(self.head, self.outputs, vectors, only_best, result)
        result[~has_vector] = np.nan
        return result

    def _in_batches(
        self, work: Callable[[pa.Array], Result], texts: pa.Array, threads: int
    ) -> list[Result]:
        size = texts.nbytes
        batches = max(
            math.ceil(size / _MOST_BYTES_A_BATCH),
            min(threads, size // _FEWEST_BYTES_A_BATCH),
            math.ceil(len(texts) * len(self.labels) / _NUMBERS_A_BATCH),
        )
        if batches <= 1:
            return [work(texts)]
        step = math.ceil(len(texts) / batches)
        with ThreadPoolExecutor(threads) as pool:
            return list(
                pool.map(work, (texts[at : at + step] for at in range(0, len(texts), step)))
            )


def _largest(probabilities: Floats, k: int) -> Counts:
    """Return the columns of the k largest in each row, in falling order."""
    rows = np.arange(len(probabilities))[:, None]
    columns = np.sort(np.argpartition(-probabilities, k - 1, axis=1)[:, :k], axis=1)
    return columns[rows, np.argsort(-probabilities[rows, columns], axis=1, kind="stable")]

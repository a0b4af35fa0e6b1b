"""Approximate nearest neighbours, from a FAISS index: an inverted file of 4-bit product codes.

The index proposes candidates, which are then ranked by their exact cosines.
"""

import math
import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.segments import read_arrays, write_arrays
from wordkiln.vectors.neighbours import nearest_rows, unit_rows
from wordkiln.vectors.precision import Matrix

FEWEST_WORDS = 10_000  # fewer cannot train an index, and an exact search of them is quick
_ROWS_AT_ONCE = 1 << 16
_TRAINING_ROWS_A_LIST = 48
_CANDIDATES_A_NEIGHBOUR = 4
_FEWEST_CANDIDATES = 64
_MOST_CANDIDATES = 4096
_CHECKED_WORDS = 500
_WANTED_RECALL = 0.95
_opening = threading.Lock()  # the threads of a task share one index


@dataclass(frozen=True)
class Index:
    """A stored index. It is small to send to a task."""

    folder: Location
    part: Part
    lists: int
    probes: int  # the lists that a query searches

    @staticmethod
    def build(
        vectors: Matrix, others: Matrix | None, folder: Location, probes: int | None, count: int
    ) -> "Index":
        """Build and store an index. By default, probes double until few neighbours are missed."""
        import faiss  # slow to import, and only this job needs it

        lists = round(2 * math.sqrt(len(vectors)))
        sample = _padded(vectors[:1])
        shape = f"IVF{lists},PQ{sample.shape[1] // 2}x4fsr"
        index = faiss.index_factory(sample.shape[1], shape, faiss.METRIC_INNER_PRODUCT)
        index.train(_padded(vectors[:: max(1, len(vectors) // (_TRAINING_ROWS_A_LIST * lists))]))
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            index.add(_padded(vectors[start : start + _ROWS_AT_ONCE]))
        part = write_arrays(folder, attempt_path("index", ".faiss"), [faiss.serialize_index(index)])
        stored = Index(folder, part, lists, min(lists, probes or _usual_probes(lists)))
        if not probes:
            check = _RecallCheck(
                vectors, others, count, seed=1
            )  # not the words that `recall` reports
            while stored.probes < lists and check(stored) < _WANTED_RECALL:
                stored = replace(stored, probes=min(lists, 2 * stored.probes))
        return stored

    def nearest_rows(
        self, vectors: Matrix, queries: Counts, count: int, others: Matrix | None = None
    ) -> tuple[Counts, Floats]:
        """Like `neighbours.nearest_rows`. A query with too few candidates is answered exactly."""
        import faiss

        faiss.omp_set_num_threads(1)  # the caller has its own threads
        with _opening:
            index = _open(self.folder, self.part)
        # The codes rank close words poorly, so more probes help only with more candidates.
        wanted = _FEWEST_CANDIDATES * max(1, self.probes / _usual_probes(self.lists)) ** 2
        wanted = max(min(wanted, _MOST_CANDIDATES), _CANDIDATES_A_NEIGHBOUR * count)
        index.nprobe = self.probes
        asked = (vectors if others is None else others)[queries]
        _, proposed = index.search(_padded(asked), round(wanted))
        proposed.sort(axis=1)  # so that ties go to the earlier row
        cosines = np.empty(proposed.shape, np.float32)
        for place, query in enumerate(unit_rows(asked)):
            cosines[place] = unit_rows(vectors[proposed[place]]) @ query
        is_itself = (proposed == queries[:, None]) & (others is None)
        cosines[(proposed < 0) | is_itself] = -np.inf
        best = np.argsort(-cosines, axis=1, kind="stable")[:, :count]
        rows, cosines = (np.take_along_axis(values, best, axis=1) for values in (proposed, cosines))
        if len(short := np.flatnonzero(np.isinf(cosines[:, -1]))):
            rows[short], cosines[short] = nearest_rows(vectors, queries[short], count, others)
        return rows, cosines

    def recall(self, vectors: Matrix, others: Matrix | None, count: int) -> float:
        """For a sample of the words, the fraction of the true neighbours that it finds."""
        return _RecallCheck(vectors, others, count, seed=0)(self)


class _RecallCheck:
    def __init__(self, vectors: Matrix, others: Matrix | None, count: int, seed: int) -> None:
        size = len(vectors if others is None else others)
        self._queries = np.random.default_rng(seed).integers(size, size=_CHECKED_WORDS)
        self._vectors = vectors
        self._others = others
        self._exact = nearest_rows(vectors, self._queries, count, others)[1]

    def __call__(self, index: Index) -> float:
        count = self._exact.shape[1]
        _, proposed = index.nearest_rows(self._vectors, self._queries, count, self._others)
        return float(np.mean(proposed >= self._exact[:, -1:] - 1e-6))  # a tie is as good


def _usual_probes(lists: int) -> int:
    return round(2 * math.sqrt(lists))


@lru_cache(maxsize=1)
def _open(folder: Location, part: Part) -> Any:
    import faiss

    return faiss.deserialize_index(read_arrays(folder, part)[0])


def _padded(vectors: Floats) -> Floats:
    """Unit vectors of an even length, because each code covers two numbers."""
    return np.pad(unit_rows(vectors), ((0, 0), (0, vectors.shape[1] % 2)))

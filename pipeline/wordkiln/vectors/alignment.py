"""Rotates one set of vectors onto another (orthogonal Procrustes; Schönemann 1966).

Training fixes vectors only up to a rotation. With A and B the unit vectors of the same words in
two sets, and AᵀB = U S Vᵀ, the rotation R = U Vᵀ gives A R the highest mean cosine to B. It changes
no length, and no cosine within A.
"""

from collections.abc import Sequence

import numpy as np

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.text.word_list import WordDict, WordList
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.word_vectors import AnyVectors

ANCHORS = 10_000  # rarer words have noisier vectors
_PULL_TO_IDENTITY = 1e-9  # leaves unchanged the directions that the words do not determine


def shared_rows(own: AnyVectors, other: AnyVectors, most: int) -> tuple[Counts, Counts]:
    """The rows in each set of the frequent words that both have, by the order of `other`.

    If that order is unknown, the order of `own` is used. If both are, all shared words count.
    """
    if own.is_by_frequency and not other.is_by_frequency:
        theirs, mine = _first_shared(other.rows, own.words, most)
        return mine, theirs
    return _first_shared(own.rows, other.words, other.frequent(most))


def _first_shared(
    own: WordList | WordDict, others: Sequence[str], most: int
) -> tuple[Counts, Counts]:
    pairs: dict[int, int] = {}
    for start in range(0, len(others), WORDS_AT_ONCE):
        rows = own.find(others[start : start + WORDS_AT_ONCE])
        for other in np.flatnonzero(rows >= 0).tolist():
            pairs.setdefault(int(rows[other]), start + other)
        if len(pairs) >= most:
            break
    both = np.array([*pairs.items()][:most], np.int64).reshape(-1, 2)
    return both[:, 0], both[:, 1]


def best_rotation(vectors: Floats, targets: Floats, dim: int) -> Floats:
    """A (dim, dim) rotation. A wider row holds several vectors, which are all rotated alike."""
    own, wanted = (unit_rows(each).reshape(-1, dim) for each in (vectors, targets))
    return procrustes(own.T.astype(np.float64) @ wanted + _PULL_TO_IDENTITY * np.eye(dim))


def procrustes(product: Doubles) -> Floats:
    """Given XᵀY, the map R with orthonormal columns that brings XR nearest to Y."""
    left, _, right = np.linalg.svd(product, full_matrices=False)
    return np.asarray(left @ right, np.float32)


def mean_cosine(vectors: Floats, others: Floats) -> float:
    cosines = np.einsum("ij,ij->i", unit_rows(vectors), unit_rows(others))
    return float(cosines.mean(dtype=np.float64))


def widen(vectors: Floats, width: int) -> Floats:
    """Zeros change no cosine, and let sets of different sizes be rotated onto each other."""
    return np.pad(vectors, ((0, 0), (0, width - vectors.shape[1])))

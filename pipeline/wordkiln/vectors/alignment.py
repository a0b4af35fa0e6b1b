"""Rotates one set of vectors onto another (orthogonal Procrustes; Schönemann 1966).

Training fixes vectors only up to a rotation. With A and B the unit vectors of the same words in
two sets, and AᵀB = U S Vᵀ, the rotation R = U Vᵀ gives A R the highest mean cosine to B. It changes
no length, and no cosine within A.
"""

from collections.abc import Sequence

import numpy as np

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.vectors.embeddings import Embeddings, lexicon_of
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import unit_rows

ANCHORS = 10_000  # rarer words have noisier vectors
_PULL_TO_IDENTITY = 1e-9  # leaves unchanged the directions that the words do not determine


def shared_rows(vectors: Embeddings, reference: Embeddings, most: int) -> tuple[Counts, Counts]:
    """Return the rows in each set of the frequent words that both have, in the reference's order.

    If that order is unknown, the order of `vectors` is used. If both are, all shared words count.
    """
    lexicon = lexicon_of(vectors)
    other = lexicon_of(reference)
    if lexicon.is_by_frequency and not other.is_by_frequency:
        reference_rows, rows = _first_shared(other, lexicon.words, most)
        return rows, reference_rows
    return _first_shared(lexicon, other.words, other.frequent(most))


def _first_shared(lexicon: Lexicon, words: Sequence[str], most: int) -> tuple[Counts, Counts]:
    """Return the rows of the first known words, and their places among the words."""
    place_of_row: dict[int, int] = {}
    for start in range(0, len(words), WORDS_AT_ONCE):
        rows = lexicon.rows(words[start : start + WORDS_AT_ONCE])
        for place in np.flatnonzero(rows >= 0).tolist():
            place_of_row.setdefault(int(rows[place]), start + place)
        if len(place_of_row) >= most:
            break
    pairs = np.array([*place_of_row.items()][:most], np.int64).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1]


def best_rotation(vectors: Floats, targets: Floats, dim: int) -> Floats:
    """Fit a (dim, dim) rotation. A wider row holds several vectors, which all rotate alike."""
    given = unit_rows(vectors).reshape(-1, dim)
    wanted = unit_rows(targets).reshape(-1, dim)
    return procrustes(given.T.astype(np.float64) @ wanted + _PULL_TO_IDENTITY * np.eye(dim))


def procrustes(product: Doubles) -> Floats:
    """Given XᵀY, the map R with orthonormal columns that brings XR nearest to Y."""
    left, _, right = np.linalg.svd(product, full_matrices=False)
    return np.asarray(left @ right, np.float32)


def mean_cosine(vectors: Floats, others: Floats) -> float:
    cosines = np.einsum("ij,ij->i", unit_rows(vectors), unit_rows(others))
    return float(cosines.mean(dtype=np.float64))


def widen(vectors: Floats, width: int) -> Floats:
    """Pad with zeros, which change no cosine, so that a set can be rotated onto a wider one."""
    return np.pad(vectors, ((0, 0), (0, width - vectors.shape[1])))

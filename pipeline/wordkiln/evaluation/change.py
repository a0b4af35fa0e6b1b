"""What changed between two sets of vectors: overall measures, vocabulary, and single words."""

from typing import Any

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.vectors.alignment import ANCHORS, best_rotation, mean_cosine, shared_rows, widen
from wordkiln.vectors.embeddings import (
    Embeddings,
    lexicon_of,
    matrix_of,
)
from wordkiln.vectors.neighbours import unit_rows

MEASURES = ("overlap", "cosine", "drift", "coverage")
# The most frequent words have the most stable neighbours, which depend little on the topic.
_QUERIES = 100
_CANDIDATES = 2000
_NEIGHBOURS = 10
_MOST_RANKED = 5000
_FEWEST_RANKED = 100
_NEIGHBOURS_SHOWN = 5
_LEAST_COUNT = 30  # the vector of a rarer word moves by chance


def measure_change(
    new: Embeddings, old: Embeddings, with_drift: bool = True
) -> dict[str, float | None]:
    """Measures over the old set's most frequent words. A measure is None where it is undefined.

    overlap   the share of a word's nearest neighbours that it keeps
    cosine    between a word's two vectors without alignment, as a downstream model sees them
    drift     1 - cosine after the best rotation
    coverage  the share of those words that still have a vector
    """
    new_rows, old_rows = shared_rows(new, old, ANCHORS)
    after = matrix_of(new)[new_rows]
    before = matrix_of(old)[old_rows]
    change: dict[str, float | None] = dict.fromkeys(MEASURES)
    frequent = old.words[: lexicon_of(old).frequent(ANCHORS)]
    change["coverage"] = float((lexicon_of(new).rows(frequent) >= 0).mean())
    if len(after) > 1:
        # Among few words, ten neighbours would be shared by chance.
        count = max(1, min(_NEIGHBOURS, len(after) // 10))
        kept = _neighbours(after, count)[:, :, None] == _neighbours(before, count)[:, None, :]
        change["overlap"] = float(kept.any(axis=2).mean())
    if len(after) and after.shape == before.shape:
        change["cosine"] = mean_cosine(after, before)
        if with_drift:
            rotated = after @ best_rotation(after, before, after.shape[1])
            change["drift"] = max(0.0, 1 - mean_cosine(rotated, before))
    return change


def token_coverage(new: Embeddings, old: Vocabulary) -> float:
    """Like `coverage`, but each word weighs by its count. Rare words come and go by chance."""
    counts = old.counts[:ANCHORS]
    is_kept = lexicon_of(new).rows(old.words[:ANCHORS].to_pylist()) >= 0
    return float(counts[is_kept].sum() / counts.sum())


def _neighbours(vectors: Floats, count: int) -> Counts:
    """The nearest neighbours of the most frequent words."""
    unit = unit_rows(vectors[:_CANDIDATES])
    cosines = unit[:_QUERIES] @ unit.T
    np.fill_diagonal(cosines, -np.inf)
    return np.argpartition(cosines, -count, axis=1)[:, -count:].copy()


def vocabulary_change(old: Embeddings, new: Embeddings, top: int) -> dict[str, Any]:
    gained = rows_missing_in(old, new)
    lost = rows_missing_in(new, old)
    return {
        "shared": len(new) - len(gained),
        "gained": len(gained),
        "lost": len(lost),
        "most_frequent_gained": [new.words[row] for row in gained[:top].tolist()],
        "most_frequent_lost": [old.words[row] for row in lost[:top].tolist()],
    }


def rows_missing_in(other: Embeddings, vectors: Embeddings) -> Counts:
    starts = range(0, len(vectors) + 1, WORDS_AT_ONCE)
    is_missing = [
        lexicon_of(other).rows(vectors.words[start : start + WORDS_AT_ONCE]) < 0 for start in starts
    ]
    return np.flatnonzero(np.concatenate(is_missing))


def find_movers(old: Embeddings, new: Embeddings, top: int) -> list[dict[str, Any]]:
    """The words that moved most, by cosine distance after alignment (Hamilton et al. 2016).

    Each set is centred first, because its common direction reflects frequency and not meaning.
    """
    old_rows, new_rows = _frequent_in_both(old, new)
    if len(old_rows) < 2:
        return []
    width = max(old.dim, new.dim)
    before = widen(_centred(matrix_of(old)[old_rows]), width)
    after = widen(_centred(matrix_of(new)[new_rows]), width)
    distances = 1 - np.einsum("ij,ij->i", before @ best_rotation(before, after, width), after)
    words = [old.words[row] for row in old_rows.tolist()]

    def neighbours(unit: Floats, at: int) -> list[str]:
        order = np.argsort(-(unit @ unit[at]), kind="stable")
        return [words[other] for other in order[order != at][:_NEIGHBOURS_SHOWN]]

    return [
        {
            "word": words[at],
            "distance": max(0.0, float(distances[at])),
            "before": neighbours(before, at),
            "after": neighbours(after, at),
        }
        for at in np.argsort(-distances, kind="stable")[:top]
    ]


def _frequent_in_both(old: Embeddings, new: Embeddings) -> tuple[Counts, Counts]:
    new_rows, old_rows = shared_rows(new, old, 4 * _MOST_RANKED)
    ranks = np.maximum(
        old_rows * lexicon_of(old).is_by_frequency, new_rows * lexicon_of(new).is_by_frequency
    )
    order = np.argsort(ranks, kind="stable")[:_MOST_RANKED]
    old_rows, new_rows = old_rows[order], new_rows[order]
    enough = np.ones(len(order), np.bool_)
    for vectors, rows in ((old, old_rows), (new, new_rows)):
        if vocabulary := lexicon_of(vectors).vocabulary:
            enough &= vocabulary.counts[rows] >= _LEAST_COUNT
    enough[:_FEWEST_RANKED] = True
    return old_rows[enough], new_rows[enough]


def _centred(vectors: Floats) -> Floats:
    unit = unit_rows(vectors)
    return unit_rows(unit - unit.mean(axis=0))

"""The public functions `wordkiln.align` and `debias`, which give new vectors."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.config.sections import EvaluationSettings
from wordkiln.corpus.word_lists import read_word_rows, read_words
from wordkiln.errors import InputError
from wordkiln.evaluation.api import Vectors, open_vectors
from wordkiln.evaluation.bias import Bias, Pairs
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, WordLookup, coverage
from wordkiln.storage.archives import locate
from wordkiln.storage.location import Address
from wordkiln.vectors.alignment import ANCHORS, best_rotation, shared_rows, widen
from wordkiln.vectors.embeddings import (
    Embeddings,
    assemble,
    embedder_of,
    lexicon_of,
    matrix_of,
    serving_of,
)
from wordkiln.vectors.neighbours import row_norms, unit_rows

log = logging.getLogger(__name__)

_HELD_OUT_EVERY = 5
_MOST_TRANSLATED = 1000


def align(vectors: Vectors, target: Vectors, pairs: Pairs | Address | None = None) -> Embeddings:
    """The vectors, rotated into the target's space. No cosine among them changes.

    Args:
        pairs: (word, the target's word), or a file of them, as between two languages. By default,
            the frequent words that both have.
    """
    source = open_vectors(vectors, mmap=False)
    other = open_vectors(target)
    if pairs is None:
        rows, partners = shared_rows(source, other, ANCHORS)
    else:
        rows, partners = _rows_of(source, other, pairs).T
    if not len(rows):
        raise InputError("the two sets of vectors have no word, or none of the pairs, in common")
    if len(rows) < source.dim:
        log.warning("%d pairs cannot fix a rotation of %d dimensions", len(rows), source.dim)
    rotation = _rotation(source, other, rows, partners)
    serving = serving_of(source)
    composer = serving.composer and serving.composer.transformed(lambda rows: rows @ rotation)
    serving = replace(serving, composer=composer)
    return assemble(lexicon_of(source), source.vectors @ rotation, serving)


def translation_accuracy(
    vectors: Vectors, target: Vectors, pairs: Pairs | Address
) -> dict[str, Any]:
    """How often a held-out word is rotated nearest to its translation. Every fifth is held out."""
    source = open_vectors(vectors)
    other = open_vectors(target)
    listed = _read_pairs(pairs)
    rows = _rows_of(source, other, listed)
    asked = np.unique(rows[:, 0])[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY][:_MOST_TRANSLATED]
    scores: dict[str, Any] = {"accuracy": None, "accuracy_at_5": None, "held_out": len(asked)}
    if len(asked):
        rotated = matrix_of(source)[asked] @ _rotation(
            source, other, *rows[~np.isin(rows[:, 0], asked)].T
        )
        targets = other.vectors
        norms = row_norms(targets)
        ranks = []
        for word, vector in zip(asked, unit_rows(rotated), strict=True):
            cosines = targets @ vector / norms
            ranks.append((cosines > cosines[rows[rows[:, 0] == word, 1]].max()).sum())
        scores["accuracy"] = float(np.mean(np.less(ranks, 1)))
        scores["accuracy_at_5"] = float(np.mean(np.less(ranks, 5)))
    return scores | coverage(len(rows), len(listed))


def debias(
    vectors: Vectors,
    pairs: Pairs | Address,
    *,
    equalize: Pairs | Address = (),
    exempt: Sequence[str] | Address = (),
) -> Embeddings:
    """New vectors with less measured bias along one direction. This does not remove bias.

    Args:
        pairs: Such as `[("she", "he")]`, or a file of them. They define the direction.
        equalize: More pairs, to be put at one distance from every neutral word.
        exempt: Words such as `queen`, which stay as they are. All other words are neutralised.
    """
    kept = read_words(locate(exempt)) if isinstance(exempt, str | os.PathLike) else exempt
    tested = VectorsUnderTest(open_vectors(vectors, mmap=False), EvaluationSettings())
    if embedder_of(tested.vectors).context:
        log.warning(
            "debias: only the static vectors are debiased; substitution reaches the LSTMs too"
        )
    bias = Bias(_read_pairs(pairs), exempt=kept)
    return bias.remove(tested, _read_pairs(equalize))


def _read_pairs(pairs: Pairs | Address) -> Pairs:
    if isinstance(pairs, str | os.PathLike):
        return read_word_rows(locate(pairs), 2)
    pairs = list(pairs)  # it may be an iterator
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise InputError("expected pairs of words, such as [('she', 'he')]")
    return pairs


def _rows_of(source: Embeddings, other: Embeddings, pairs: Pairs | Address) -> Counts:
    first = WordLookup(source.words)
    second = WordLookup(other.words)
    rows = [(first.row(word), second.row(partner)) for word, partner in _read_pairs(pairs)]
    return np.array([pair for pair in rows if min(pair) >= 0], np.int64).reshape(-1, 2)


def _rotation(source: Embeddings, other: Embeddings, rows: Counts, partners: Counts) -> Floats:
    """Fit a map of the shape (source.dim, other.dim)."""
    narrow = source.dim
    wide = other.dim
    if narrow > wide:
        raise InputError(
            f"vectors of {narrow} dimensions do not fit in {wide}", "align the other way"
        )
    return best_rotation(widen(matrix_of(source)[rows], wide), matrix_of(other)[partners], wide)[
        :narrow
    ]

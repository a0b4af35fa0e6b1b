"""The vectors under test, and how the words of an evaluation set are matched to their rows."""

import time
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats
from wordkiln.config.sections import EvaluationSettings
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.text.tokenizers import lower, without_stretching
from wordkiln.text.word_list import WordList, index_of
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.text_vectors import Pooling, embed_texts
from wordkiln.vectors.word_vectors import WordVectors


def fold(word: str) -> str:
    """Tests match words whatever their case and Unicode form."""
    return lower(without_stretching(unicodedata.normalize("NFKC", word)))


class WordLookup:
    """Among words that differ only in case or form, the most frequent is used, as in gensim."""

    def __init__(self, words: Sequence[str]) -> None:
        if isinstance(words, WordList):
            starts = range(0, len(words), WORDS_AT_ONCE)
            batches = (map(fold, words[start : start + WORDS_AT_ONCE]) for start in starts)
            self._folded: Sequence[str] = WordList(pa.concat_arrays([*map(pa.array, batches)]))
        else:
            self._folded = [*map(fold, words)]
        self._rows = index_of(self._folded)

    def representatives(self, count: int) -> Counts:
        """For each of the first rows, the row that is used for its word."""
        ends = [*range(0, count, WORDS_AT_ONCE), count]
        return np.concatenate([self._rows.find(self._folded[a:b]) for a, b in pairwise(ends)])

    def row(self, word: str) -> int:
        """-1 for an unknown word. A phrase may be written with spaces."""
        folded = fold(word)
        row = self._rows.get(folded)
        return int(self._rows.get(folded.replace(" ", "_"), -1) if row is None else row)

    def known(self, words: Iterable[str]) -> Counts:
        """The distinct rows of the known words, in order."""
        rows = dict.fromkeys(map(self.row, words))
        return np.array([row for row in rows if row >= 0], np.int64)

    def rows(self, items: Sequence[Sequence[str]]) -> Counts:
        """Shape (items, words in an item), with -1 for an unknown word."""
        return np.array([[self.row(word) for word in item] for item in items])


def coverage(answered: int, total: int) -> dict[str, int | float]:
    return {"coverage": answered / total if total else 0.0, "answered": answered, "total": total}


def in_context(weighting: str) -> str:
    """What a score calls the weighting of contextual vectors."""
    return "encoder" if weighting == "mean" else f"encoder, {weighting}"


class VectorsUnderTest:
    def __init__(self, record: WordVectors, settings: EvaluationSettings) -> None:
        self.record, self.settings = record, settings
        self.weighting = in_context(settings.weighting) if record.contextual else settings.weighting
        self.texts, self.seconds = 0, 0.0  # what `embed` has done

    @cached_property
    def lookup(self) -> WordLookup:
        return WordLookup(self.record.words)

    def unit(self, rows: Counts | slice) -> Floats:
        return unit_rows(self.record.vectors[rows])

    def embed(self, texts: Sequence[str]) -> tuple[Floats, NDArray[np.bool_]]:
        """The vectors of the texts, and which texts have a known word."""
        if not self.texts:
            self._embed(texts[:1])  # loading a model or a kernel is not timed
        started = time.perf_counter()
        vectors = self._embed(texts)
        self.texts += len(texts)
        self.seconds += time.perf_counter() - started
        return vectors, np.asarray(vectors.any(axis=1))

    def _embed(self, texts: Sequence[str]) -> Floats:
        return embed_texts(self.record, texts, Pooling(self.settings.weighting))

"""What every test shares: the vectors that it asks, and the form of their answers."""

import time
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.config.sections import EvaluationSettings
from wordkiln.text.analyser import to_arrow
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.text.tokenizers import lower, without_stretching
from wordkiln.text.word_list import WordList
from wordkiln.vectors.embeddings import (
    Embeddings,
    assemble,
    embedder_of,
    lexicon_of,
    recommender_of,
)
from wordkiln.vectors.encoders.encoder import Encoder, encode_batch, weighting_of
from wordkiln.vectors.encoders.transformer import Prompt
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.pooling import Pooling
from wordkiln.vectors.prediction import NoPredictionError
from wordkiln.vectors.recommending import Recommender


def fold(word: str) -> str:
    """Return the form in which tests match words: any case and any Unicode form are alike."""
    return lower(without_stretching(unicodedata.normalize("NFKC", word)))


class WordLookup:
    """Finds a test's words. Of those that fold alike, the most frequent is used, as in gensim."""

    def __init__(self, words: Sequence[str]) -> None:
        if isinstance(words, WordList):
            starts = range(0, len(words), WORDS_AT_ONCE)
            batches = (map(fold, words[start : start + WORDS_AT_ONCE]) for start in starts)
            self._folded = Lexicon(WordList(pa.concat_arrays([*map(pa.array, batches)])))
        else:
            self._folded = Lexicon([*map(fold, words)])

    def representatives(self, count: int) -> Counts:
        """Return, for each of the first rows, the row that is used for its word."""
        words = self._folded.words
        ends = [*range(0, count, WORDS_AT_ONCE), count]
        return np.concatenate(
            [self._folded.rows(words[start:end]) for start, end in pairwise(ends)]
        )

    def row(self, word: str) -> int:
        """Return a word's row, or -1. A phrase may be written with spaces."""
        folded = fold(word)
        row = self._folded.row(folded)
        if row is None:
            row = self._folded.row(folded.replace(" ", "_"))
        return -1 if row is None else row

    def known(self, words: Iterable[str]) -> Counts:
        """The distinct rows of the known words, in order."""
        rows = dict.fromkeys(map(self.row, words))
        return np.array([row for row in rows if row >= 0], np.int64)

    def rows(self, items: Sequence[Sequence[str]]) -> Counts:
        """Shape (items, words in an item), with -1 for an unknown word."""
        row = cache(self.row)
        return np.array([[*map(row, item)] for item in items])


def coverage(answered: int, total: int) -> dict[str, int | float]:
    return {"coverage": answered / total if total else 0.0, "answered": answered, "total": total}


def in_context(weighting: str | None) -> str:
    """What a score calls the weighting of contextual vectors."""
    return "encoder" if weighting in (None, "mean") else f"encoder, {weighting}"


class VectorsUnderTest:
    """Word vectors with the settings of their tests. It also times the embedding of texts."""

    def __init__(self, vectors: Embeddings, settings: EvaluationSettings) -> None:
        self.vectors = vectors
        self.lexicon = lexicon_of(vectors)
        self.matrix = vectors.vectors
        self.settings = settings
        embedder = embedder_of(vectors)
        weighting = embedder.completed(Pooling(settings.weighting)).weighting
        self.weighting = in_context(weighting) if embedder.context else str(weighting)
        self.texts = 0
        self.seconds = 0.0

    @cached_property
    def lookup(self) -> WordLookup:
        return WordLookup(self.lexicon.words)

    @cached_property
    def recommender(self) -> Recommender | None:
        try:
            return recommender_of(self.vectors)
        except NoPredictionError:
            return None

    @property
    def catalog(self) -> int:
        """The number of first rows that can be recommended."""
        return len(self.recommender.predictor.outputs) if self.recommender else len(self.vectors)

    def unit(self, rows: Counts | slice) -> Floats:
        return unit_rows(self.matrix[rows])

    def embed(
        self, texts: Sequence[str], prompt: Prompt | None = None
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """The vectors of the texts, and which texts have a known word."""
        if not self.texts:
            self._embed(texts[:1], prompt)  # loading a model or a kernel is not timed
        started = time.perf_counter()
        vectors = self._embed(texts, prompt)
        self.texts += len(texts)
        self.seconds += time.perf_counter() - started
        return vectors, np.asarray(vectors.any(axis=1))

    def _embed(self, texts: Sequence[str], prompt: Prompt | None) -> Floats:
        return embedder_of(self.vectors).embed(texts, Pooling(self.settings.weighting))


class EncoderUnderTest(VectorsUnderTest):
    """An encoder under test. A word's vector is that of the word alone, as a text."""

    def __init__(
        self, encoder: Encoder, words: Iterable[str], settings: EvaluationSettings
    ) -> None:
        """`words` are all those that the tests will look up."""
        listed = list(dict.fromkeys(words)) or [""]
        vectors = encoder.embed([word.replace("_", " ") for word in listed])
        super().__init__(assemble(Lexicon(listed), vectors), settings)
        self._encoder = encoder
        self.weighting = in_context(settings.weighting or weighting_of(encoder))

    def _embed(self, texts: Sequence[str], prompt: Prompt | None) -> Floats:
        pooling = Pooling(self.settings.weighting)
        return encode_batch(self._encoder, to_arrow(texts), pooling, prompt)[0]


class Answers(NamedTuple):
    """What some vectors gave on each item of a test, so that any of the items can be scored.

    The functions take places in `items`.
    """

    measure: str  # the dotted name of the main score
    items: NDArray[Any]  # an id for each item that is scored, which is the same for all vectors
    scores: Callable[[Counts], dict[str, Any]]
    terms: Callable[[Counts], Doubles] | None = None  # their mean is the main score
    groups: NDArray[Any] | None = None  # the items of one group tend to succeed or fail together

    def all_scores(self) -> dict[str, Any]:
        return self.scores(np.arange(len(self.items)))


class Test(ABC):
    @abstractmethod
    def answer(self, tested: VectorsUnderTest) -> Answers:
        """Ask the vectors each item of the test."""

    def score(self, tested: VectorsUnderTest) -> dict[str, Any]:
        return self.answer(tested).all_scores()

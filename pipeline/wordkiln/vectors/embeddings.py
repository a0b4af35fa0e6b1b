"""Words with their vectors."""

import difflib
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.errors import InputError, UnknownWordError

_SPELLINGS_SEARCHED = 100_000


class Embeddings:
    """Word vectors, as `wordkiln.load` returns them.

    Attributes:
        words: The words, by falling frequency.
        vectors: A float32 matrix with a row for each word.
    """

    def __init__(self, words: Sequence[str], vectors: Floats) -> None:
        self.words: list[str] = list(words)
        self.vectors: Floats = np.ascontiguousarray(vectors, np.float32)
        if self.vectors.ndim != 2 or len(self.vectors) != len(self.words):
            raise InputError(
                f"{len(self.words)} words need a matrix of as many rows, "
                f"not of shape {self.vectors.shape}"
            )

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._rows

    def __getitem__(self, word: str) -> Floats:
        """A copy of the word's vector. Raises `UnknownWordError`, which is a `KeyError`."""
        vector: Floats = self.vectors[self._row(word)].copy()
        return vector

    def __repr__(self) -> str:
        return f"<Embeddings of {len(self):,} words in {self.vectors.shape[1]} dimensions>"

    def most_similar(self, word: str, topn: int = 10) -> list[tuple[str, float]]:
        """The `topn` other words with the highest cosine to this one, best first."""
        if topn < 0:
            raise InputError(f"topn should be 0 or more, not {topn}")
        row = self._row(word)
        cosines = self.vectors @ (self.vectors[row] / self._norms[row]) / self._norms
        cosines[row] = -np.inf
        count = min(topn, len(self) - 1)
        best = np.sort(np.argpartition(-cosines, count)[:count])
        ranked = best[np.argsort(-cosines[best], kind="stable")]
        return [(self.words[other], float(cosines[other])) for other in ranked]

    @cached_property
    def _rows(self) -> dict[str, int]:
        # Backwards, so that a word that a file lists twice keeps its first row.
        return {self.words[row]: row for row in reversed(range(len(self)))}

    @cached_property
    def _norms(self) -> Floats:
        return row_norms(self.vectors)

    def _row(self, word: str) -> int:
        if word in self._rows:
            return self._rows[word]
        plain = unicodedata.normalize("NFKC", str(word)).lower()
        frequent = self.words[:_SPELLINGS_SEARCHED]
        near = [plain] if plain in self._rows else difflib.get_close_matches(plain, frequent)
        hint = f"; did you mean {', '.join(map(repr, near))}?" if near else ""
        raise UnknownWordError(f"{word!r} is not in the vocabulary{hint}")


def row_norms(vectors: Floats) -> Floats:
    """Lengths that are safe to divide by: a zero vector has cosine 0 to everything."""
    norms: Floats = np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)
    return norms

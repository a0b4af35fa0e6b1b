"""Words with their vectors."""

import difflib
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.config.settings import TokenizeSettings
from wordkiln.errors import InputError, UnknownWordError
from wordkiln.text.analyser import Analyser, Text
from wordkiln.vectors.neighbours import nearest, row_norms
from wordkiln.vectors.subwords import Subwords

_SPELLINGS_SEARCHED = 100_000
_AS_GIVEN = Analyser(TokenizeSettings(kind="whitespace", lowercase=False))


class Embeddings:
    """Word vectors, as `wordkiln.load` returns them.

    Attributes:
        words: The words, by falling frequency.
        vectors: A float32 matrix with a row for each word.
    """

    def __init__(
        self,
        words: Sequence[str],
        vectors: Floats,
        *,
        _subwords: Subwords | None = None,
        _analyser: Analyser = _AS_GIVEN,
    ) -> None:
        self._subwords, self._analyser = _subwords, _analyser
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
        """A copy of the word's vector. A fastText model composes one for any spelling.

        Raises `UnknownWordError`, which is a `KeyError`.
        """
        if self._subwords and isinstance(word, str) and word not in self:
            sums, sizes = self._subwords.add_up([word.encode(errors="replace").decode()])
            return np.asarray(sums[0] / max(1, int(sizes[0])))
        if word not in self:
            raise self._unknown(word)
        vector: Floats = self.vectors[self._rows[word]].copy()
        return vector

    def __repr__(self) -> str:
        return f"<Embeddings of {len(self):,} words in {self.vectors.shape[1]} dimensions>"

    def most_similar(self, word: str | Floats, topn: int = 10) -> list[tuple[str, float]]:
        """The `topn` other words with the highest cosine to a word or to a vector, best first."""
        if isinstance(word, np.ndarray):
            vector, own = word, None
        else:
            vector, own = self[word], self._rows.get(word)
            if own is None and not vector.any():  # none of its n-grams was trained
                raise self._unknown(word)
        found = nearest(self.vectors, self._norms, vector, topn, skip=own)
        return [(self.words[row], cosine) for row, cosine in found]

    def tokenize(self, text: Text) -> list[str]:
        """Split a text as the corpus was split, with its phrases joined.

        A lone vectors file does not say how that was, and splits at white space.
        """
        return self._analyser.tokens(text)

    @cached_property
    def _rows(self) -> dict[str, int]:
        # Backwards, so that a word that a file lists twice keeps its first row.
        return {self.words[row]: row for row in reversed(range(len(self)))}

    @cached_property
    def _norms(self) -> Floats:
        return row_norms(self.vectors)

    def _unknown(self, word: str) -> UnknownWordError:
        plain = unicodedata.normalize("NFKC", str(word)).lower()
        frequent = self.words[:_SPELLINGS_SEARCHED]
        near = [plain] if plain in self._rows else difflib.get_close_matches(plain, frequent)
        hint = f"; did you mean {', '.join(map(repr, near))}?" if near else ""
        return UnknownWordError(f"{word!r} is not in the vocabulary{hint}")

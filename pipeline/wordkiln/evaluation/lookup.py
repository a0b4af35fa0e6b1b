"""How a test's words find their rows."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from wordkiln.arrays import Counts


def fold(word: str) -> str:
    """Tests match words whatever their case and Unicode form."""
    return unicodedata.normalize("NFKC", word).lower()


class Lookup:
    """Among words that fold alike, the most frequent stands for all, as in gensim."""

    def __init__(self, words: Sequence[str]) -> None:
        self._rows: dict[str, int] = {}
        firsts = [self._rows.setdefault(fold(word), row) for row, word in enumerate(words)]
        self.representative: Counts = np.array(firsts, np.int64)  # for each row

    def rows(self, items: Sequence[Sequence[str]]) -> Counts:
        """Shape (items, words in an item), with -1 for an unknown word."""
        return np.array([[self._rows.get(fold(word), -1) for word in item] for item in items])


def coverage(answered: int, total: int) -> dict[str, int | float]:
    return {"coverage": answered / total if total else 0.0, "answered": answered, "total": total}

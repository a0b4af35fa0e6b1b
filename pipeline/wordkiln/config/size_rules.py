"""Defaults that follow the size of the corpus."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

_DIGITS = 2


class CorpusSize(NamedTuple):
    """The size of the text that is trained on, without its repeated lines."""

    tokens: int
    words: int  # in the vocabulary


@dataclass(frozen=True)
class BySize:
    """A default whose value is given at some sizes, in rising order.

    Between two of them it follows a power law, so a corpus that grows a little gets nearly the same
    value. Beyond the first and the last it is constant. Whole numbers give a whole number.
    """

    values: Mapping[int, float]
    unit: Literal["tokens", "words"] = "tokens"

    def __str__(self) -> str:
        """Spell out the rule. Fingerprints hold this, so a changed rule makes stages run again."""
        points = ", ".join(f"{value:,} at {size:,}" for size, value in self.values.items())
        return f"{points} {self.unit}"

    @property
    def of_large_corpus(self) -> float:
        return self.values[max(self.values)]

    def at(self, corpus: CorpusSize) -> float:
        size = max(getattr(corpus, self.unit), min(self.values))
        for (smaller, first), (larger, last) in pairwise(self.values.items()):
            if size < larger:
                progress = math.log(size / smaller) / math.log(larger / smaller)
                value = float(f"{first * (last / first) ** progress:.{_DIGITS}g}")
                return round(value) if isinstance(last, int) else value
        return self.of_large_corpus

"""What a set of vectors gave on each item of a test, so that any of the items can be scored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Doubles
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest


class Answers(NamedTuple):
    """The functions take places in `items`."""

    measure: str  # the dotted name of the main score
    items: NDArray[Any]  # an id for each item that is scored, which is the same for all vectors
    scores: Callable[[Counts], dict[str, Any]]
    terms: Callable[[Counts], Doubles] | None = None  # their mean is the main score
    groups: NDArray[Any] | None = None  # the items of one group tend to succeed or fail together

    def all_scores(self) -> dict[str, Any]:
        return self.scores(np.arange(len(self.items)))


class Test(ABC):
    @abstractmethod
    def answer(self, tested: VectorsUnderTest) -> list[Answers]:
        """There is one element for each kind of item that the test has."""

    def score(self, tested: VectorsUnderTest) -> dict[str, Any]:
        parts = (answers.all_scores() for answers in self.answer(tested))
        return {name: value for part in parts for name, value in part.items()}

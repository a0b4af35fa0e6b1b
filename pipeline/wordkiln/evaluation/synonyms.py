"""Multiple-choice synonyms, as in TOEFL: is the right choice the nearest by cosine?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, coverage


@dataclass(frozen=True)
class SynonymSet:
    questions: list[list[str]]  # the word, the right choice, and the wrong ones

    @property
    def words(self) -> list[str]:
        return [word for question in self.questions for word in question]

    def score(self, tested: VectorsUnderTest) -> dict[str, Any]:
        """A question counts if its word, its answer and a wrong choice are known. Ties fail."""
        outcomes = []
        for word, right, *wrong in self.questions:
            rows = [*map(tested.lookup.row, (word, right)), *tested.lookup.known(wrong)]
            if min(rows) >= 0 and len(rows) > 2:
                unit = tested.unit(np.array(rows))
                cosines = unit[1:] @ unit[0]
                outcomes.append(bool(cosines[0] > cosines[1:].max()))
        accuracy = sum(outcomes) / len(outcomes) if outcomes else None
        return {"accuracy": accuracy, **coverage(len(outcomes), len(self.questions))}

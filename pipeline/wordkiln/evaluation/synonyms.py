"""Multiple-choice synonyms, as in TOEFL: is the right choice the nearest by cosine?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wordkiln.arrays import Counts
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage


@dataclass(frozen=True)
class SynonymSet(Test):
    questions: list[list[str]]  # the word, the right choice, and the wrong ones

    @property
    def words(self) -> list[str]:
        return [word for question in self.questions for word in question]

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """A question counts if its word, its answer and a wrong choice are known. Ties fail."""
        outcomes = {}
        for number, (word, right, *wrong) in enumerate(self.questions):
            rows = [*map(tested.lookup.row, (word, right)), *tested.lookup.known(wrong)]
            if min(rows) >= 0 and len(rows) > 2:
                unit = tested.unit(np.array(rows))
                cosines = unit[1:] @ unit[0]
                # With fewer wrong choices, it is another and easier question.
                choices = [tested.lookup.row(choice) >= 0 for choice in wrong]
                outcomes[f"{number} {choices}"] = cosines[0] > cosines[1:].max()
        is_right = np.array([*outcomes.values()], np.float64)

        def scores(places: Counts) -> dict[str, Any]:
            accuracy = float(is_right[places].mean()) if len(places) else None
            return {"accuracy": accuracy, **coverage(len(places), len(self.questions))}

        return Answers("accuracy", np.array([*outcomes], np.str_), scores, is_right.take)

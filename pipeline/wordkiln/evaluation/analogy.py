"""Analogies: for `a b c d`, is d the best answer to "a is to b as c is to what?"

    3CosAdd   cos(x, b) - cos(x, a) + cos(x, c)
    3CosMul   p(x, b) p(x, c) / (p(x, a) + ε),  p = (1 + cos) / 2    (Levy and Goldberg 2014)

A set has far fewer words than questions, so each word's cosines are computed once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage

_COSINES_AT_ONCE = 1 << 23
_EPSILON = 1e-6  # as in gensim

Pair = tuple[str, tuple[str, ...]]  # a word, and the right answers to it


class _Question(NamedTuple):
    a: int
    b: int
    c: int
    answers: tuple[int, ...]
    number: int  # in the whole set


@dataclass(frozen=True)
class AnalogySet(Test):
    sections: dict[str, list[tuple[Pair, Pair]]]
    skipped: int = 0  # rows of the file without a question

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """Ask each question. One with a word beyond the cut-off only lowers the coverage."""
        lookup = tested.lookup
        cutoff = tested.settings.analogy_cutoff
        cutoff = cutoff if tested.lexicon.is_by_frequency else len(tested.vectors)
        unit = tested.unit(slice(cutoff))
        representative = lookup.representatives(len(unit))

        @cache
        def rows(pair: Pair) -> tuple[int, tuple[int, ...]] | None:
            word = lookup.row(pair[0])
            answers = map(lookup.row, pair[1])
            known = tuple(row for row in answers if 0 <= row < cutoff)
            return (word, known) if 0 <= word < cutoff and known else None

        ends = np.cumsum([0, *map(len, self.sections.values())]).tolist()
        right = np.zeros((ends[-1], 2))
        answered: list[_Question] = []
        for start, questions in zip(ends, self.sections.values(), strict=False):
            answerable = []
            for number, (given, asked) in enumerate(questions, start):
                if (given_rows := rows(given)) and (asked_rows := rows(asked)):
                    a, (b, *_) = given_rows
                    answerable.append(_Question(a, b, *asked_rows, number))
            for batch in _batches(answerable, max(3, _COSINES_AT_ONCE // len(unit))):
                _mark_right(unit, representative, batch, right)
            answered += answerable
        items = np.array([question.number for question in answered], np.int64)

        def scores(places: Counts) -> dict[str, Any]:
            chosen = items[places]
            sections = {
                name: _summary(right[chosen[(chosen >= start) & (chosen < end)]], end - start)
                for name, (start, end) in zip(self.sections, pairwise(ends), strict=True)
            }
            whole = _summary(right[chosen], len(right))
            return whole | {"cutoff": cutoff, "skipped": self.skipped, "sections": sections}

        groups = np.array([question.c for question in answered], np.int64)
        return Answers("accuracy", items, scores, lambda places: right[items[places], 0], groups)


def _summary(right: Doubles, total: int) -> dict[str, Any]:
    by_adding, by_multiplying = right.mean(axis=0).tolist() if len(right) else (None, None)
    return {"accuracy": by_adding, "accuracy_cosmul": by_multiplying} | coverage(len(right), total)


def _batches(questions: Sequence[_Question], most_words: int) -> Iterator[list[_Question]]:
    batch: list[_Question] = []
    words: set[int] = set()
    for question in sorted(questions):
        if len(words) + 3 > most_words and not words.issuperset(question[:3]):
            yield batch
            batch = []
            words = set()
        batch.append(question)
        words.update(question[:3])
    if batch:
        yield batch


def _mark_right(
    unit: Floats, representative: Counts, questions: Sequence[_Question], right: Doubles
) -> None:
    """`right` has a row for each question of the set, and a column for each method."""
    words = np.unique([question[:3] for question in questions])
    index = {word: at for at, word in enumerate(words.tolist())}
    cosines = unit[words] @ unit.T
    shifted = (1 + cosines) / 2
    # No spelling of a question's own words may be its answer.
    spellings = np.flatnonzero(np.isin(representative, words))
    of_question = np.searchsorted(words, representative[spellings]), spellings
    cosines[of_question] = -np.inf
    shifted[of_question] = 0
    scores = np.empty(len(unit), np.float32)
    for (a, b), group in groupby(questions, lambda asked: (index[asked.a], index[asked.b])):
        of_a = spellings[of_question[0] == a]
        with np.errstate(invalid="ignore"):
            offset = cosines[b] - cosines[a]
            ratio = shifted[b] / (shifted[a] + _EPSILON)
        offset[of_a] = -np.inf
        ratio[of_a] = 0
        for question in group:
            added = np.add(offset, cosines[index[question.c]], out=scores).argmax()
            multiplied = np.multiply(ratio, shifted[index[question.c]], out=scores).argmax()
            right[question.number, 0] = int(representative[added]) in question.answers
            right[question.number, 1] = int(representative[multiplied]) in question.answers

"""Scores a trained classifier on labelled texts: its held-out rows, or a test file.

The accuracy is how often the best label is a true one, which is also called precision at 1. For
precision and recall, the best label is predicted. If a row may have several, so is any other label
that has a probability of at least a half.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.corpus.labelled import labels_among
from wordkiln.errors import InputError
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.embeddings import serving_of

OF_EACH_LABEL = ("labels.*.precision", "labels.*.recall", "labels.*.f1")
MEASURES = ("accuracy", "majority", "macro_f1", "micro_f1", "calibration_error")
METRIC_NAMES = (*MEASURES, *OF_EACH_LABEL)
_BINS = 10
_CONFUSIONS = 8
_ERRORS = 6
_NUMBERS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class Predictions:
    """A model's answers for some texts, beside the truth. A label is a number in `names`."""

    names: Sequence[str]  # the model's by falling count in training, and then any others
    truth: Sentences
    predicted: Sentences
    best: Counts
    confidence: Floats  # the probability of the best label

    @staticmethod
    def of(
        names: Sequence[str], truth: Sentences, probabilities: Iterable[Floats], several: bool
    ) -> "Predictions":
        """`probabilities` gives a row for each text, in any number of blocks."""
        predicted: list[Counts] = []
        best = [np.zeros(0, np.int64)]
        confidence = [np.zeros(0, np.float32)]
        for block in probabilities:
            best.append(block.argmax(axis=1))
            confidence.append(block.max(axis=1))
            is_predicted = (block >= 0.5) & several
            is_predicted[np.arange(len(block)), best[-1]] = True
            predicted += map(np.flatnonzero, is_predicted)
        joined = np.concatenate(best), np.concatenate(confidence)
        return Predictions(names, truth, Sentences.of(predicted), *joined)

    @property
    def is_right(self) -> NDArray[np.bool_]:
        return np.isin(self._keys(Sentences.singly(self.best)), self._keys(self.truth))

    def scores(self, rows: Counts) -> dict[str, Any]:
        """Score some of the texts. Every label is listed, with None for what cannot be known."""
        truth = self.truth.take(rows)
        predicted = self.predicted.take(rows)
        hits = predicted.words[np.isin(self._keys(predicted), self._keys(truth))]
        true, claimed, right = (
            np.bincount(labels, minlength=len(self.names)).tolist()
            for labels in (truth.words, predicted.words, hits)
        )
        labels = {
            name: {
                "precision": _ratio(found, asserted),
                "recall": _ratio(found, wanted),
                "f1": _ratio(2 * found, asserted + wanted),
                "rows": wanted,
            }
            for name, wanted, asserted, found in zip(self.names, true, claimed, right, strict=True)
        }
        f1s = [scores["f1"] for scores in labels.values() if scores["f1"] is not None]
        is_right = self.is_right[rows]
        confidence = self.confidence[rows]
        bins = np.minimum(confidence * _BINS, _BINS - 1).astype(np.int64)
        return {
            "accuracy": _ratio(is_right.sum(), len(rows)),
            "majority": _ratio(true[0], len(rows)),
            "macro_f1": _ratio(sum(f1s), len(f1s)),
            "micro_f1": _ratio(2 * sum(right), sum(true) + sum(claimed)),
            "calibration_error": _ratio(
                abs(np.bincount(bins, confidence - is_right)).sum(), len(rows)
            ),
            "labels": labels,
            "confusions": self._confusions(rows[~is_right]),
            "confident_errors": self._confident_errors(rows[~is_right]),
        }

    def _confusions(self, wrong: Counts) -> list[dict[str, Any]]:
        truth = self.truth.take(wrong)
        given = np.repeat(self.best[wrong], truth.lengths)
        pairs = Counter(zip(truth.words.tolist(), given.tolist(), strict=True))
        return [
            {"true": self.names[true], "predicted": self.names[predicted], "rows": count}
            for (true, predicted), count in pairs.most_common(_CONFUSIONS)
        ]

    def _confident_errors(self, wrong: Counts) -> list[dict[str, Any]]:
        """A text is named by its number, so that the metrics hold none."""
        surest = wrong[np.argsort(-self.confidence[wrong], kind="stable")[:_ERRORS]]
        labels = self.truth.take(surest).to_arrow().to_pylist()
        return [
            {
                "row": row,
                "true": [self.names[label] for label in own],
                "predicted": self.names[self.best[row]],
                "probability": float(self.confidence[row]),
            }
            for row, own in zip(surest.tolist(), labels, strict=True)
        ]

    def _keys(self, labels: Sentences) -> Counts:
        return np.asarray(labels.owners * len(self.names) + labels.words)


def _ratio(part: Any, whole: int) -> float | None:
    return float(part / whole) if whole else None


@dataclass(frozen=True)
class LabelledSet(Test):
    name: str
    texts: pa.Array
    labels: Sequence[str]  # of each text, as `corpus.labelled` writes them

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """A label that the model lacks counts as missed, and lowers the coverage."""
        if not (read := serving_of(tested.vectors).read_classifier):
            cause = f"only a classifier's version can be scored on {self.name}"
            raise InputError(cause, "to test vectors on labels, use evaluation.classification")
        model = read(tested.lexicon.analyser)
        ids = {name: number for number, name in enumerate(model.labels)}
        by_row = [labels_among(written, ids, model.is_multi_label) for written in self.labels]
        is_known = np.array([any(name in ids for name in names) for names in by_row])
        if not is_known.any():
            cause = (
                f"{self.name} has none of the model's labels, but others such as {by_row[0][0]!r}"
            )
            raise InputError(cause, f"the model has {', '.join(model.labels):.200}")
        truth = Sentences.of([[ids.setdefault(name, len(ids)) for name in row] for row in by_row])
        step = max(1, _NUMBERS_AT_ONCE // len(model.labels))
        blocks = (
            model.probabilities(self.texts[start : start + step])
            for start in range(0, len(self.texts), step)
        )
        predictions = Predictions.of(list(ids), truth, blocks, model.is_multi_label)

        def scores(rows: Counts) -> dict[str, Any]:
            return predictions.scores(rows) | coverage(int(is_known[rows].sum()), len(rows))

        def terms(rows: Counts) -> Doubles:
            return predictions.is_right[rows].astype(np.float64)

        return Answers("accuracy", np.arange(len(self.texts)), scores, terms)

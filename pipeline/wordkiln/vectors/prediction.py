"""A model's own prediction of the next item, from its stored weights.

    score(a, b) = input(a) · output(b) + prior(b)  =  ln P(b | a) + a constant for each a

Negative sampling learns the log odds against its noise, so its prior is the log of the noise
distribution. GloVe's prior is its bias. The exact softmax needs none.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.models.language.bilm import FORWARD, BiLm
from wordkiln.models.language.contextual import TOKENS_AT_ONCE
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.vectors.ranking import Filter, rank
from wordkiln.vectors.subwords import Subwords

DECAY = 0.4  # better than the last item alone on orders and on ratings; see the benchmarks
_WITH_OUTPUT_ROWS = ("skipgram", "cbow", "fasttext", "doc2vec", "glove")
_NUMBERS_A_BLOCK = 1 << 22


class NoPredictionError(InputError):
    """These vectors have no output rows."""


@dataclass(frozen=True)
class Predictor(ABC):
    outputs: Floats  # with the prior as the last column, so that a score is one inner product

    def first(self, items: int) -> Self:
        return replace(self, outputs=self.outputs[:items])

    @abstractmethod
    def queries(self, histories: Sentences, decay: float) -> Floats:
        """A row for each history, which ends with a 1 for the prior. No history may be empty."""

    @abstractmethod
    def item_queries(self) -> Floats:
        """Rows for single items, from which the query of any history can be made."""

    def recommend(
        self, histories: Sentences, topn: int, allowed: Filter, decay: float = DECAY
    ) -> tuple[Sentences, Floats]:
        return rank(self.queries(histories, decay), self.outputs, topn, histories, allowed)


@dataclass(frozen=True)
class ItemPredictor(Predictor):
    inputs: Floats

    @staticmethod
    def of(rows: Floats) -> "ItemPredictor":
        """`rows` are those of `predictor_rows`."""
        return ItemPredictor(rows[:, rows.shape[1] // 2 :], rows[:, : rows.shape[1] // 2])

    def item_queries(self) -> Floats:
        return np.pad(self.inputs[: len(self.outputs)], ((0, 0), (0, 1)), constant_values=1)

    def queries(self, histories: Sentences, decay: float) -> Floats:
        """The weighted mean of each history's inputs."""
        from scipy.sparse import csr_array  # imported late because it is slow

        lengths, (items, which) = histories.lengths, np.unique(histories.words, return_inverse=True)
        ages = np.repeat(histories.offsets[1:], lengths) - 1 - np.arange(len(which))
        weights = csr_array(
            (float(decay) ** ages, which, histories.offsets), (len(lengths), len(items))
        )
        means = weights @ self.inputs[items] / (weights @ np.ones((len(items), 1)))
        return np.hstack([means, np.ones((len(means), 1))], dtype=np.float32)


@dataclass(frozen=True)
class HistoryPredictor(Predictor):
    """The forward half of an `elmo` model, whose query is its state after the whole history."""

    network: BiLm

    @staticmethod
    def of(network: BiLm) -> "HistoryPredictor":
        return HistoryPredictor(network.outputs[: len(network.vocabulary)], network.loaded())

    def queries(self, histories: Sentences, decay: float) -> Floats:
        runs = histories.tails(LONGEST_SENTENCE).chunks(TOKENS_AT_ONCE)
        last = (self.after_each_item(run)[run.offsets[1:] - 1] for run in runs)
        return np.concatenate([self.outputs[:0], *last])

    def after_each_item(self, histories: Sentences) -> Floats:
        before_any = histories.offsets[:-1] + np.arange(len(histories.lengths))
        return np.delete(self.network.queries(FORWARD, histories), before_any, axis=0)

    def item_queries(self) -> Floats:
        cause = "an elmo model's query depends on the whole history, so no item has one of its own"
        raise NoPredictionError(cause, "call `recommend`, or train skipgram")


def require_decay(decay: object) -> None:
    if not isinstance(decay, int | float | np.floating) or not 0 <= decay <= 1:
        raise InputError(f"decay should be a number from 0 to 1, not {decay!r:.40}")


def require_output_rows(model: Mapping[str, Any]) -> None:
    """`model` is that section of a version's settings."""
    if model["kind"] not in _WITH_OUTPUT_ROWS:
        lacking = f"a {model['kind']} model has no output row for each item"
    elif model["kind"] != "glove" and model["loss"] == "hierarchical":
        lacking = "the hierarchical softmax has no output row for each item"
    elif (
        model["kind"] == "doc2vec" and model["architecture"] == "dbow" and not model["train_words"]
    ):
        lacking = "this doc2vec model has no input row for each item"
    else:
        return
    advice = "train skipgram with model.loss = negative, or ask for the nearest neighbours"
    raise NoPredictionError(f"{lacking}, so it cannot recommend", advice)


def predictor_rows(
    settings: Mapping[str, Mapping[str, Any]],
    weights: Callable[[str], RowBlocks],
    vocabulary: Vocabulary,
    subwords: Subwords | None,
) -> RowBlocks:
    """Each item's input row, output row and prior. The exported vectors are post-processed."""
    model, size = settings["model"], len(vocabulary)
    require_output_rows(model)
    dim, inputs, outputs = model["dim"], weights("word"), weights("context")
    if model["kind"] == "glove" and not settings["cooccurrence"]["symmetric"]:
        inputs, outputs = outputs, inputs  # a context then stands before its word
    ngrams = subwords and replace(subwords, vectors=inputs.from_row(size).whole())
    edges = [*range(0, size, max(1, _NUMBERS_A_BLOCK // dim)), size]

    def read(block: int) -> Floats:
        rows = slice(*edges[block : block + 2])
        own, predicted = inputs[rows][:, :dim], outputs[rows]
        if ngrams:
            sums, sizes = ngrams.add_up(vocabulary.words[rows])
            own = (own + sums) / (sizes[:, None] + 1)
        if model["kind"] == "glove":
            prior = predicted[:, dim]
        else:
            exponent = model["noise_exponent"] if model["loss"] == "negative" else 0
            prior = exponent * np.log(vocabulary.counts[rows])
        return np.hstack([own, predicted[:, :dim], prior[:, None]], dtype=np.float32)

    return RowBlocks(edges, 2 * dim + 1, read)

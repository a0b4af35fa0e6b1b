"""A linear classifier of low rank, in the shape of fastText's (Joulin et al. 2017).

A text's vector is a weighted sum of rows of the table `word`, and the table `label` scores it.
"""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds, positions
from wordkiln.corpus.stages.vocabulary import VocabularyResult
from wordkiln.evaluation.labelled import METRIC_NAMES, Predictions
from wordkiln.kernels.label_losses import Head, label_probabilities
from wordkiln.kernels.weighted_texts import Descent, FeatureRows, Texts, text_vectors, train_texts
from wordkiln.models.classifier import features, label_set
from wordkiln.models.classifier.calibration import calibrate
from wordkiln.models.classifier.examples import LabelledTexts, joined_labels
from wordkiln.models.classifier.features import Features
from wordkiln.models.classifier.label_set import LabelSet
from wordkiln.models.classifier.labels_stage import LABELS
from wordkiln.models.classifier.settings import ClassifierSettings
from wordkiln.models.classifier.telling_words import telling_words, words_searched
from wordkiln.storage.parquet import read_parquet
from wordkiln.text.token_ids import Sentences
from wordkiln.training.model import (
    Batches,
    Loss,
    NoisePool,
    TrainedModel,
    WorkingSet,
)
from wordkiln.training.tables import Table, Tables

log = logging.getLogger(__name__)

_OUTPUT_RATE = 0.1  # every text moves the output rows, and only a few move an input row
_ROWS_AT_FULL_RATE = 400  # of a label
_LEAST_RATE_SHARE = 0.2
_BASE_ROW_LENGTH = 8
_LABELS_NAMED = 10
_FEWEST_ROWS_TO_JUDGE = 20
_SHARE_OF_ERRORS = 0.9  # of the majority's; a model with more has learned next to nothing
_NUMBERS_AT_ONCE = 1 << 24
# Before its stage has run, a model is only asked for estimates.
_UNCOUNTED = LabelSet(["a", "b"], np.ones(2, np.int64), np.full(2, 0.5), "softmax")


class TextClassifier(TrainedModel):
    settings: ClassifierSettings
    settings_class = ClassifierSettings
    stages = (LABELS,)
    own_metric_names = METRIC_NAMES
    layout = (*TrainedModel.layout, *ClassifierSettings.follows_base)

    @cached_property
    def labels(self) -> LabelSet:
        if not self.files:
            return _UNCOUNTED
        return LabelSet.from_table(read_parquet(self.files / label_set.FILE_NAME))

    @cached_property
    def features(self) -> Features:
        ngrams = features.SCHEMA.empty_table()
        if self.files:
            ngrams = read_parquet(self.files / features.FILE_NAME)
        return Features(self.settings, self.vocabulary, ngrams)

    def tables(self) -> list[Table]:
        return self._with_input_rows(self.features.rows)

    @cached_property
    def estimated_tables(self) -> list[Table]:
        if self.files:
            return self.tables()
        ngrams = min(self.settings.max_ngrams, 2 * int(self.vocabulary.counts.sum()))
        return self._with_input_rows(len(self.vocabulary) + ngrams)

    @property
    def id_count(self) -> int:
        return self.features.rows

    def unlearnable_words(self, counted: VocabularyResult) -> int:
        return 0  # a text of one word has a label too

    def working_set(self, ids: DistinctIds, noise: NoisePool | None = None) -> WorkingSet[Self]:
        """The ids are features. The rows of their words' character n-grams follow them."""
        words = ids.words[ids.words < len(self.vocabulary)]
        layout, _ = self.features.rows_of_words(self.vocabulary.words.take(words), words)
        is_added = np.zeros(self.features.rows, np.bool_)
        is_added[layout.bag_rows] = True
        is_added[ids.words] = False
        rows = np.concatenate([ids.words, np.flatnonzero(is_added)], dtype=np.int32)
        local = copy(self)
        local._head = self._head
        local._layout = layout._replace(
            bag_rows=positions(rows)[layout.bag_rows], shift=0, weights=layout.weights[rows]
        )
        labels = np.arange(len(self.labels.names), dtype=np.int32)
        return WorkingSet(local, ids, {"word": rows, "label": labels})

    def step(self, tables: Tables, chunk: LabelledTexts, rate: float, seed: int) -> Loss:
        order = np.random.default_rng(seed).permutation(len(chunk.weights))
        rate = float(rate) * self._rate_share
        descent = Descent(
            input_rate=rate,
            output_rate=rate * (_OUTPUT_RATE if self._is_tfidf else 1),
            dropout=float(self.settings.dropout if rate else 0),
            seed=seed,
        )
        total = train_texts(
            tables["word"],
            tables["label"],
            self._head,
            self._layout if self.settings.max_n else self._layout.without_bags(),
            chunk.texts,
            chunk.labels,
            chunk.weights,
            order,
            descent,
        )
        return Loss(total, len(order))

    def loss_limit(self) -> float:
        labels = len(self.labels.names)
        return 10 + (2 * labels if self.labels.is_multi_label else 4 * math.log(labels))

    def own_metrics(self, load: Callable[[], Tables], chunks: Iterable[Any]) -> dict[str, Any]:
        """Calibrate the probabilities, and score the labels. The loss is the calibrated one."""
        labels = self.labels
        held_out: list[LabelledTexts] = list(chunks)
        tables = load()
        outputs = np.array(tables["label"])
        telling = {"telling_words": self._telling_words(tables, outputs)}
        if not held_out:
            nothing = Predictions.of(labels.names, Sentences.of([]), [], labels.is_multi_label)
            return nothing.scores(np.arange(0)) | telling
        hidden = np.concatenate(
            [text_vectors(tables["word"], chunk.texts, self._layout) for chunk in held_out]
        )
        truth = joined_labels(held_out)
        weights = np.concatenate([chunk.weights for chunk in held_out])
        calibration, loss = calibrate(self._head, outputs, hidden, truth, weights)
        head = calibration.of_head(self._head)

        def probabilities(vectors: Floats) -> Floats:
            result = np.zeros((len(vectors), len(outputs)), np.float32)
            label_probabilities(head, outputs, calibration.of_rows(vectors), False, result)
            return result

        blocks = np.array_split(hidden, len(hidden) * len(outputs) // _NUMBERS_AT_ONCE + 1)
        found = Predictions.of(
            labels.names, truth, map(probabilities, blocks), labels.is_multi_label
        )
        scores = found.scores(np.arange(len(hidden)))
        has_lead = 1 - scores["accuracy"] < _SHARE_OF_ERRORS * (1 - scores["majority"])
        if len(hidden) >= _FEWEST_ROWS_TO_JUDGE and not has_lead:
            log.warning(
                "export: the held-out accuracy is %.3f, and the most frequent label alone gives "
                "%.3f; check the labels, or for a rare one use a threshold on its probability",
                scores["accuracy"],
                scores["majority"],
            )
        return {"loss": loss, "calibration": calibration._asdict(), **scores, **telling}

    def _telling_words(self, tables: Tables, outputs: Floats) -> dict[str, list[str]]:
        seen = int(np.count_nonzero(self.vocabulary.counts))  # a base model's other words are last
        count = min(seen, words_searched(len(outputs)))
        words = self.vocabulary.words[:count].to_pylist()
        vectors = self._first_words(tables, count)
        return telling_words(self._head, outputs, self.labels.names, vectors, words)

    @classmethod
    def notes_on_change(cls, new: Mapping[str, Any], old: Mapping[str, Any]) -> list[str]:
        notes = []
        for verb, has, lacks in (("gained", new, old), ("lost", old, new)):
            if names := [name for name in has["labels"] if name not in lacks["labels"]]:
                listed = ", ".join(names[:_LABELS_NAMED]) + ", ..." * (len(names) > _LABELS_NAMED)
                notes.append(f"the classifier has {verb} labels, {len(names):,} in all: {listed}")
        return notes

    def word_vectors(self, tables: Tables) -> Floats:
        return self._first_words(tables, len(self._layout.offsets) - 1)[:, : self.dim]

    def _first_words(self, tables: Tables, count: int) -> Floats:
        """A word's vector is what it adds to a text's, with its n-grams, for a weight of 1."""
        layout = self._layout
        words = np.arange(count + 1, dtype=np.int32)
        scales = np.reciprocal(layout.bag_weights[layout.offsets[:count]])
        return text_vectors(tables["word"], Texts(words, words[:-1], scales), layout)

    def products_a_token(self) -> float:
        settings = self.settings
        characters = 4 * (settings.max_n - settings.min_n + 1) if settings.max_n else 0
        rows_a_token = self.vocabulary.lines / max(1, self.vocabulary.counts.sum())
        labels = len(self.labels.names)
        outputs = math.log2(labels) if self.labels.loss == "hierarchical" else labels
        # An input row is fetched for only one product, which takes as long as several.
        return float(self.dim * (5 * (settings.word_ngrams + characters) + outputs * rows_a_token))

    def working_rows(self, table: Table, fraction: float) -> float:
        """N-grams are rarer than words, so a share has a smaller part of them."""
        return table.rows * self.words_in(fraction) / len(self.vocabulary)

    # Warm starts

    @property
    def inherits_everything(self) -> bool:
        return False  # labels may have changed on the same text, so all epochs run

    def matching_rows(self, table: Table, other: Self, rows: slice) -> Ids:
        if table.name == "label":
            # Rows of another loss, or of another tree, mean something else.
            is_alike = self.labels.loss == other.labels.loss != "hierarchical"
            places = {name: row for row, name in enumerate(other.labels.names) if is_alike}
            return np.array([places.get(name, -1) for name in self.labels.names[rows]], np.int32)
        words = super().matching_rows(table, other, rows)
        first = len(self.vocabulary)
        buckets = self.features.buckets[max(0, rows.start - first) : max(0, rows.stop - first)]
        end = [other.features.rows - 1] * (rows.stop == self.features.rows)
        return np.array([*words, *other.features.find(buckets), *end], np.int32)

    def adopt(self, tables: Tables, batches: Batches) -> None:
        """Start the words from these vectors, centred, and scaled to suit the learning rate."""
        if not self._is_tfidf:
            super().adopt(tables, batches)
            return
        counts = self.vocabulary.counts
        total = np.zeros(self.dim)
        squares = words_seen = 0.0
        for words, vectors in batches():
            total += counts[words] @ vectors
            squares += counts[words] @ np.square(vectors).sum(axis=1)
            words_seen += counts[words].sum()
        centre = total / max(1, words_seen)
        length = math.sqrt(max(0, float(squares / max(1, words_seen) - centre @ centre))) or 1
        for words, vectors in batches():
            tables["word"][words, : self.dim] = (vectors - centre) * (_BASE_ROW_LENGTH / length)
        tables["label"][:] = 0  # the words already point somewhere, so no random start is needed

    @property
    def _is_tfidf(self) -> bool:
        return self.settings.weighting == "tfidf"

    @cached_property
    def _rate_share(self) -> float:
        """Many rows teach a label early, and long steps would then learn their noise by heart."""
        share = _ROWS_AT_FULL_RATE / self.labels.counts.mean()
        return float(np.clip(share, _LEAST_RATE_SHARE, 1)) if self._is_tfidf else 1.0

    @cached_property
    def _head(self) -> Head:
        return self.labels.head(with_priors=self._is_tfidf)

    @cached_property
    def _layout(self) -> FeatureRows:
        ids = np.arange(len(self.vocabulary), dtype=np.int32)
        return self.features.rows_of_words(self.vocabulary.words, ids)[0]

    def _with_input_rows(self, rows: int) -> list[Table]:
        """With `tfidf` the outputs start random, so a rare feature holds only what it learned."""
        dim = self.dim
        of_inputs, of_outputs = (1e-3 / dim, (3 / dim) ** 0.5) if self._is_tfidf else (1 / dim, 0)
        return [
            Table("word", rows, dim, spread=of_inputs),
            Table("label", len(self.labels.names), dim, spread=of_outputs, dense=True),
        ]

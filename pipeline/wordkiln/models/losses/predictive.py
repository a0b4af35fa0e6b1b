"""Base classes for the models that predict a word from other words."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from wordkiln.arrays import Bits, Floats, Ids
from wordkiln.config.size_rules import BySize
from wordkiln.config.value_types import Number
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.kernels.sampling import keep_thresholds
from wordkiln.models.losses import LOSSES
from wordkiln.models.losses.base import LossSettings, Output, Update
from wordkiln.models.losses.windows import Windows, subsample
from wordkiln.text.token_ids import Sentences
from wordkiln.training.model import NoisePool, TrainedModel, WorkingSet
from wordkiln.training.tables import Table, Tables

_LEAST_USUAL_KEPT = 0.25  # about half of natural text is kept
_CONTEXTS_AT_ONCE = 1 << 22


class PredictiveModel(TrainedModel):
    """A model that predicts words through one of the losses.

    The table `word` holds the input vectors, and `context` holds the output layer.
    """

    settings: LossSettings
    layout: ClassVar[tuple[str, ...]] = (*TrainedModel.layout, "loss")

    @cached_property
    def output(self) -> Output:
        return LOSSES[self.settings.loss](self.settings, self.vocabulary.counts, self.dim)

    def check(self) -> list[str]:
        self.output.check(len(self.vocabulary))
        return []

    def loss_limit(self) -> float:
        return 1.5 * self.output.untrained_loss()

    @property
    def inherits_everything(self) -> bool:
        return self.output.rows_are_words  # new counts give a different Huffman tree

    def working_set(self, ids: DistinctIds, noise: NoisePool | None = None) -> WorkingSet[Self]:
        if noise and self._needs_all_words:
            ids = DistinctIds(np.arange(len(self.vocabulary), dtype=np.int32))
        working = super().working_set(ids)
        symbols = self._symbols(ids.words)
        working.model.output, working.rows["context"] = self.output.restricted(symbols, noise)
        if "word" in working.rows:
            working.rows["word"] = symbols
        return working

    def products_a_token(self) -> float:
        return super().products_a_token() + self.output.rows_scored() * self.dim

    def working_rows(self, table: Table, fraction: float) -> float:
        words = table.rows if self._needs_all_words else self.words_in(fraction)
        return self.output.working_rows(words) if table.name == "context" else words

    def matching_rows(self, table: Table, other: Self, rows: slice) -> Ids:
        if table.name == "context" and not self.output.rows_are_words:
            return np.full(rows.stop - rows.start, -1, np.int32)
        return super().matching_rows(table, other, rows)

    @property
    def _needs_all_words(self) -> bool:
        return self.output.needs_all_words

    def _symbols(self, words: Ids) -> Ids:
        """Return the symbols that are predicted in text that has these words."""
        return words


class WindowSettings(LossSettings):
    # A small corpus has few examples of each word, so each must be used more. A wider window does
    # that with less overfitting than more epochs do.
    defaults = {
        "model.window": BySize({250_000: 15, 15_000_000: 5}),
        "model.subsample": BySize({2_500: 0.1, 250_000: 1e-4}),
        "train.epochs": BySize({50_000: 20, 250_000: 10, 4_000_000: 10, 15_000_000: 5}),
    }
    defaults_for_events = {
        "model.dim": 64,
        "model.window": 5,
        "model.subsample": 0,  # it would hide how popular the top items are
        "model.negatives": 23,
        "model.noise_exponent": 0.5,
        "train.epochs": BySize({500_000: 20, 30_000_000: 5}),
        "train.learning_rate": 0.06,
    }

    subsample: Number = Field(default=1e-4, ge=0, lt=1)
    """Subsample words whose frequency is above this fraction. 0 keeps all."""

    def implied_defaults(self) -> dict[str, Any]:
        # The exact softmax takes one step for all contexts of a word, and more would overshoot.
        return {"model.window": 5} if self.loss == "softmax" else {}


class WindowModel(PredictiveModel):
    """A model that predicts the word at the centre of a window, after subsampling."""

    settings: WindowSettings

    def tables(self) -> list[Table]:
        words = len(self.vocabulary)
        dim = self.dim
        return [Table("word", words, dim, spread=1 / dim), Table("context", words, dim)]

    def context_vectors(self, tables: Tables) -> Floats:
        return self.output.word_vectors(super().context_vectors(tables))

    def working_set(self, ids: DistinctIds, noise: NoisePool | None = None) -> WorkingSet[Self]:
        working = super().working_set(ids, noise)
        working.model._keep = self._keep[working.ids.words]
        return working

    def products_a_token(self) -> float:
        """A window has about as many contexts as its largest radius, unless its line ends first."""
        line = self.vocabulary.counts.sum() / max(1, self.vocabulary.lines)
        contexts = min(self.settings.radius + 1, float(line))
        return self._share_kept * contexts * self.output.rows_scored() * self.dim

    def check(self) -> list[str]:
        super().check()
        kept = self._share_kept
        advice = "with so small a vocabulary, raise model.subsample or set it to 0"
        warning = f"subsampling keeps only {kept:.0%} of the tokens; {advice}"
        return [warning] if kept < _LEAST_USUAL_KEPT else []

    def batches(
        self, tables: Tables, chunk: SentenceChunk | Windows, rate: float, seed: int
    ) -> Iterator[tuple[Update, Windows]]:
        """Yield a chunk's stored windows, or draw windows from its sentences."""
        if isinstance(chunk, Windows):
            yield Update(tables["word"], tables["context"], rate, seed), chunk
            return
        for update, kept, _ in self.runs(tables, chunk.known_words(), rate, seed):
            yield update, Windows.draw(kept, self.settings, update.seed)

    def runs(
        self, tables: Tables, sentences: Sentences, rate: float, seed: int
    ) -> Iterator[tuple[Update, Sentences, slice]]:
        """Yield the subsampled sentences in batches, so that their windows fit in memory."""
        kept = subsample(sentences, self._keep, seed)
        for number, run in enumerate(kept.runs(_CONTEXTS_AT_ONCE // self.settings.radius)):
            update = Update(tables["word"], tables["context"], rate, seed ^ number)
            yield update, kept.cut_out(run), run

    @cached_property
    def _share_kept(self) -> float:
        return float(np.average(self._keep / 2.0**32, weights=self.vocabulary.counts))

    @cached_property
    def _keep(self) -> Bits:
        return keep_thresholds(self.vocabulary.counts, self.settings.subsample)

"""Skip-gram and CBOW (Mikolov et al. 2013). They differ only in the input rows of a prediction."""

import math
from functools import cached_property
from typing import ClassVar

import numpy as np

from wordkiln.config.settings import Settings
from wordkiln.config.size_rules import BySize
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.corpus.stage import Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.models.losses.base import Bags
from wordkiln.models.losses.predictive import WindowModel, WindowSettings
from wordkiln.models.losses.windows import Windows
from wordkiln.models.word2vec.pairs_stage import PAIRS
from wordkiln.training.model import Loss, Scheduling
from wordkiln.training.tables import Tables

_RADIUS_IN_SHUFFLED_LINE = 8
_MOST_FLATTENING = 0.4
_REPLICAS_AT_MOST_FLATTENING = 64
_TOKENS_A_WORD_FLATTENED = (250, 1000)  # not at all, and fully


class Word2Vec(WindowModel):
    """A model that draws new windows in every epoch, unless they are stored."""

    stages = (PAIRS,)

    @classmethod
    def examples_stage(cls) -> Stage:
        return VOCABULARY

    @classmethod
    def training_stage(cls, settings: Settings) -> Stage:
        return PAIRS if settings.pairs.stored else VOCABULARY


class SkipGramSettings(WindowSettings):
    takes = ("export.vector", "export.level")

    @property
    def radius(self) -> int:
        """All contexts of a window share their noise words, and hundreds would overfit those.

        So `all` takes the neighbours in a shuffled line. Long lines then count no more per word.
        """
        return _RADIUS_IN_SHUFFLED_LINE if self.window == "all" else self.window


class SkipGram(Word2Vec):
    """Each word of a window predicts the word at its centre."""

    settings_class: ClassVar[type[WindowSettings]] = SkipGramSettings
    scheduling: ClassVar[Scheduling] = Scheduling(most_rounds=50)
    revision = 1

    def flattening(self, replicas: int) -> float:
        if self.bags or self.settings.loss != "negative":  # these have not been measured
            return 0.0
        # The more often a word occurs between two merges, the more the replicas' changes agree.
        tokens_a_word = self.vocabulary.counts.mean()
        by_corpus = np.interp(math.log(tokens_a_word), np.log(_TOKENS_A_WORD_FLATTENED), [0, 1])
        by_replicas = min(1, math.log(replicas, _REPLICAS_AT_MOST_FLATTENING))
        return _MOST_FLATTENING * by_replicas * float(by_corpus)

    @cached_property
    def bags(self) -> Bags | None:
        """The input rows of each word as (offsets, rows), or None if a word has only its own."""
        return None

    def step(self, tables: Tables, chunk: SentenceChunk | Windows, rate: float, seed: int) -> Loss:
        loss = Loss()
        for update, windows in self.batches(tables, chunk, rate, seed):
            loss += Loss(self.output.from_each(update, windows, self.bags), len(windows.contexts))
        return loss


class CbowSettings(WindowSettings):
    takes = SkipGramSettings.takes
    # A window gives one step, however wide it is, so more contexts and negatives cost little.
    defaults = WindowSettings.defaults | {
        "model.window": BySize({250_000: 15, 15_000_000: 10}),
        "model.negatives": 11,
        "train.epochs": BySize({250_000: 20, 15_000_000: 7, 100_000_000: 5}),
        "train.learning_rate": 0.06,
    }


class Cbow(Word2Vec):
    """The mean of a window's words predicts the word at its centre."""

    settings_class = CbowSettings
    # It takes only one step for each window, and so learns slowly.
    scheduling = Scheduling(merge_frequency=8, rate_exponent=0.28)

    def step(self, tables: Tables, chunk: SentenceChunk | Windows, rate: float, seed: int) -> Loss:
        loss = Loss()
        for update, windows in self.batches(tables, chunk, rate, seed):
            loss += Loss(self.output.from_mean(update, windows), len(windows.centres))
        return loss

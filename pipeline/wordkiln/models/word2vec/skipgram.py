"""Skip-gram (Mikolov et al. 2013): each word of a window predicts the word at its centre."""

from functools import cached_property
from typing import ClassVar

from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.models.losses.base import Bags
from wordkiln.models.losses.predictive import WindowModel, WindowSettings
from wordkiln.models.losses.windows import Windows
from wordkiln.training.model import Loss
from wordkiln.training.tables import Tables


class SkipGramSettings(WindowSettings):
    has_context_vectors = can_post_process = True


class SkipGram(WindowModel):
    settings_class: ClassVar[type[WindowSettings]] = SkipGramSettings

    @cached_property
    def bags(self) -> Bags | None:
        """(offsets, rows), if a word's input is the mean of several rows."""
        return None

    def step(self, tables: Tables, chunk: SentenceChunk | Windows, rate: float, seed: int) -> Loss:
        loss = Loss()
        for update, windows in self.batches(tables, chunk, rate, seed):
            loss += Loss(self.output.from_each(update, windows, self.bags), len(windows.contexts))
        return loss

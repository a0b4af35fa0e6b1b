"""CBOW (Mikolov et al. 2013): the mean of a window's words predicts the word at its centre."""

from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.models.losses.predictive import WindowModel, WindowSettings
from wordkiln.models.losses.windows import Windows
from wordkiln.training.model import Loss
from wordkiln.training.tables import Tables


class CbowSettings(WindowSettings):
    defaults = {"train.learning_rate": 0.06}
    has_context_vectors = can_post_process = True


class Cbow(WindowModel):
    settings_class = CbowSettings
    merge_frequency, rate_exponent = 8, 0.28  # it takes one step a window, and learns slowly

    def step(self, tables: Tables, chunk: SentenceChunk | Windows, rate: float, seed: int) -> Loss:
        loss = Loss()
        for update, windows in self.batches(tables, chunk, rate, seed):
            loss += Loss(self.output.from_mean(update, windows), len(windows.centres))
        return loss

"""Skip-gram with negative sampling (Mikolov et al. 2013).

All the contexts of a window share one set of noise words (Ji et al. 2016), which turns the
window's updates into small matrix products.
"""

import math
from functools import cached_property

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Bits
from wordkiln.config.settings import Settings
from wordkiln.kernels.negative_sampling import negative_targets
from wordkiln.kernels.sampling import draw_noise, keep_thresholds, noise_table
from wordkiln.kernels.skipgram import train_windows
from wordkiln.models.base import TRAINING, Loss, Table, Tables, TrainedModel
from wordkiln.text.windows import Windows

_MODEL_SETTINGS = ("dim", "window", "loss", "negatives", "noise_exponent", "subsample")
_LEAST_USUAL_KEPT = 0.25  # about half of natural text is kept


class SkipGram(TrainedModel):
    uses = (*TRAINING, *(f"model.{key}" for key in _MODEL_SETTINGS))

    @staticmethod
    def examples_stage(settings: Settings) -> str:
        return "pairs" if settings.pairs.stored else "vocabulary"

    @classmethod
    def held_out_stage(cls, settings: Settings) -> str:
        return "vocabulary"

    def warnings(self) -> list[str]:
        kept = np.average(self._keep / 2.0**32, weights=self.vocabulary.counts)
        if kept >= _LEAST_USUAL_KEPT:
            return []
        return [
            f"subsampling keeps only {kept:.0%} of the tokens; with so small a vocabulary, "
            "raise model.subsample or set it to 0"
        ]

    def tables(self) -> list[Table]:
        words, dim = len(self.vocabulary), self.settings.model.dim
        return [Table("word", words, dim, spread=1 / dim), Table("context", words, dim)]

    def loss_limit(self) -> float:
        untrained = (1 + self.settings.model.negatives) * math.log(2)  # every score starts at 0
        return 1.5 * untrained

    def step(self, tables: Tables, chunk: pa.Table, rate: float, seed: int) -> Loss:
        model = self.settings.model
        if "centre" in chunk.schema.names:
            windows = Windows.from_table(chunk)
        else:
            windows = Windows.draw(chunk, self._keep, model.window, seed)
        noise = draw_noise(self._noise, len(windows.centres), model.negatives, seed)
        targets, signs = negative_targets(windows.centres, noise)
        word, context = tables["word"], tables["context"]
        loss = train_windows(word, context, model.dim, *windows, model.window, targets, signs, rate)
        return Loss(loss, len(windows.contexts))

    @cached_property
    def _keep(self) -> Bits:
        return keep_thresholds(self.vocabulary.counts, self.settings.model.subsample)

    @cached_property
    def _noise(self) -> Bits:
        return noise_table(self.vocabulary.counts, self.settings.model.noise_exponent)

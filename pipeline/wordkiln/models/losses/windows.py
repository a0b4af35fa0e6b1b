"""The examples of the predictive models: a centre word with its contexts."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Bits, Ids
from wordkiln.config.model_settings import ContextSettings
from wordkiln.config.value_types import LARGEST_WINDOW
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.kernels.sampling import draw_windows, subsample_sentences
from wordkiln.storage.parquet import COMPRESSED
from wordkiln.text.token_ids import Sentences

SCHEMA = pa.schema([("center", pa.int32()), ("contexts", pa.list_(pa.int32()))])


def subsample(sentences: Sentences, keep: Bits, seed: int) -> Sentences:
    """Drop some of the frequent words. As in word2vec, windows then reach across the gaps."""
    return Sentences(*subsample_sentences(*sentences, keep, seed))


def _long_ones_shuffled(sentences: Sentences, longest: int, seed: int) -> Sentences:
    lengths = sentences.lengths
    keys = np.repeat(np.arange(len(lengths), dtype=np.float64), lengths)
    keys += np.repeat(lengths > longest, lengths) * np.random.default_rng(seed).random(len(keys))
    return Sentences(sentences.offsets, sentences.words[np.argsort(keys, kind="stable")])


class Windows(NamedTuple):
    """Window w pairs centres[w] with each of contexts[offsets[w]:offsets[w + 1]]."""

    centres: Ids
    offsets: Ids
    contexts: Ids

    @staticmethod
    def draw(kept: Sentences, model: ContextSettings, seed: int, alone: bool = False) -> "Windows":
        """Draw a window for each word. With `alone`, a word without neighbours gets one too."""
        shrinks = model.window != "all"
        if not shrinks and model.radius < LARGEST_WINDOW:
            kept = _long_ones_shuffled(kept, model.radius + 1, seed)
        return Windows(*draw_windows(kept.offsets, kept.words, model.radius, shrinks, alone, seed))

    @staticmethod
    def without_contexts(centres: Ids) -> "Windows":
        return Windows(centres, np.zeros(len(centres) + 1, np.int32), centres[:0])

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, COMPRESSED

    @staticmethod
    def from_table(pairs: pa.Table) -> "Windows":
        return Windows(pairs["center"].to_numpy().copy(), *Sentences.from_arrow(pairs["contexts"]))

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(np.concatenate([self.centres, self.contexts]))

    def renumbered(self, words: Ids, contexts: Ids) -> "Windows":
        return Windows(words.take(self.centres), self.offsets, words.take(self.contexts))

    def to_table(self) -> pa.Table:
        contexts = Sentences(self.offsets, self.contexts).to_arrow()
        return pa.table([self.centres, contexts], schema=SCHEMA)

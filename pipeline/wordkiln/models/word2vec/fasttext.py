"""fastText (Bojanowski et al. 2017): skip-gram where a word is the mean of itself and its n-grams.

The table `word` has a row for each word, and then one for each bucket that some word uses.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.config.sections import ExportSettings
from wordkiln.config.size_rules import BySize
from wordkiln.config.value_types import Integer
from wordkiln.corpus.examples.distinct_ids import DistinctIds, positions
from wordkiln.errors import InputError
from wordkiln.kernels.bags import average_bags
from wordkiln.models.losses.predictive import WindowSettings
from wordkiln.models.word2vec.model import SkipGram
from wordkiln.text.subwords import Ngrams
from wordkiln.text.token_ids import distinct
from wordkiln.training.model import Batches, NoisePool, Scheduling, WorkingSet
from wordkiln.training.tables import Table, Tables

_WORDS_AT_ONCE = 1 << 16


class FastTextSettings(WindowSettings):
    defaults = WindowSettings.defaults | {
        # fasttext.bin holds every bucket, used or not. A word brings five to ten new n-grams.
        "model.buckets": BySize({100: 2_000, 10_000: 100_000, 100_000: 2_000_000}, "words"),
        "export.formats": ("parquet", "word2vec_binary", "fasttext_text", "fasttext_binary"),
    }
    noise_uses = 2  # more lower the accuracy on analogies
    takes = ("export.level", "fasttext_binary")

    loss: Literal["negative", "hierarchical"] = "negative"
    min_n: Integer = Field(default=3, ge=1, le=32)
    """The length of fastText's shortest n-grams, in characters."""
    max_n: Integer = Field(default=6, ge=1, le=32)
    """The length of fastText's longest n-grams, in characters."""
    buckets: Integer = Field(default=2_000_000, ge=1, le=100_000_000)
    """The number of hash buckets for fastText's n-grams. Only the buckets in use are trained."""

    @property
    def ngrams(self) -> Ngrams:
        return Ngrams(self.min_n, self.max_n, self.buckets)

    def check(self, export: ExportSettings) -> None:
        if self.min_n > self.max_n:
            raise InputError(f"model.min_n is {self.min_n}, so model.max_n cannot be {self.max_n}")
        super().check(export)


class FastText(SkipGram):
    """Skip-gram in which a word's input is the mean of its own row and its n-grams' rows."""

    settings: FastTextSettings
    settings_class = FastTextSettings
    scheduling = Scheduling()
    layout = (*SkipGram.layout, "min_n", "max_n", "buckets")

    def subword_bytes(self, formats: Collection[str]) -> int:
        words = len(self.vocabulary)
        rows = self.estimated_tables[0].rows - words
        if "fasttext_binary" in formats:  # it holds every bucket, and both rows of each word
            rows += self.settings.buckets + 2 * words
        return 4 * rows * self.dim

    def tables(self) -> list[Table]:
        return self._with_ngram_rows(len(self._buckets))

    @cached_property
    def estimated_tables(self) -> list[Table]:
        """The tables, with the number of n-grams estimated from a sample of the words.

        A sample's words share fewer n-grams than all words do, so this errs on the high side.
        """
        words = self.vocabulary.words
        step = len(self.vocabulary) // _WORDS_AT_ONCE + 1
        _, buckets = self.settings.ngrams.hash(words[::step])
        return self._with_ngram_rows(min(self.settings.buckets, step * len(distinct(buckets))))

    def working_set(self, ids: DistinctIds, noise: NoisePool | None = None) -> WorkingSet[Self]:
        """Add the rows of these words' n-grams. Only those are hashed."""
        working = super().working_set(ids, noise)
        local = working.model
        offsets, buckets = self.settings.ngrams.hash(local.vocabulary.words)
        local._buckets = distinct(buckets)
        local.bags = local._bags_of(offsets, buckets)
        ngram_rows = len(self.vocabulary) + np.searchsorted(self._buckets, local._buckets)
        working.rows["word"] = np.concatenate([ids.words, ngram_rows], dtype=np.int32)
        return working

    def working_rows(self, table: Table, fraction: float) -> float:
        words = super().working_rows(table, fraction)
        settings = self.settings
        if table.name != "word":
            return words
        letters = self.vocabulary.words.nbytes / len(self.vocabulary) - 2  # less an offset, plus <>
        ngrams = sum(max(0, letters - n + 1) for n in range(settings.min_n, settings.max_n + 1))
        return words + min(table.rows - len(self.vocabulary), words * ngrams)

    @cached_property
    def bags(self) -> tuple[Counts, Ids]:
        """Each word's rows: its own, then its n-grams'."""
        return self._bags_of(*self.settings.ngrams.hash(self.vocabulary.words))

    def word_vectors(self, tables: Tables) -> Floats:
        return average_bags(tables["word"], *self.bags)[:, : self.dim]

    def matching_rows(self, table: Table, other: Self, rows: slice) -> Ids:
        words = super().matching_rows(table, other, rows)
        first = len(self.vocabulary)
        buckets = self._buckets[max(0, rows.start - first) : max(0, rows.stop - first)]
        ngram_rows = len(other.vocabulary) + np.searchsorted(other._buckets, buckets)
        ngram_rows[~np.isin(buckets, other._buckets)] = -1
        return np.concatenate([words, ngram_rows], dtype=np.int32)

    def vector_rows(self, table: str, ids: DistinctIds) -> Ids:
        if table != "word":
            return super().vector_rows(table, ids)
        bags = pa.LargeListArray.from_arrays(*self.bags).take(ids.words)
        return distinct(bags.flatten().to_numpy())

    def adopt(self, tables: Tables, batches: Batches) -> None:
        """Set each n-gram to the mean of its words, and each word's own row to the remainder."""
        inputs = tables["word"][:, : self.dim]
        uses = np.zeros((len(inputs), 1), np.float32)
        for words, vectors in batches():
            rows, bags = self._bag_matrix(words)
            before = uses[rows]
            uses[rows] = before + bags.sum(axis=0)[:, None]
            inputs[rows] = (before * inputs[rows] + bags.T @ vectors) / uses[rows]
        for words, vectors in batches():
            rows, bags = self._bag_matrix(words)
            inputs[words] += bags.sum(axis=1)[:, None] * vectors - bags @ inputs[rows]

    def subwords(self) -> tuple[Ngrams, Ids]:
        return self.settings.ngrams, self._buckets

    def _with_ngram_rows(self, count: int) -> list[Table]:
        word, context = super().tables()
        return [replace(word, rows=word.rows + count), context]

    def _bag_matrix(self, words: Ids) -> tuple[Ids, Any]:
        """Return the rows that these words use, and a matrix of how often each word uses each."""
        from scipy.sparse import csr_array  # slow to import, and most tasks do not need it

        working = self.working_set(DistinctIds(words))
        offsets, rows = working.model.bags
        return working.rows["word"], csr_array((np.ones(len(rows), np.float32), rows, offsets))

    def _bags_of(self, offsets: Counts, buckets: Ids) -> tuple[Counts, Ids]:
        """Turn each word's buckets into rows of `word`, and put its own row first."""
        words = np.arange(len(self.vocabulary) + 1)
        rows = positions(self._buckets)[buckets] + np.int32(len(self.vocabulary))
        return offsets + words, np.insert(rows, offsets[:-1], words[:-1])

    @cached_property
    def _buckets(self) -> Ids:
        """The buckets that some word uses, in order."""
        words = self.vocabulary.words
        used = np.zeros(self.settings.buckets, np.bool_)
        for start in range(0, len(words), _WORDS_AT_ONCE):
            used[self.settings.ngrams.hash(words[start : start + _WORDS_AT_ONCE])[1]] = True
        return np.flatnonzero(used).astype(np.int32)

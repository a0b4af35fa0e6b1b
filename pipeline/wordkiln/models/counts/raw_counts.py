"""Co-occurrence counts as vectors, with a dimension for each of the most frequent words."""

import math
from functools import cached_property

import numpy as np

from wordkiln.config.settings import ModelSettings
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.training.model import Matrix, SolvedModel
from wordkiln.training.tables import Table, Tables


class CountSettings(ModelSettings):
    defaults = {"model.window": 10, "model.dim": 1000}  # GloVe's window, to share its matrix


class Count(SolvedModel):
    settings_class = CountSettings

    @cached_property
    def dim(self) -> int:
        return min(self.settings.dim, len(self.vocabulary))

    def tables(self) -> list[Table]:
        return [Table("word", len(self.vocabulary), self.dim, largest=math.inf, vectors_at=())]

    def solve(self, matrix: Matrix, seed: int) -> Tables:
        vectors = allocate_rows(len(self.vocabulary), self.dim)
        for words, contexts, counts in matrix():
            kept = contexts < self.dim  # the most frequent words have the lowest ids
            vectors[words[kept], contexts[kept]] = counts[kept]
        return {"word": vectors}


class TfIdf(Count):
    """log₁₀(1 + X) · log₁₀(words / words that have this context): a word is the document."""

    def solve(self, matrix: Matrix, seed: int) -> Tables:
        vectors = super().solve(matrix, seed)["word"]
        words_with_context = np.maximum(np.count_nonzero(vectors, axis=0), 1)
        np.log1p(vectors, out=vectors)
        vectors *= np.log10(len(vectors) / words_with_context) / math.log(10)
        return {"word": vectors}

"""The baselines that are computed directly from the co-occurrence matrix: count, tfidf and svd."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from wordkiln.blas import one_blas_thread
from wordkiln.config.model_settings import FixedContextSettings
from wordkiln.config.value_types import Number
from wordkiln.errors import InputError
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.models.counts.cooccurrence_stage import COOCCURRENCE
from wordkiln.training.model import Matrix, SolvedModel
from wordkiln.training.tables import Table, Tables

_NOISE = 1e-3  # relative to the largest singular value; the solver squares them in float32
_BYTES_AN_ENTRY = 24  # entries are held twice, while joined and while converted to CSR
_BYTES_A_WEIGHT = 24  # ARPACK's basis of 2 dim vectors, and the copies on the way to U and V


class CountSettings(FixedContextSettings):
    defaults = {"model.window": 10, "model.dim": 1000}  # GloVe's window, to share its matrix
    text_weighting = "sif"  # all rows share the direction of the frequent contexts


class Count(SolvedModel):
    """Co-occurrence counts, with a dimension for each of the most frequent words."""

    settings_class = CountSettings
    stages = (COOCCURRENCE,)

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


class SvdSettings(FixedContextSettings):
    defaults = {"model.window": 10}
    takes = ("export.vector",)

    context_smoothing: Number = Field(default=0.75, gt=0, le=1)
    """In `svd`, PMI raises the context counts to this power. 1 means no smoothing."""
    singular_power: Number = Field(default=0.5, ge=0, le=1)
    """In `svd`, each dimension is scaled by its singular value to this power."""


class Svd(SolvedModel):
    """Truncated SVD of positive pointwise mutual information (Levy, Goldberg and Dagan 2015).

        PPMI(w, c) = max(0, ln (P(c | w) / Pₐ(c))),    Pₐ(c) = count(c)^a / Σ count^a

    With PPMI ≈ U S Vᵀ, the word vectors are U Sᵖ and the context vectors are V Sᵖ.
    """

    settings: SvdSettings
    settings_class = SvdSettings
    stages = (COOCCURRENCE,)

    @cached_property
    def dim(self) -> int:
        return min(self.settings.dim, len(self.vocabulary) - 1)

    def tables(self) -> list[Table]:
        return [Table(name, len(self.vocabulary), self.dim) for name in ("word", "context")]

    def solver_bytes(self, entries: int) -> int:
        return _BYTES_AN_ENTRY * entries + _BYTES_A_WEIGHT * len(self.vocabulary) * self.dim

    def solve(self, matrix: Matrix, seed: int) -> Tables:
        from scipy.sparse.linalg import svds  # slow to import, and most tasks do not need it

        ppmi = self._ppmi(matrix)
        if not ppmi.nnz:
            raise InputError("svd: no two words occur together more often than by chance")
        start = np.random.default_rng(seed).standard_normal(ppmi.shape[0])
        with one_blas_thread():
            left, values, right = svds(ppmi, self.dim, v0=start.astype(np.float32))
        order = np.argsort(-values, kind="stable")
        left = left[:, order]
        values = values[order]
        right = right[order].T
        # Past the matrix's rank the directions are noise, and the solver picks any sign.
        scale = (values > _NOISE * values[0]) * values**self.settings.singular_power
        scale *= np.sign(left[abs(left).argmax(axis=0), np.arange(self.dim)])
        return {"word": left * scale, "context": right * scale}

    def _ppmi(self, matrix: Matrix) -> Any:
        """Return the PPMI matrix in SciPy's CSR form. It takes two passes over the entries."""
        from scipy.sparse import csr_array

        size = len(self.vocabulary)
        word_totals = np.zeros(size)
        context_totals = np.zeros(size)
        for words, contexts, counts in matrix():
            np.add.at(word_totals, words, counts.astype(np.float64))
            np.add.at(context_totals, contexts, counts.astype(np.float64))
        smoothed = context_totals**self.settings.context_smoothing
        smoothed /= smoothed.sum()

        pieces = []
        for words, contexts, counts in matrix():
            pmi = np.log(counts / (word_totals[words] * smoothed[contexts]), dtype=np.float32)
            positive = pmi > 0
            pieces.append((pmi[positive], words[positive], contexts[positive]))
        pmi, words, contexts = map(np.concatenate, zip(*pieces, strict=True))
        del pieces
        return csr_array((pmi, (words, contexts)), shape=(size, size))

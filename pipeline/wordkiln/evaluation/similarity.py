"""Word and sentence similarity: the correlation between cosines and human ratings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage
from wordkiln.vectors.neighbours import unit_rows

_RESAMPLES = 1000
_LARGEST_RESAMPLE = 4000  # pairs
_RANKS_AT_ONCE = 1 << 16
_PAIRS_AT_ONCE = 4096


@dataclass(frozen=True)
class SimilaritySet(Test):
    pairs: list[tuple[str, str]]
    ratings: Doubles
    skipped: int = 0  # rows of the file without a rating
    untagged: list[tuple[str, str]] | None = None  # used for a tagged word that has no vector

    @property
    def words(self) -> list[str]:
        return [word for pair in self.untagged or self.pairs for word in pair]

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """Pairs with an unknown word are left out, and lower the coverage."""
        rows = tested.lookup.rows(self.pairs)
        if self.untagged:
            rows = np.where(rows >= 0, rows, tested.lookup.rows(self.untagged))
        known = np.asarray((rows >= 0).all(axis=1))
        blocks = np.split(rows[known], range(_PAIRS_AT_ONCE, int(known.sum()), _PAIRS_AT_ONCE))
        cosines = [
            _products(tested.unit(block[:, 0]), tested.unit(block[:, 1])) for block in blocks
        ]
        return self._correlate(np.concatenate(cosines), known)

    def _correlate(self, cosines: Floats, known: NDArray[np.bool_], **details: str) -> Answers:
        ratings = self.ratings[known]

        def scores(places: Counts) -> dict[str, Any]:
            correlations = correlate(cosines[places], ratings[places])
            return (
                correlations
                | coverage(len(places), len(self.pairs))
                | {"skipped": self.skipped}
                | details
            )

        def terms(places: Counts) -> Doubles:
            return _standard_ranks(cosines[places]) * _standard_ranks(ratings[places])

        return Answers("spearman", np.flatnonzero(known), scores, terms)


class SentenceSet(SimilaritySet):
    def answer(self, tested: VectorsUnderTest) -> Answers:
        (left, has_left), (right, has_right) = map(tested.embed, zip(*self.pairs, strict=True))
        known = has_left & has_right
        cosines = _products(unit_rows(left[known]), unit_rows(right[known]))
        return self._correlate(cosines, known, weighting=tested.weighting)


def _products(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", left, right))


def _standard_ranks(values: NDArray[Any]) -> Doubles:
    from scipy import stats  # imported late because it is slow

    return np.asarray(stats.zscore(stats.rankdata(values)))


def correlate(first: NDArray[Any], second: NDArray[Any]) -> dict[str, Any]:
    """Spearman's rho with its 95% bootstrap interval, and Pearson's r. None without variation."""
    from scipy import stats  # imported late because it is slow

    # Dense ranks keep the order and the ties, and small integers sort several times faster.
    ranks = np.stack([np.unique(values, return_inverse=True)[1] for values in (first, second)])
    if not ranks.size or not ranks.any(axis=1).all():
        return dict.fromkeys(("spearman", "spearman_low", "spearman_high", "pearson"))
    size = min(len(first), _LARGEST_RESAMPLE)
    random = np.random.default_rng(0)
    rhos = []
    ranks = ranks.astype(np.min_scalar_type(len(first)))
    step = max(1, _RANKS_AT_ONCE // size)
    for done in range(0, _RESAMPLES, step):
        draws = random.integers(len(first), size=(min(step, _RESAMPLES - done), size))
        one, other = stats.rankdata(ranks.take(draws, axis=1), axis=2) - np.float64(size + 1) / 2
        with np.errstate(invalid="ignore"):  # a small resample may have no variation
            rhos.append((one * other).sum(1) / np.sqrt((one**2).sum(1) * (other**2).sum(1)))
    rho = float(stats.spearmanr(*ranks).statistic)
    ends = np.nanpercentile(np.concatenate(rhos), [2.5, 97.5])
    if size < len(first):  # the m-out-of-n bootstrap: an interval narrows as 1/√n
        ends = rho + (ends - rho) * np.sqrt(size / len(first))
    low, high = ends.tolist()
    # Scaling by a power of two is exact, and keeps the squares of any ratings in range.
    scaled = np.ldexp(second, -np.frexp(np.abs(second).max())[1])
    r = float(np.corrcoef(first, scaled)[0, 1])
    return {"spearman": rho, "spearman_low": low, "spearman_high": high, "pearson": r}

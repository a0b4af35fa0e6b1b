"""Shrinks the directions of the word vectors that weigh more in a cosine than they mean.

All of a model's word vectors share their top principal component, which encodes the offset of its
scores. Mu and Viswanath (2018) remove such directions.

Many replicas also make the word vectors grow along a direction in which the context vectors are
almost zero. It lets a replica adapt to its own share, and it hardly changes a prediction.

They also move more of the scale of the strongest directions from the context vectors to the word
vectors. Predictions stay the same, but cosines get worse. `flattening` takes that back.

Shrinking is invertible, so it loses nothing.
"""

from dataclasses import dataclass

import numpy as np

from wordkiln.arrays import Doubles, Floats
from wordkiln.blas import one_blas_thread

FREQUENT_WORDS = 10_000
_ROWS_AT_ONCE = 1 << 14
_LEAST_SHARING = 0.95  # of the words on one side; a direction that splits them has a meaning
_NEGLIGIBLE = 1e-12  # of the largest squared singular value

_Scaling = tuple[Floats, float]  # a unit vector, and the factor along it


@dataclass(frozen=True)
class Shrinkage:
    """The linear map that applies these scalings in order. With none, it changes nothing."""

    scalings: tuple[_Scaling, ...] = ()
    # These come last. Their axes are at right angles to each other, so one product applies them.
    flattened: tuple[_Scaling, ...] = ()

    @classmethod
    def fit(
        cls, vectors: Floats, contexts: Floats | None = None, flattening: float = 0
    ) -> "Shrinkage":
        """Fit on the frequent words. Without context vectors, no unused direction is shrunk."""
        frequent = vectors[:FREQUENT_WORDS]
        first = cls(() if contexts is None else _unused(frequent, contexts[:FREQUENT_WORDS]))
        second = cls(first.scalings + _shared(first(frequent)))
        if not flattening or len(frequent) < FREQUENT_WORDS:
            return second
        return cls(second.scalings, _strongest(second(frequent), flattening))

    @property
    def inverse(self) -> "Shrinkage":
        """The map for output rows, which keeps their products with the shrunk input rows."""
        return Shrinkage(_inverted(self.scalings), _inverted(self.flattened))

    def __call__(self, vectors: Floats) -> Floats:
        """The argument is not changed."""
        if not self.scalings and not self.flattened:
            return vectors
        result = vectors.copy()
        for start in range(0, len(result), _ROWS_AT_ONCE):
            block = result[start : start + _ROWS_AT_ONCE]
            for axis, factor in self.scalings:
                block -= np.outer(np.einsum("ij,j->i", block, axis), axis * np.float32(1 - factor))
            if self.flattened:
                axes, factors = (
                    np.array(part, np.float32) for part in zip(*self.flattened, strict=True)
                )
                with one_blas_thread():  # the same bytes on any number of cores
                    block -= (block @ axes.T * (1 - factors)) @ axes
        return result


def _inverted(scalings: tuple[_Scaling, ...]) -> tuple[_Scaling, ...]:
    return tuple((axis, 1 / factor) for axis, factor in scalings)


def _strongest(vectors: Floats, flattening: float) -> tuple[_Scaling, ...]:
    """Lower each singular value s above the median m to m (s / m)^(1 - flattening)."""
    squares, axes = _spectrum(vectors)
    middle = len(squares) // 2
    if squares[middle] <= _NEGLIGIBLE * squares[-1]:
        return ()
    factors = np.maximum(squares / squares[middle], 1) ** (-flattening / 2)
    above = range(middle + 1, len(squares))
    return tuple((axes[:, place].astype(np.float32), float(factors[place])) for place in above)


def _shared(vectors: Floats) -> tuple[_Scaling, ...]:
    """Lower the first singular value to the second."""
    squares, axes = _spectrum(vectors)
    if len(squares) < 2 or squares[-2] <= _NEGLIGIBLE * squares[-1]:  # nothing else to keep
        return ()
    positive = np.mean(np.einsum("ij,j->i", vectors, axes[:, -1]) > 0)
    if max(positive, 1 - positive) < _LEAST_SHARING:
        return ()
    return ((axes[:, -1].astype(np.float32), float(np.sqrt(squares[-2] / squares[-1]))),)


def _unused(vectors: Floats, contexts: Floats) -> tuple[_Scaling, ...]:
    """Along the contexts' last singular vector, lower the words to their second singular value."""
    squares = _spectrum(vectors)[0]
    context_squares, axes = _spectrum(contexts)
    if len(squares) < 3 or context_squares[0] <= _NEGLIGIBLE * context_squares[-1]:
        return ()  # no single direction is the last
    along = np.square(np.einsum("ij,j->i", vectors, axes[:, 0])).sum()
    if not _NEGLIGIBLE * along < squares[-2] < along:
        return ()
    return ((axes[:, 0].astype(np.float32), float(np.sqrt(squares[-2] / along))),)


def _spectrum(vectors: Floats) -> tuple[Doubles, Doubles]:
    """The squared singular values in ascending order, and a column for each one's direction."""
    exact = vectors.astype(np.float64)
    with one_blas_thread():  # the same bytes on any number of cores
        return np.linalg.eigh(exact.T @ exact)

"""How the words of a text are weighted, when their vectors are averaged.

    mean    every token counts alike
    tfidf   a token counts ln((1 + documents) / (1 + documents that hold it)) + 1
    centered
            as tfidf, and the common direction is removed, which helps search
    sif     a token counts a / (a + its share of the corpus), and the common direction is removed
            (Arora, Liang and Ma 2017); contextual vectors keep that direction

All weights come from the training corpus, so a text's vector does not depend on the other texts.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from wordkiln.arrays import Doubles, Floats
from wordkiln.config.sections import TextVectors
from wordkiln.config.value_types import Weighting
from wordkiln.errors import InputError
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.precision import Matrix, in_blocks

Unknown = Literal["skip", "zero"]

WEIGHTINGS: tuple[Weighting, ...] = get_args(Weighting)
_UNKNOWN = get_args(Unknown)
_SIF_A = 1e-3


@dataclass(frozen=True)
class Pooling:
    """How the vectors of a text's words become one. None stands for what the model records."""

    weighting: Weighting | None = None
    unknown: Unknown = "skip"  # with `zero`, an unknown word is a vector of zeros, as in Spark ML
    normalize: bool | None = None

    def __post_init__(self) -> None:
        if self.weighting is not None:
            _require_choice("weighting", self.weighting, WEIGHTINGS)
        _require_choice("unknown", self.unknown, _UNKNOWN)

    def completed(self, recorded: TextVectors) -> "Pooling":
        """Fill in what the caller left open. Zeros for unknown words ask for Spark's plain mean."""
        usual = TextVectors() if self.unknown == "zero" else recorded
        normalize = usual.normalize if self.normalize is None else self.normalize
        return Pooling(self.weighting or usual.weighting, self.unknown, normalize)


def _require_choice(name: str, value: object, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise InputError(f"{name} should be one of {', '.join(allowed)}, not {value!r}")


class Weights(NamedTuple):
    of_rows: Floats
    of_unseen: float = 1.0  # for a word that has no row
    common_direction: Floats | None = None

    def without_common(self, vectors: Floats) -> Floats:
        if (common := self.common_direction) is None:
            return vectors
        return np.asarray(vectors - np.einsum("ij,j->i", vectors, common)[:, None] * common)


def sif_weights(shares: Doubles, a: float = _SIF_A) -> Floats:
    return np.asarray(a / (a + shares), np.float32)


def token_shares(lexicon: Lexicon) -> Doubles:
    """Return each word's share of the corpus."""
    # Other tools' files keep the order of the words but no counts. Zipf's law estimates them.
    corpus = lexicon.vocabulary
    ranks = np.arange(1, len(lexicon) + 1) if lexicon.is_by_frequency else np.ones(len(lexicon))
    counts = corpus.counts if corpus else 1 / ranks
    return np.asarray(counts / (counts.sum() + (corpus.unknown_tokens if corpus else 0)))


def compute_weights(lexicon: Lexicon, matrix: Matrix, weighting: Weighting | None) -> Weights:
    weighting = weighting or lexicon.text_vectors.weighting
    if weighting == "mean":
        return Weights(np.ones(len(lexicon), np.float32))
    corpus = lexicon.vocabulary
    shares = token_shares(lexicon)
    if weighting == "sif":
        weights = sif_weights(shares)
        return Weights(weights, common_direction=_common_direction(weights * shares, matrix))
    if corpus and corpus.document_counts is not None:
        holding = np.minimum(corpus.document_counts, corpus.documents)
        weights = np.log((1 + corpus.documents) / (1 + holding)) + 1
    else:
        weights = 1 + np.log(shares[0] / shares)
    common = _common_direction(weights * shares, matrix) if weighting == "centered" else None
    return Weights(weights.astype(np.float32), float(weights.max()), common)


def _common_direction(weighted_shares: Doubles, matrix: Matrix) -> Floats:
    """The first principal direction of many texts is that of the mean text."""
    shares = weighted_shares.astype(np.float32)
    mean_text = np.sum([shares[rows] @ values for rows, values in in_blocks(matrix)], axis=0)
    return np.asarray(mean_text / max(float(np.linalg.norm(mean_text)), 1e-30))

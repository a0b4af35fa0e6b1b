"""Chooses the sentences that are held out from training, by a hash of their content.

The choice needs no seed and no coordination between tasks.
"""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from wordkiln.arrays import Bits, Counts
from wordkiln.storage.manifest import StageResult
from wordkiln.text.token_ids import Sentences

MOST_TOKENS = 50_000  # the expected number to hold out of a large corpus


class HeldOut(BaseModel):
    unit: str  # what `known` and `unknown` count
    known: int
    unknown: int  # outside the vocabulary


class WithHeldOut(StageResult):
    held_out: HeldOut


def choose_held_out(
    sentences: Sentences, hashes: Bits, corpus_counts: Counts, share: float, longest: float
) -> NDArray[np.bool_]:
    """Flag the held-out sentences. Each has a hash, and `corpus_counts` is indexed by word id."""
    chosen = (hashes < share * 2.0**32) & (sentences.lengths <= longest)

    # Duplicates have the same hash and could far exceed the share, so none of them is held out.
    _, which, copies = np.unique(hashes[chosen], return_inverse=True, return_counts=True)
    chosen[chosen] = copies[which] == 1

    # No word may lose most of its occurrences: it would keep its random initial vector.
    held = sentences.take(np.flatnonzero(chosen))
    loses_most = 2 * np.bincount(held.words, minlength=len(corpus_counts)) > corpus_counts
    chosen[chosen] = ~np.logical_or.reduceat(loses_most[held.words], held.offsets[:-1])
    return np.asarray(chosen)

"""The order in which a recurrent network reads many sequences at once, without padding."""

from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Ids


class Packed(NamedTuple):
    """All first tokens, then all second tokens, and so on. The longest sequence leads each step."""

    sequences: Counts
    steps: Counts
    batch_sizes: Counts  # the sequences that reach each step

    @staticmethod
    def of(lengths: Ids | Counts) -> "Packed":
        batch_sizes = len(lengths) - np.cumsum(np.bincount(lengths, minlength=1))[:-1]
        steps = np.repeat(np.arange(len(batch_sizes)), batch_sizes)
        ranks = np.arange(len(steps)) - (np.cumsum(batch_sizes) - batch_sizes)[steps]
        return Packed(np.argsort(-lengths, kind="stable")[ranks], steps, batch_sizes)

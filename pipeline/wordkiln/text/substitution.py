"""Counterfactual substitution: swaps the words of given pairs in some documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts
from wordkiln.text.analyser import Analyser
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import Sentences
from wordkiln.text.wordpiece import WordPiece

FILE_NAME = "substitution.json"

Pair = tuple[str, str]


def as_tokens(pairs: Sequence[Pair], analyser: Analyser) -> tuple[list[Pair], list[Pair]]:
    """The pairs as the corpus would spell them, and those that are not two different tokens.

    A pair of words in lower case also stands for its form with a capital. An id stands for itself,
    and may hold spaces.
    """
    as_items = (
        analyser.settings.kind in ("whitespace", "exact", "given") and not analyser.settings.pattern
    )
    lower = [pair for pair in pairs if all(map(str.islower, pair)) and not as_items]
    cased = [(one.capitalize(), other.capitalize()) for one, other in lower]
    words = pa.array([word for pair in (*pairs, *cased) for word in pair], pa.string())
    texts = pa.ListArray.from_arrays(np.arange(len(words) + 1), words) if as_items else words
    block = analyser.block(texts)
    offsets, ids = block.by_text(len(words))
    spellings = block.spellings.to_pylist()
    unknown = analyser.pieces and analyser.pieces.unknown
    tokens = [spellings[ids[start]] if end == start + 1 else "" for start, end in pairwise(offsets)]
    token_pairs = [*zip(tokens[::2], tokens[1::2], strict=True)]
    usable = dict.fromkeys(
        (one, other)
        for one, other in token_pairs
        if one != other and not {"", unknown} & {one, other}
    )
    return [*usable], [
        pair
        for pair, token_pair in zip(pairs, token_pairs, strict=False)
        if token_pair not in usable
    ]


@dataclass(frozen=True)
class Swaps:
    words: pa.StringArray
    partners: pa.StringArray

    @staticmethod
    def of(pairs: Sequence[Pair]) -> "Swaps":
        """A word that is in several pairs turns into its first partner."""
        partners: dict[str, str] = {}
        for one, other in pairs:
            partners.setdefault(one, other)
            partners.setdefault(other, one)
        return Swaps(
            pa.array([*partners], pa.string()), pa.array([*partners.values()], pa.string())
        )

    def apply(
        self, block: TokenBlock, chosen: NDArray[np.bool_], pieces: WordPiece | None = None
    ) -> tuple[TokenBlock, Counts]:
        """Swap in the chosen lines. Also count, in two rows, each word's uses and its swaps."""
        tokens = block.lines.words
        listed = pc.index_in(block.spellings, self.words).fill_null(-1).to_numpy()[tokens]
        if pieces:  # `he ##ist` is not `he`
            listed[:-1][pieces.continues_word(block.spellings)[tokens[1:]]] = -1
        swapped = (listed >= 0) & np.repeat(chosen, block.lines.lengths)
        counted = (listed[listed >= 0], listed[swapped])
        counts = np.stack([np.bincount(places, minlength=len(self.words)) for places in counted])

        spelled = pa.concat_arrays([block.spellings, self.partners]).dictionary_encode()
        entries = np.where(swapped, len(block.spellings) + listed, tokens)
        lines = Sentences(block.lines.offsets, spelled.indices.to_numpy()[entries])
        return TokenBlock(spelled.dictionary, lines, block.positions).pruned(), counts

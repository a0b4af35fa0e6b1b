"""Skip-gram examples: a centre word with its contexts, drawn from sentences or read back."""

from typing import NamedTuple

import pyarrow as pa

from wordkiln.arrays import Bits, Ids
from wordkiln.kernels.sampling import draw_windows, subsample_sentences
from wordkiln.text.sentences import Sentences

SCHEMA = pa.schema([("centre", pa.int32()), ("contexts", pa.list_(pa.int32()))])
NO_WINDOWS = (
    "no two words of the vocabulary are left on one line; give a document or paragraph a line, "
    "lower vocabulary.min_count, or set model.subsample = 0"
)


class Windows(NamedTuple):
    """Window w pairs centres[w] with each of contexts[offsets[w]:offsets[w + 1]]."""

    centres: Ids
    offsets: Ids
    contexts: Ids

    @staticmethod
    def draw(sentences: pa.Table, keep: Bits, radius: int, seed: int) -> "Windows":
        """Drop frequent words first, so that windows reach across them, as word2vec does."""
        offsets, words = subsample_sentences(*Sentences.from_arrow(sentences["words"]), keep, seed)
        return Windows(*draw_windows(offsets, words, radius, seed))

    @staticmethod
    def from_table(pairs: pa.Table) -> "Windows":
        return Windows(pairs["centre"].to_numpy().copy(), *Sentences.from_arrow(pairs["contexts"]))

    def to_table(self) -> pa.Table:
        contexts = Sentences(self.offsets, self.contexts).to_arrow()
        return pa.table([self.centres, contexts], schema=SCHEMA)

"""The corpus as word ids, with one row per line."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from wordkiln.arrays import Counts, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.errors import NothingToLearnError
from wordkiln.storage.parquet import bit_packed
from wordkiln.text.token_ids import Sentences, shuffle_words

# `gaps` has, for each word outside the vocabulary, how many of `words` come before it.
SCHEMA = pa.schema([("words", pa.list_(pa.int32())), ("gaps", pa.list_(pa.int32()))])
ENCODING = bit_packed(f"{name}.list.element" for name in SCHEMA.names)

# A chunk is what a thread trains on at one rate, and the unit that replicas are dealt.
# Reading one costs as much as training on about 1,000 tokens.
_SMALLEST_CHUNK = 256
# A chunk grows to each of these sizes, as long as the corpus still gives that many chunks.
_CHUNKS_BY_SIZE = {2048: 32, 32_768: 1024, 262_144: 16_384}


class SentenceChunk(NamedTuple):
    table: pa.Table  # decoded on demand, because only a language model needs the gaps
    new_ids: Ids | None = None

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, ENCODING

    @staticmethod
    def from_table(table: pa.Table) -> "SentenceChunk":
        return SentenceChunk(table)

    @staticmethod
    def shuffled(
        chunks: Sequence["SentenceChunk"], word_counts: Counts, random: Generator
    ) -> list["SentenceChunk"]:
        texts = shuffle_words([chunk.all_words(unknown=-1) for chunk in chunks], random)
        return [SentenceChunk(to_table(text)) for text in texts]

    def known_words(self) -> Sentences:
        offsets, words = Sentences.from_arrow(self.table["words"])
        return Sentences(offsets, words if self.new_ids is None else self.new_ids.take(words))

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.known_words().words)

    def renumbered(self, words: Ids, contexts: Ids) -> "SentenceChunk":
        return SentenceChunk(self.table, words)

    def all_words(self, unknown: int) -> Sentences:
        """Return the whole sentences, with the id `unknown` for words outside the vocabulary."""
        known = self.known_words()
        gaps = Sentences.from_arrow(self.table["gaps"])
        places = gaps.words + np.repeat(known.offsets[:-1], gaps.lengths)
        return Sentences(known.offsets + gaps.offsets, np.insert(known.words, places, unknown))


def chunk_tokens(tokens: int) -> int:
    """Each replica needs a chunk in every round, but the driver schedules chunks one by one."""
    sizes = (min(size, tokens // chunks) for size, chunks in _CHUNKS_BY_SIZE.items())
    return max(_SMALLEST_CHUNK, *sizes)


def to_table(sentences: Sentences) -> pa.Table:
    """Negative ids are words outside the vocabulary."""
    known = sentences.words >= 0
    unknown_places = np.flatnonzero(~known)
    gap_offsets = np.searchsorted(unknown_places, sentences.offsets).astype(np.int32)
    words = Sentences(sentences.offsets - gap_offsets, sentences.words[known])
    known_before = unknown_places - np.arange(len(unknown_places))
    gaps = known_before - np.repeat(words.offsets[:-1], np.diff(gap_offsets))
    columns = [words.to_arrow(), Sentences(gap_offsets, gaps.astype(np.int32)).to_arrow()]
    return pa.table(columns, schema=SCHEMA)


def no_contexts_left(stage: str) -> NothingToLearnError:
    return NothingToLearnError(
        f"{stage}: no two words of the vocabulary are left on one line",
        "give a document or paragraph a line, lower vocabulary.min_count, or set "
        "model.subsample = 0",
    )

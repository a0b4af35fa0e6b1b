"""The words that get vectors. A word's id is its rank by falling count, then by spelling."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Bits, Counts, Ids
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import open_parquet, write_parquet
from wordkiln.text.arrow import as_numpy
from wordkiln.text.word_list import WordList

USUAL_MIN_COUNT = 5
LOWEST_MIN_COUNT = 2
FILLED_SIZE = 5000

FILE_NAME = "vocabulary.parquet"
_TOTALS = ("unknown_tokens", "lines", "documents")  # kept in the file's metadata


def default_size(counts: Counts) -> int:
    """How many words to keep, given the counts of those seen at least twice, in falling order.

    A small corpus says most with its rare words. Filling up to a size, in place of lowering the
    count, means that the vocabulary never shrinks as the corpus grows.
    """
    return max(int((counts >= USUAL_MIN_COUNT).sum()), min(len(counts), FILLED_SIZE))


def select_words(
    counts: pa.Table, min_count: int, max_size: int | None, kept: pa.StringArray | None = None
) -> pa.Table:
    """The (word, count) rows that make the vocabulary, in the order of their ids."""
    is_frequent = pc.greater_equal(counts["count"], min_count)
    frequent = counts.filter(
        is_frequent if kept is None else pc.or_(is_frequent, pc.is_in(counts["word"], kept))
    )
    return frequent.sort_by([("count", "descending"), ("word", "ascending")]).slice(0, max_size)


@dataclass(frozen=True)
class Vocabulary:
    words: pa.StringArray
    counts: Counts
    unknown_tokens: int = 0  # tokens of the corpus that are outside the vocabulary
    lines: int = 0
    documents: int = 0
    document_counts: Counts | None = None  # how many documents contain each word

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def word_list(self) -> WordList:
        return WordList(self.words)

    @property
    def symbol_counts(self) -> Counts:
        """The counts of the words, the unknown word and the line boundary, for language models."""
        return np.append(self.counts, [max(1, self.unknown_tokens), max(1, self.lines)])

    def ids_of(self, spellings: pa.StringArray, hashes: Bits | None = None) -> Ids:
        """Return the id of each spelling, or -1 if it is unknown."""
        return self.word_list.find(spellings, hashes).astype(np.int32)

    def subset(self, ids: Ids) -> "Vocabulary":
        words = self.words.take(ids)
        counts = self.counts[ids]
        return replace(self, words=words, counts=counts, document_counts=None)

    def without(self, word: str) -> "Vocabulary":
        others = np.asarray(pc.not_equal(self.words, word))
        documents = None if self.document_counts is None else self.document_counts[others]
        words = self.words.filter(others)
        counts = self.counts[others]
        return replace(self, words=words, counts=counts, document_counts=documents)

    def first(self, size: int) -> "Vocabulary":
        documents = None if self.document_counts is None else self.document_counts[:size]
        kept = replace(self, words=self.words[:size], counts=self.counts[:size])
        unknown = self.unknown_tokens + int(self.counts[size:].sum())
        return replace(kept, unknown_tokens=unknown, document_counts=documents)

    def extended_to(self, words: pa.StringArray) -> "Vocabulary":
        """`words` starts with this vocabulary's. The others have a count of 0."""
        added = (0, len(words) - len(self))
        documents = self.document_counts
        documents = None if documents is None else np.pad(documents, added)
        return replace(
            self, words=words, counts=np.pad(self.counts, added), document_counts=documents
        )

    @staticmethod
    def from_table(table: pa.Table, **totals: int) -> "Vocabulary":
        words = table["word"].combine_chunks()
        counts = table["count"].to_numpy()
        return Vocabulary(words, counts, document_counts=table["documents"].to_numpy(), **totals)

    @staticmethod
    def read(folder: Location) -> "Vocabulary":
        with open_parquet(folder / FILE_NAME) as reader:
            totals = {name: int(reader.metadata.metadata[name.encode()]) for name in _TOTALS}
            # A column at a time, because joining its chunks makes a second copy.
            words, counts, documents = (
                reader.read([name], use_threads=False)[name].combine_chunks()
                for name in ("word", "count", "documents")
            )
        pa.default_memory_pool().release_unused()
        return Vocabulary(words, as_numpy(counts), document_counts=as_numpy(documents), **totals)

    @staticmethod
    def cached(folder: Location) -> "Vocabulary":
        """Read it once in each worker process, however many tasks and files that worker gets."""
        return _read_once(folder, stamp(folder))

    def write(self, folder: Location) -> None:
        columns = {
            "id": np.arange(len(self), dtype=np.int32),
            "word": self.words,
            "count": self.counts,
            "documents": self.document_counts,
        }
        totals = {name: str(getattr(self, name)) for name in _TOTALS}
        write_parquet(folder / FILE_NAME, pa.table(columns, metadata=totals))


def stamp(folder: Location) -> str | None:
    """A key for caches, which changes when the folder's vocabulary is written again."""
    file = folder / FILE_NAME
    return file.describe().stamp if file.is_file() else None


@lru_cache(maxsize=1)
def _read_once(folder: Location, _stamp: str | None) -> Vocabulary:
    return Vocabulary.read(folder)

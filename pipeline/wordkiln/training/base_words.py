"""`train.keep_base_words`: a version also gets the base model's words that the corpus lacks.

They follow the trained words, with the vectors that they had. They have no rows in the model.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import open_parquet, write_parquet
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.segments import write_arrays
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.text.word_list import WordList
from wordkiln.training.fitted import FittedModel
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.word_vectors import WordVectors


class StagedWords(NamedTuple):
    file: Location  # of the words
    parts: list[Part]  # of their vectors
    size: int

    def read(self) -> pa.StringArray:
        with open_parquet(self.file) as reader:
            return reader.read(use_threads=False)["word"].combine_chunks()


def stage_base_words(fitted: FittedModel, base_model: Pinned, staged: Location) -> StagedWords:
    """One task copies them, because a file of vectors has to be read from its start."""
    first = end = len(fitted.model.vocabulary)
    all_words, parts = [], []
    for words, vectors in _absent_words(fitted, base_model):
        where, end = ("vectors", end, end + len(words)), end + len(words)
        parts.append(
            write_arrays(staged, attempt_path("vectors/base", ".rows"), [vectors], shard=where)
        )
        all_words.append(words)
    file = staged / attempt_path("vectors/words", ".parquet")
    write_parquet(file, pa.table({"word": pa.chunked_array(all_words, pa.string())}))
    return StagedWords(file, parts, end - first)


def with_base_words(fitted: FittedModel, base_model: Pinned, record: WordVectors) -> WordVectors:
    """The same in memory."""
    own = WordList.of(record.words).array, record.vectors
    words, vectors = zip(own, *_absent_words(fitted, base_model), strict=True)
    vocabulary = fitted.model.vocabulary.extended_to(pa.concat_arrays(words))
    return replace(
        record, words=vocabulary.word_list, vectors=np.concatenate(vectors), vocabulary=vocabulary
    )


def _absent_words(fitted: FittedModel, base_model: Pinned) -> Iterator[tuple[pa.Array, Floats]]:
    base, trained = (
        fitted.model.base_vectors(base_model),
        fitted.model.vocabulary.word_list,
    )
    for start in range(0, len(base), WORDS_AT_ONCE):
        words = pa.array(base.words[start : start + WORDS_AT_ONCE], pa.string())
        if (is_absent := trained.find(words) < 0).any():
            vectors = base.vectors[start : start + WORDS_AT_ONCE][is_absent]
            yield words.filter(is_absent), fitted.finished(vectors)

"""What the formats read and write, and the repairs to the words of other tools' files."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.config.value_types import Precision
from wordkiln.storage.location import Location
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.precision import precision_of, select_rows, stored_form
from wordkiln.vectors.serving import Composer

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class FileContent:
    """The contents of a file of vectors. A format stores those that it has room for."""

    lexicon: Lexicon
    vectors: Any  # a matrix; a writer also takes `RowBlocks`, and reads only some rows at a time
    composer: Composer | None = None
    output_rows: RowBlocks | None = None  # with these, fastText can train the model further
    # Blocks of the first rows, if other tasks have already spelled their numbers.
    rows_as_text: Callable[[], Iterable[pa.StringArray]] | None = None
    asked_precision: Precision | None = None  # by default a writer keeps that of the vectors

    def __len__(self) -> int:
        return len(self.lexicon)

    @property
    def dim(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def precision(self) -> Precision:
        return self.asked_precision or precision_of(self.vectors)

    def first(self, limit: int | None) -> "FileContent":
        if limit is None or limit >= len(self):
            return self
        is_mapped = not stored_form(self.vectors)[0].flags.writeable
        vectors = select_rows(self.vectors, slice(limit) if is_mapped else np.arange(limit))
        return replace(self, lexicon=self.lexicon.first(limit), vectors=vectors)

    def normalized(self) -> "FileContent":
        composer = self.composer and self.composer.normalized()
        vectors = unit_rows(self.vectors[:])
        return replace(self, vectors=vectors, composer=composer, asked_precision=self.precision)


def decode_words(file: Location, stored: Sequence[bytes]) -> list[str]:
    """Decode words, with escapes for invalid UTF-8. The C tools cut long words in a character."""
    words = [word.decode(errors="backslashreplace") for word in stored]
    pairs = zip(words, stored, strict=True)
    if broken := [word for word, utf8 in pairs if "\\" in word and word.encode() != utf8]:
        log.warning(
            "%s: words that are not UTF-8 were given escapes, as in '%.80s' (%s)",
            *(file, broken[0], count_of_words(len(broken))),
        )
    return words


def without_repeats(file: Location, content: FileContent) -> FileContent:
    """Keep only the first row of each word."""
    words = content.lexicon.words
    if not content.lexicon.has_repeats():
        return content
    is_first = content.lexicon.rows(words) == np.arange(len(words))
    log.warning(
        "%s: kept only the first vector of words that occur again, such as %.80r (%s)",
        file,
        words[int(is_first.argmin())],
        count_of_words(int((~is_first).sum())),
    )
    kept = [word for word, keep in zip(words, is_first, strict=True) if keep]
    lexicon = replace(content.lexicon, words=kept)
    return replace(content, lexicon=lexicon, vectors=select_rows(content.vectors, is_first))


def count_of_words(count: int) -> str:
    return f"{count:,} word{'s' * (count > 1)}"

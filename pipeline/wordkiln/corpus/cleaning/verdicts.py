"""The list of removed documents, and a source without them. Tokenizing tasks import this.

A file of verdicts has a row for each removed document of one partition, in the corpus's order:

    span      the number of its split
    line      its line or row within that split
    cause     its number among the criteria's causes
    row       within the partition
    original  for a near-duplicate, the place of an older copy, or else -1
    copy_of   the id of the copy that stayed, once that is traced
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from wordkiln.arrays import Counts
from wordkiln.config.sections import TokenizeSettings
from wordkiln.corpus.cleaning.facts import rows_of_split
from wordkiln.corpus.formats.records import ColumnFilter, Records
from wordkiln.corpus.gaps import Origin, SplitGaps
from wordkiln.corpus.reader import SplitReader
from wordkiln.corpus.sources.base import Portion, Result, Source
from wordkiln.corpus.splits import FileSplit
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import StageResult
from wordkiln.storage.parquet import read_parquet
from wordkiln.text.token_block import Counters

FILTERED = "filtered"
EXCLUDED = "excluded"
NEAR_DUPLICATE = "near_duplicate"
REASONS = (FILTERED, EXCLUDED, NEAR_DUPLICATE)

SCHEMA = pa.schema(
    {
        "span": pa.int32(),
        "line": pa.int64(),
        "cause": pa.int32(),
        "row": pa.int64(),
        "original": pa.int64(),
        "copy_of": pa.string(),
    }
)


class CleaningResult(StageResult):
    documents: int
    removed: int
    files_inspected: int  # the facts about the others were reused
    causes: list[tuple[str, str, int]]  # each one's reason, its detail and its documents
    excerpts: list[tuple[int, str, str]] = Field(default=[])  # a cause, a place and a text
    spans_of_verdicts: list[tuple[int, int]]
    marks: list[int]  # by split; the tokens of a split are reused only while its mark stays


@dataclass(frozen=True)
class Verdicts:
    files: Sequence[Location]
    spans: Sequence[tuple[int, int]]  # the first and the last split in each file

    def of_split(self, number: int) -> pa.Table:
        """Return the split's removed documents, by rising line."""
        start = bisect_left(self.spans, number, key=lambda span: span[1])
        end = bisect_right(self.spans, number, key=lambda span: span[0])
        tables = (rows_of_split(_read_once(file), number) for file in self.files[start:end])
        return pa.concat_tables([SCHEMA.empty_table(), *tables]).combine_chunks()


@lru_cache(maxsize=4)
def _read_once(file: Location) -> pa.Table:
    """Many small splits may share a file. Its name is unique, and it never changes."""
    return read_parquet(file)


class CleanedSource(Source):
    """The documents of a source that cleaning has kept."""

    def __init__(self, whole: Source, verdicts: Verdicts) -> None:
        super().__init__(whole.settings, whole.engine)
        self._whole = whole
        self._verdicts = verdicts

    def map(
        self, task: Callable[[Portion], Result], label: str, reused: Mapping[int, Any] | None = None
    ) -> list[Result]:
        return self._whole.map(partial(_on_kept, task, self._verdicts), label, reused)

    def describe(self) -> str:
        return self._whole.describe()

    def file_splits(self) -> Sequence[FileSplit]:
        return self._whole.file_splits()


def _on_kept(task: Callable[[Portion], Result], verdicts: Verdicts, portion: Portion) -> Result:
    splits = [
        _KeptReader(split.number, split.settings, split, verdicts) for split in portion.splits
    ]
    return task(replace(portion, splits=splits))


@dataclass(frozen=True)
class _KeptReader(SplitReader):
    whole: SplitReader
    verdicts: Verdicts

    @property
    def origin(self) -> Origin:
        return self.whole.origin

    @property
    def byte_range(self) -> tuple[int, int | None]:
        return self.whole.byte_range

    def records(self, counts: Counters, keeps: ColumnFilter | None = None) -> Iterator[Records]:
        is_kept = self._kept_lines()
        for records, kept, text_name in self.whole.records(counts, keeps):
            flags = is_kept(records)
            yield Records(records.filter(flags), kept.filter(flags), text_name)

    def lines(
        self, counts: Counters, gaps: SplitGaps, tokenize: TokenizeSettings
    ) -> Iterator[pa.Table]:
        is_kept = self._kept_lines()
        for lines in self.whole.lines(counts, gaps, tokenize):
            if (flags := is_kept(lines)).any():
                yield lines if flags.all() else lines.filter(flags)

    def _kept_lines(self) -> Callable[[pa.Table], NDArray[np.bool_]]:
        removed = self.verdicts.of_split(self.number)["line"].to_numpy()
        return lambda rows: places_among(removed, rows["line"].to_numpy()) < 0


def places_among(ordered: Counts, wanted: Counts) -> Counts:
    """Return the index of each wanted number among the ordered ones, or -1."""
    places = np.searchsorted(ordered, wanted)
    return np.where(places < np.searchsorted(ordered, wanted, "right"), places, -1)

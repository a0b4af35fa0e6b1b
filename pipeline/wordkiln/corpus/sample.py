"""A bounded sample of the corpus's lines: those with the lowest hashes.

It does not depend on the order or the partitioning of the files, and holds no line twice. When the
corpus grows a little, most of the sample stays.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from wordkiln.arrays import Doubles
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.gaps import SplitGaps
from wordkiln.corpus.long_text import contiguous
from wordkiln.corpus.reader import TableReader, read_blocks
from wordkiln.corpus.splits import Counters, FileSplit, plan_splits
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.storage.stored_file import StoredFile, unchanged
from wordkiln.text.markup import strip_markup

Result = TypeVar("Result")
_Blocks = Iterable[pa.Table]

_LONGEST = 2000  # bytes, which follow the number of tokens better than characters do
_MARGIN = 1.5
_LIMITS = np.geomspace(2.0**-30, 1, 30 * 16 + 1)  # of the hashes, as a fraction of their range


class Sample(NamedTuple):
    lines: list[str]
    share: float  # of the corpus's distinct lines


def sample_lines(
    source: InputSettings, files: Sequence[StoredFile], size: int, markup: bool, engine: Engine
) -> Sample:
    """At most `size` bytes, in the order of their hashes. The corpus is read at least twice."""
    corpus = _Corpus(source, markup)
    sizes = np.cumsum(sum(corpus.map(corpus.bytes_by_hash, files, engine), np.zeros(len(_LIMITS))))
    limit = float(_LIMITS[min(int(np.searchsorted(sizes, _MARGIN * size)), len(_LIMITS) - 1)])
    while True:
        found = corpus.map(partial(corpus.lines_below, limit), files, engine)
        lines = sorted({line for own in found for line in own}, key=_hash)
        ends = np.cumsum([0, *(len(line.encode()) for line in lines)])
        if ends[-1] >= size or limit == 1:
            break
        limit = min(1, limit * _MARGIN * size / max(int(ends[-1]), 1))  # blocks repeat each other
    if not lines:
        raise InputError(f"the corpus is empty: there is no text in {source.name}")
    kept = max(1, int(np.searchsorted(ends, size, "right")) - 1)
    return Sample(lines[:kept], _hash(lines[kept]) / 2.0**64 if kept < len(lines) else limit)


@dataclass(frozen=True)
class _Corpus:
    source: InputSettings
    markup: bool

    def map(
        self, task: Callable[[_Blocks], Result], files: Sequence[StoredFile], engine: Engine
    ) -> list[Result]:
        if self.source.table:
            table = engine.open_table(self.source.name)
            reader = TableReader.of(table.schema, self.source)
            return table.map_partitions(partial(_of_partition, task, reader), reader.names)
        with unchanged(files):
            groups = plan_splits(files, self.source)
            return engine.map(partial(_of_splits, task, self.source), groups, "sample")

    def bytes_by_hash(self, blocks: _Blocks) -> Doubles:
        sizes = np.zeros(len(_LIMITS))
        for lines, hashes in map(self._hashed, blocks):
            lengths = np.asarray(pc.binary_length(lines))
            sizes += np.bincount(np.searchsorted(_LIMITS, hashes), lengths, len(_LIMITS))
        return sizes

    def lines_below(self, limit: float, blocks: _Blocks) -> set[str]:
        kept = (lines.filter(hashes <= limit) for lines, hashes in map(self._hashed, blocks))
        return {line for lines in kept for line in lines.to_pylist()}

    def _hashed(self, block: pa.Table) -> tuple[pa.StringArray, Doubles]:
        texts = contiguous(block["text"])
        if pa.types.is_list(texts.type):
            texts = pc.binary_join(texts, " ")
        elif self.markup:
            texts = strip_markup(texts)
        texts = pc.utf8_trim_whitespace(texts).drop_null()
        lines = list(dict.fromkeys(_bounded(texts.to_pylist())))
        return pa.array(lines, pa.string()), np.array([*map(_hash, lines)], np.float64) / 2.0**64


def _bounded(lines: Iterable[str]) -> Iterator[str]:
    """Cut long lines into pieces, between words if they have any."""
    for line in filter(None, lines):
        if (size := len(line.encode())) <= _LONGEST:
            yield line
        else:
            most = _LONGEST // round(size / len(line))
            yield from map(str.rstrip, re.findall(rf"(?s)\S.{{0,{most}}}(?!\S)|\S{{{most}}}", line))


def _hash(line: str) -> int:
    return xxh3_64_intdigest(line.encode())


def _of_splits(
    task: Callable[[_Blocks], Result], source: InputSettings, splits: Sequence[FileSplit]
) -> Result:
    return task(read_blocks(splits, source, Counters()))


def _of_partition(
    task: Callable[[_Blocks], Result],
    reader: TableReader,
    number: int,
    batches: Iterable[pa.RecordBatch],
) -> Result:
    return task(reader.blocks(number, batches, Counters(), SplitGaps()))

"""A bounded sample of the corpus's lines: those with the lowest hashes.

It does not depend on the order or the partitioning of the files, and holds no line twice. When the
corpus grows a little, most of the sample stays.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from wordkiln.arrays import Doubles
from wordkiln.config.sections import TokenizeSettings
from wordkiln.config.value_types import Markup
from wordkiln.corpus.reader import read_blocks
from wordkiln.corpus.sources.base import Portion, Source
from wordkiln.errors import InputError
from wordkiln.text.arrow import contiguous
from wordkiln.text.markup import strip_markup
from wordkiln.text.token_block import Counters

_LONGEST = 2000  # bytes, which follow the number of tokens better than characters do
_MARGIN = 1.5
_LIMITS = np.geomspace(2.0**-30, 1, 30 * 16 + 1)  # of the hashes, as a fraction of their range


class Sample(NamedTuple):
    lines: list[str]
    share: float  # of the corpus's distinct lines


def sample_lines(source: Source, size: int, markup: Markup) -> Sample:
    """Return at most `size` bytes of lines, by rising hash. The corpus is read at least twice."""
    histograms = source.map(partial(_bytes_by_hash, markup), "sample")
    sizes = np.cumsum(sum(histograms, np.zeros(len(_LIMITS))))
    limit = float(_LIMITS[min(int(np.searchsorted(sizes, _MARGIN * size)), len(_LIMITS) - 1)])
    while True:
        by_task = source.map(partial(_lines_below, limit, markup), "sample")
        lines = sorted(set[str]().union(*by_task), key=_hash)
        ends = np.cumsum([0, *(len(line.encode()) for line in lines)])
        if ends[-1] >= size or limit == 1:
            break
        limit = min(1, limit * _MARGIN * size / max(int(ends[-1]), 1))  # blocks repeat each other
    if not lines:
        raise InputError(f"the corpus is empty: there is no text in {source.settings.name}")
    kept = max(1, int(np.searchsorted(ends, size, "right")) - 1)
    return Sample(lines[:kept], _hash(lines[kept]) / 2.0**64 if kept < len(lines) else limit)


def _bytes_by_hash(markup: Markup, portion: Portion) -> Doubles:
    """Add up the sizes of the lines whose hashes lie between each two limits."""
    sizes = np.zeros(len(_LIMITS))
    for lines, hashes in _hashed_lines(portion, markup):
        lengths = np.asarray(pc.binary_length(lines))
        sizes += np.bincount(np.searchsorted(_LIMITS, hashes), lengths, len(_LIMITS))
    return sizes


def _lines_below(limit: float, markup: Markup, portion: Portion) -> set[str]:
    kept = (lines.filter(hashes <= limit) for lines, hashes in _hashed_lines(portion, markup))
    return {line for lines in kept for line in lines.to_pylist()}


def _hashed_lines(portion: Portion, markup: Markup) -> Iterator[tuple[pa.StringArray, Doubles]]:
    """Yield the distinct lines of each block, with their hashes as fractions of the range."""
    for block in read_blocks(portion.splits, Counters(), tokenize=TokenizeSettings(markup=markup)):
        texts = contiguous(block["text"])
        if pa.types.is_list(texts.type):
            texts = pc.binary_join(texts, " ")
        elif markup:
            texts = strip_markup(texts, markup)
        texts = pc.utf8_trim_whitespace(texts).drop_null()
        lines = list(dict.fromkeys(_bounded(texts.to_pylist())))
        yield pa.array(lines, pa.string()), np.array([*map(_hash, lines)], np.float64) / 2.0**64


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

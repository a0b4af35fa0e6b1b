"""The tasks of the `tokenize` stage. Worker processes import this, so it imports Numba late."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa

from wordkiln.config.sections import InputSettings, TokenizeSettings
from wordkiln.corpus import splits as cutting
from wordkiln.corpus.gaps import GapsBySplit, Origin, SplitGaps
from wordkiln.corpus.reader import SplitReader, read_blocks
from wordkiln.corpus.sources.base import Portion
from wordkiln.corpus.stages.statistics import SplitStatistics, statistics_of
from wordkiln.corpus.stages.token_cache import CachedSplit, read_cached
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.text.arrow import as_numpy
from wordkiln.text.block_tokenizer import count_replaced, tokenize_block
from wordkiln.text.token_block import Counters, TokenBlock, regroup
from wordkiln.text.wordpiece import WordPiece

_TEXT_A_TOKEN = 4  # characters; a file of tokens stands for about one block of text
_SMALLEST_COMPILED = 4 << 20  # bytes of a block
_BYTES_A_RUN = 4 << 20


@dataclass
class Tokenized:
    """What a task made of its splits."""

    parts: list[Part] = field(default_factory=list)
    splits_of_parts: list[tuple[int, int]] = field(default_factory=list)  # first and last
    statistics: dict[int, SplitStatistics] = field(default_factory=dict)  # by split
    origins: dict[int, Origin] = field(default_factory=dict)  # by split


@dataclass(frozen=True)
class TokenWriter:
    input: InputSettings
    settings: TokenizeSettings
    folder: Location
    pieces: Location | None = None  # the folder of a WordPiece tokenizer
    may_compile: bool = False

    def __call__(self, portion: Portion) -> Tokenized:
        """Tokenize the splits, or copy their tokens from an earlier run, and write the files."""
        counts: Counters = Counter()
        gaps = GapsBySplit(SplitGaps)
        made = Tokenized()
        cached: Mapping[int, CachedSplit] = portion.reused

        def cached_in(split: SplitReader) -> Location | None:
            return cached[split.number].folder if split.number in cached else None

        def blocks() -> Iterator[TokenBlock]:
            for folder, splits in groupby(portion.splits, cached_in):
                if folder:
                    yield from read_cached({split.number: cached[split.number] for split in splits})
                else:
                    blocks = read_blocks(splits, counts, gaps, self.settings)
                    yield from self._tokenize(blocks, counts)

        self._write(blocks(), portion.number, made)
        for split in portion.splits:
            number = split.number
            made.origins[number] = split.origin
            if number in cached:
                made.statistics[number] = cached[number].statistics
            else:
                made.statistics[number] = statistics_of(
                    number, *split.byte_range, counts, gaps[number]
                )
        return made

    def _tokenize(self, blocks: Iterable[pa.Table], counts: Counters) -> Iterator[TokenBlock]:
        pieces = WordPiece.read(self.pieces) if self.pieces else None
        for block in blocks:
            if self.input.undecodable == "replace":
                count_replaced(block, counts)
            if self.may_compile and block["text"].nbytes >= _SMALLEST_COMPILED:
                from wordkiln.corpus.stages.compiled_fields import CompiledSplitter

                yield tokenize_block(block, self.settings, counts, pieces, CompiledSplitter())
            else:
                pa.default_memory_pool().release_unused()  # the reader's, which lies in fragments
                for run in _in_runs(block):
                    yield tokenize_block(run, self.settings, counts, pieces)

    def _write(self, blocks: Iterable[TokenBlock], number: int, made: Tokenized) -> None:
        for block in regroup(blocks, max(1, cutting.BLOCK_SIZE // _TEXT_A_TOKEN)):
            path = attempt_path(f"tokens/part-{number:06d}-{len(made.parts):05d}", ".parquet")
            block.write(self.folder / path)
            tokens = len(block.lines.words)
            made.parts.append(Part.written(self.folder, path, use="tokens", tokens=tokens))
            made.splits_of_parts.append((int(block.splits[0]), int(block.splits[-1])))


def _in_runs(block: pa.Table) -> Iterator[pa.Table]:
    """Cut a block between documents. Arrow needs five times the size of the text that it splits."""
    runs = max(1, round(block["text"].nbytes / _BYTES_A_RUN))
    lines = as_numpy(block["line"])
    boundaries = np.append(np.flatnonzero(np.diff(lines, prepend=-1)), len(block))
    edges = boundaries[np.linspace(0, len(boundaries) - 1, runs + 1).astype(int)]
    return (block[start:stop] for start, stop in pairwise(edges) if start < stop)

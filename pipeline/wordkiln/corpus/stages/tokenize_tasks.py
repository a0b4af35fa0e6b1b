"""The tasks of the `tokenize` stage. Worker processes import this, so it must not import Numba."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.config.sections import InputSettings, TokenizeSettings
from wordkiln.corpus import splits as cutting
from wordkiln.corpus.gaps import GapsBySplit, SplitGaps
from wordkiln.corpus.reader import TableReader, read_blocks
from wordkiln.corpus.splits import Counters, FileSplit
from wordkiln.corpus.stages.token_cache import CachedSplit, read_cached
from wordkiln.corpus.statistics import SplitStatistics, statistics_of
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.stored_file import StoredFile, unchanged
from wordkiln.text.block_tokenizer import count_replaced, tokenize_block
from wordkiln.text.markup import sample_markup
from wordkiln.text.token_block import TokenBlock, regroup
from wordkiln.text.wordpiece import WordPiece

_TEXT_A_TOKEN = 4  # characters; a file of tokens stands for about one block of text


class SplitGroup(NamedTuple):
    number: int
    splits: Sequence[tuple[FileSplit, CachedSplit | None]]
    files_to_read: set[StoredFile]


@dataclass
class Tokenized:
    """What a task made of its splits."""

    parts: list[Part] = field(default_factory=list)
    splits_of_parts: list[tuple[int, int]] = field(default_factory=list)  # first and last
    statistics: dict[int, SplitStatistics] = field(default_factory=dict)  # by split
    files_read: set[Location] = field(default_factory=set)
    markup: Counter[str] = field(default_factory=Counter)  # that was seen and left in the text


@dataclass(frozen=True)
class TokenWriter:
    source: InputSettings
    settings: TokenizeSettings
    folder: Location
    pieces: Location | None = None  # the folder of a WordPiece tokenizer

    def of_splits(self, group: SplitGroup) -> Tokenized:
        counts: Counters = Counter()
        made, gaps = Tokenized(), GapsBySplit(SplitGaps)

        def blocks() -> Iterator[TokenBlock]:
            for origin, run in groupby(group.splits, lambda pair: pair[1] and pair[1].folder):
                if origin:
                    yield from read_cached({split.number: own for split, own in run if own})
                else:
                    lines = read_blocks([split for split, _ in run], self.source, counts, gaps)
                    yield from self._tokenize(lines, counts, made)

        with unchanged(group.files_to_read):
            self._write(blocks(), group.number, made)
        for split, cached in group.splits:
            counted = statistics_of(
                split.number, split.start, split.end, counts, gaps[split.number]
            )
            made.statistics[split.number] = cached.statistics if cached else counted
        made.files_read = {file.location for file in group.files_to_read}
        return made

    def of_partition(
        self, reader: TableReader, number: int, batches: Iterable[pa.RecordBatch]
    ) -> Tokenized:
        counts: Counters = Counter()
        gaps = SplitGaps()
        return self._of_lines(number, reader.blocks(number, batches, counts, gaps), counts, gaps)

    def of_sequences(self, number: int, sequences: pa.Table) -> Tokenized:
        """A bucket of sequences that were built from events counts as one split."""
        lines = np.arange(len(sequences))
        columns = {"text": sequences["items"], "line": lines, "id": sequences["id"]}
        block = pa.table(columns | {"span": np.full(len(lines), number, np.int32)})
        return self._of_lines(number, [block], Counter(), SplitGaps())

    def _of_lines(
        self, number: int, lines: Iterable[pa.Table], counts: Counters, gaps: SplitGaps
    ) -> Tokenized:
        made = Tokenized()
        self._write(self._tokenize(lines, counts, made), number, made)
        made.statistics[number] = statistics_of(number, 0, None, counts, gaps)
        return made

    def _tokenize(
        self, blocks: Iterable[pa.Table], counts: Counters, made: Tokenized
    ) -> Iterator[TokenBlock]:
        pieces = WordPiece.read(self.pieces) if self.pieces else None
        for block in blocks:
            if self.source.undecodable == "replace":
                count_replaced(block, counts)
            if self.settings.markup is None and pa.types.is_string(block["text"].type):
                made.markup += sample_markup(block["text"])
            pa.default_memory_pool().release_unused()  # the reader's, which lies in fragments
            yield tokenize_block(block, self.settings, counts, pieces)

    def _write(self, blocks: Iterable[TokenBlock], number: int, made: Tokenized) -> None:
        for block in regroup(blocks, max(1, cutting.BLOCK_SIZE // _TEXT_A_TOKEN)):
            path = attempt_path(f"tokens/part-{number:06d}-{len(made.parts):05d}", ".parquet")
            block.write(self.folder / path)
            tokens = len(block.lines.words)
            made.parts.append(Part.written(self.folder, path, use="tokens", tokens=tokens))
            made.splits_of_parts.append((int(block.splits[0]), int(block.splits[-1])))

"""A block of text as tokens, in memory and in Parquet."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Ids
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import open_parquet
from wordkiln.text.arrow import as_arrow, as_numpy
from wordkiln.text.token_ids import Sentences

LONGEST_TOKEN = 256  # characters
_TOKENS_WRITTEN_AT_ONCE = 1 << 16
_TOKENS_READ_AT_ONCE = 1 << 19

Counters = Counter[tuple[int, str]]  # what was read and dropped, by file split and name


@dataclass(frozen=True)
class TokenBlock:
    """Lines of tokens. The ids in `lines` index the block's own `spellings`."""

    spellings: pa.StringArray
    lines: Sentences
    positions: pa.Table  # for each line, the columns of the reader's block other than the text

    def document_numbers(self) -> Counts:
        """A number for each line, which rises at each new document."""
        moved = (
            np.diff(self.positions[name].to_numpy(), prepend=-1) != 0 for name in ("span", "line")
        )
        return np.cumsum(np.logical_or(*moved))

    @property
    def splits(self) -> Ids:
        """The number of each line's file split."""
        return np.asarray(self.positions["span"].to_numpy())

    def by_text(self, texts: int) -> Sentences:
        """Join the lines of each text that an `Analyser` was given. Some may have no token."""
        firsts = np.searchsorted(as_numpy(self.positions["line"]), np.arange(texts + 1))
        return Sentences(self.lines.offsets[firsts], self.lines.words)

    def take(self, lines: Counts) -> "TokenBlock":
        """Some of the lines, with only the spellings that they use."""
        return TokenBlock(
            self.spellings, self.lines.take(lines), self.positions.take(lines)
        ).pruned()

    def filter(self, is_kept: NDArray[np.bool_]) -> "TokenBlock":
        """The flagged lines, with all the spellings."""
        lengths = self.lines.lengths
        offsets = np.append(np.int32(0), np.cumsum(lengths[is_kept], dtype=np.int32))
        lines = Sentences(offsets, self.lines.words[np.repeat(is_kept, lengths)])
        return TokenBlock(self.spellings, lines, self.positions.filter(as_arrow(is_kept)))

    def _cut_out(self, start: int, stop: int) -> "TokenBlock":
        """Like `take` for a range of lines, with one copy of the tokens instead of three."""
        lines = self.lines.cut_out(slice(start, stop))
        return TokenBlock(
            self.spellings, lines, self.positions[start:stop].combine_chunks()
        ).pruned()

    def pruned(self) -> "TokenBlock":
        offsets, words = self.lines
        used = np.zeros(len(self.spellings), np.bool_)
        used[words] = True
        ids = (np.cumsum(used, dtype=np.int32) - np.int32(1))[words]
        return TokenBlock(self.spellings.filter(used), Sentences(offsets, ids), self.positions)

    @staticmethod
    def join(blocks: Sequence["TokenBlock"]) -> "TokenBlock":
        if len(blocks) == 1:
            return blocks[0]
        spelled = pa.concat_arrays([block.spellings for block in blocks]).dictionary_encode()
        edges = np.cumsum([len(block.spellings) for block in blocks])
        lines = [
            Sentences(block.lines.offsets, ids[block.lines.words]).to_arrow()
            for block, ids in zip(blocks, np.split(spelled.indices.to_numpy(), edges), strict=False)
        ]
        positions = pa.concat_tables(block.positions for block in blocks)
        return TokenBlock(
            spelled.dictionary, Sentences.from_arrow(pa.concat_arrays(lines)), positions
        )

    def write(self, file: Location) -> None:
        tokens = pa.DictionaryArray.from_arrays(self.lines.words, self.spellings)
        lines = pa.ListArray.from_arrays(self.lines.offsets, tokens)
        table = self.positions.add_column(0, "tokens", lines)
        # With one row group and one dictionary, the ids are read back without touching a string.
        with file.create() as stream:
            pq.write_table(
                table,
                stream,
                row_group_size=len(table),
                use_dictionary=["tokens.list.element", "span"],
                dictionary_pagesize_limit=1 << 30,
                # The ids are bit-packed. zstd would save a quarter, and take a third longer.
                compression=dict.fromkeys(self.positions.schema.names, "zstd"),
                write_batch_size=_TOKENS_WRITTEN_AT_ONCE,
                store_schema=False,
                write_statistics=False,
                write_page_checksum=True,
            )

    @staticmethod
    def read(file: Location) -> "TokenBlock":
        """Read a batch at a time, because Arrow copies its buffers whenever they grow."""
        with open_parquet(file, read_dictionary=["tokens.list.element"]) as reader:
            rows = reader.metadata.num_rows
            words = np.empty(reader.metadata.row_group(0).column(0).num_values, np.int32)
            offsets = [np.zeros(1, np.int32)]
            positions = []
            batch_rows = math.ceil(rows * _TOKENS_READ_AT_ONCE / len(words))
            for batch in reader.iter_batches(min(rows, batch_rows), use_threads=False):
                lines = batch["tokens"]
                start = offsets[-1][-1]
                words[start : start + len(lines.values)] = as_numpy(lines.values.indices)
                offsets.append(as_numpy(lines.offsets)[1:] + start)
                positions.append(batch.drop_columns("tokens"))
        spellings = lines.values.dictionary  # every batch has the whole of it
        return TokenBlock(
            spellings,
            Sentences(np.concatenate(offsets), words[: offsets[-1][-1]]),
            pa.Table.from_batches(positions).combine_chunks(),
        )


def regroup(blocks: Iterable[TokenBlock], tokens: int) -> Iterator[TokenBlock]:
    """Regroup the lines into blocks of about `tokens` tokens, however they were grouped before."""
    pending: list[TokenBlock] = []
    size = 0
    for block in blocks:
        if len(block.lines.words):
            pending.append(block)
            size += len(block.lines.words)
        del block  # free it before the next one is made
        while size >= tokens:
            pending = _split(TokenBlock.join(pending), tokens)
            size -= len(pending[0].lines.words)
            yield pending.pop(0)
    if pending:
        yield TokenBlock.join(pending)


def _split(whole: TokenBlock, tokens: int) -> list[TokenBlock]:
    """Split after the line that reaches `tokens` tokens. An empty remainder is left out."""
    cut = int(np.searchsorted(whole.lines.offsets, tokens))
    end = len(whole.positions)
    if "role" in whole.positions.schema.names:  # the texts of a pair stay together
        rows = whole.document_numbers()
        cut = int(np.searchsorted(rows, rows[cut - 1], "right"))
    return [whole._cut_out(start, stop) for start, stop in ((0, cut), (cut, end)) if start < stop]

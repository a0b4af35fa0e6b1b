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
from wordkiln.storage.parquet import DamagedError, open_parquet
from wordkiln.text.arrow import as_arrow, as_numpy
from wordkiln.text.token_ids import Sentences

LONGEST_TOKEN = 256  # characters
_TOKENS_AT_ONCE = 1 << 16
_BYTES_READ_AT_ONCE = 1 << 20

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

    def filter(self, is_kept: NDArray[np.bool_]) -> "TokenBlock":
        """The flagged lines, with all the spellings."""
        lengths = self.lines.lengths
        offsets = np.append(np.int32(0), np.cumsum(lengths[is_kept], dtype=np.int32))
        lines = Sentences(offsets, self.lines.words[np.repeat(is_kept, lengths)])
        return TokenBlock(self.spellings, lines, self.positions.filter(as_arrow(is_kept)))

    def _cut_out(self, start: int, stop: int) -> "TokenBlock":
        """A range of the lines, with all the spellings. Nothing is copied."""
        lines = self.lines.cut_out(slice(start, stop))
        return TokenBlock(self.spellings, lines, self.positions[start:stop])

    def pruned(self) -> "TokenBlock":
        return TokenBlock.join([self])

    @staticmethod
    def join(blocks: Sequence["TokenBlock"]) -> "TokenBlock":
        """Join the lines of the blocks, with only the spellings that they use."""
        used = [_used_ids(block) for block in blocks]
        spelled = pa.concat_arrays(
            [block.spellings.take(as_arrow(ids)) for block, ids in zip(blocks, used, strict=True)]
        ).dictionary_encode()
        new_ids = np.split(as_numpy(spelled.indices), np.cumsum([len(ids) for ids in used])[:-1])
        lengths = np.concatenate([[0], *(block.lines.lengths for block in blocks)])
        offsets = np.cumsum(lengths, dtype=np.int32)
        words = np.empty(offsets[-1], np.int32)
        start = 0
        for block, old, new in zip(blocks, used, new_ids, strict=True):
            renumbering = np.zeros(len(block.spellings), np.int32)
            renumbering[old] = new
            for run in _runs(block.lines.words):
                words[start : start + len(run)] = renumbering.take(run)
                start += len(run)
        positions = pa.concat_tables(block.positions for block in blocks).combine_chunks()
        return TokenBlock(spelled.dictionary, Sentences(offsets, words), positions)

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
                write_batch_size=_TOKENS_AT_ONCE,
                store_schema=False,
                write_statistics=False,
                write_page_checksum=True,
            )

    @staticmethod
    def read(file: Location) -> "TokenBlock":
        """Read a batch at a time, because Arrow copies its buffers whenever they grow."""
        # Parquet's checksums leave out its headers, and kernels index memory with these ids.
        try:
            with open_parquet(file, read_dictionary=["tokens.list.element"]) as reader:
                rows = reader.metadata.num_rows
                batch_rows = max(1, rows // math.ceil(file.size() / _BYTES_READ_AT_ONCE))
                block = _of_batches(list(reader.iter_batches(batch_rows, use_threads=False)))
        except (IndexError, KeyError, TypeError, ValueError, AttributeError) as error:
            raise DamagedError(file) from error
        largest = block.lines.words.view(np.uint32).max(initial=0)
        if len(block.positions) != rows or largest >= len(block.spellings):
            raise DamagedError(file)
        return block


def _of_batches(batches: Sequence[pa.RecordBatch]) -> TokenBlock:
    lists = [batch["tokens"] for batch in batches]
    spellings = lists[-1].values.dictionary  # every batch has the whole of it
    lengths = np.concatenate([[0], *(np.diff(as_numpy(lines.offsets)) for lines in lists)])
    words = np.concatenate([as_numpy(lines.flatten().indices) for lines in lists])
    positions = pa.Table.from_batches(batches).drop_columns("tokens").combine_chunks()
    return TokenBlock(spellings, Sentences(np.cumsum(lengths, dtype=np.int32), words), positions)


def _runs(ids: Ids) -> Iterator[Ids]:
    """NumPy widens the ids that it indexes by. In short runs, that copy stays in the cache."""
    return (ids[start : start + _TOKENS_AT_ONCE] for start in range(0, len(ids), _TOKENS_AT_ONCE))


def _used_ids(block: TokenBlock) -> Counts:
    is_used = np.zeros(len(block.spellings), np.bool_)
    for run in _runs(block.lines.words):
        is_used[run.astype(np.intp)] = True
    return np.flatnonzero(is_used)


def regroup(blocks: Iterable[TokenBlock], tokens: int) -> Iterator[TokenBlock]:
    """Regroup the lines into blocks of about `tokens` tokens, however they were grouped before."""
    pending: list[TokenBlock] = []
    size = 0
    for block in blocks:
        while size + len(block.lines.words) >= tokens:
            cut = _cut_after(block, tokens - size)
            yield TokenBlock.join([*pending, block._cut_out(0, cut)])
            block = block._cut_out(cut, len(block.positions)).pruned()
            pending = []
            size = 0
        if len(block.lines.words):
            pending.append(block)
            size += len(block.lines.words)
        del block  # free it before the next one is made
    if pending:
        yield pending[0] if len(pending) == 1 else TokenBlock.join(pending)


def _cut_after(block: TokenBlock, tokens: int) -> int:
    """Return the number of lines up to the one that reaches `tokens` tokens."""
    cut = int(np.searchsorted(block.lines.offsets, tokens))
    if "role" in block.positions.schema.names:  # the texts of a pair stay together
        rows = block.document_numbers()
        cut = int(np.searchsorted(rows, rows[cut - 1], "right"))
    return cut

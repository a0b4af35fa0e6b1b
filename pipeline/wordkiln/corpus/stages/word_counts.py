"""Counts the words in files of tokens. Rare words never reach the driver."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from wordkiln.corpus.stages.token_files import TokenFile
from wordkiln.engines.base import Engine, Item
from wordkiln.kernels import lines
from wordkiln.text.hashing import hash_words
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.vocabulary import Vocabulary, select_words

_MOST_COUNTING_TASKS = 2048
_MOST_BUCKETS = 256
_FILES_A_BUCKET = 4
_MOST_HELD_WORDS = 1 << 20


def group_files(engine: Engine, files: Sequence[Item]) -> list[Sequence[Item]]:
    """Divide the files among a few tasks per core. Each task sums its files before the shuffle."""
    tasks = min(len(files), _MOST_COUNTING_TASKS, 4 * engine.capacity.cores)
    return [files[first::tasks] for first in range(tasks)]


def count_words(
    engine: Engine,
    files: Sequence[TokenFile],
    min_count: int,
    max_size: int | None = None,
    kept: pa.StringArray | None = None,
) -> tuple[Vocabulary, int]:
    """Return the vocabulary of frequent and of `kept` words, and the number of distinct words."""
    tasks = group_files(engine, files)
    buckets = min(
        len(files), _MOST_BUCKETS, max(engine.capacity.cores, len(files) // _FILES_A_BUCKET)
    )
    select = partial(_select_in_bucket, min_count, max_size, kept)
    results = engine.shuffle(partial(_count_files, buckets), tasks, select, buckets, "count")
    chosen = select_words(pa.concat_tables(table for table, _ in results), 1, max_size)
    return Vocabulary.from_table(chosen), sum(distinct for _, distinct in results)


def _count_files(buckets: int, files: Sequence[TokenFile]) -> Iterator[tuple[int, pa.Table]]:
    held: list[pa.Table] = []
    for number, file in enumerate(files, 1):
        held.append(_count_block(file.read()))
        if number == len(files) or sum(map(len, held)) > _MOST_HELD_WORDS:
            counts = _add_up(held)
            held = []
            bucket_of = hash_words(counts["word"].combine_chunks()) % buckets
            yield from ((bucket, counts.filter(bucket_of == bucket)) for bucket in range(buckets))


def _count_block(block: TokenBlock) -> pa.Table:
    """Count how often each word occurs, and in how many documents."""
    offsets, words = block.lines
    firsts = np.flatnonzero(np.diff(block.document_numbers(), prepend=-1, append=-1))
    tallies = lines.count_words(offsets[firsts], words, len(block.spellings))
    counts, documents = (tally.astype(np.int64) for tally in tallies)
    table = pa.table({"word": block.spellings, "count": counts, "documents": documents})
    return table.filter(counts > 0)


def _select_in_bucket(
    min_count: int,
    max_size: int | None,
    kept: pa.StringArray | None,
    _: int,
    pieces: Iterable[pa.Table],
) -> tuple[pa.Table, int]:
    held: list[pa.Table] = []
    for piece in pieces:
        held.append(piece)
        if sum(map(len, held[1:])) > _MOST_HELD_WORDS:
            held = [_add_up(held)]
    counts = _add_up(held)
    return select_words(counts, min_count, max_size, kept), len(counts)


def _add_up(tables: list[pa.Table]) -> pa.Table:
    words = pa.concat_tables(tables).group_by("word")
    sums = words.aggregate([("count", "sum"), ("documents", "sum")])
    return sums.rename_columns({"count_sum": "count", "documents_sum": "documents"})

"""Drops the later copies of each line, across the whole corpus.

Two lines are copies if they have the same tokens. One shuffle brings equal hashes together, and
finds the copies beyond the limit. A second one takes their places back to their files, which are
written again without them. No process holds more than one file or one bucket.
"""

import logging
import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts
from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.substitution import words_stage
from wordkiln.corpus.stages.token_cache import TokenizeResult, TokensResult
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.corpus.stages.word_counts import group_files
from wordkiln.engines.buckets import by_bucket
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import CorpusStatistics
from wordkiln.storage.parquet import open_parquet, write_parquet
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.text.hashing import identify_sentences
from wordkiln.text.token_block import TokenBlock

log = logging.getLogger(__name__)

# People write a short line, such as "Thank you", many times without copying it.
SHORT_LINE_TOKENS = 4
SHORT_LINE_COPIES = 10
LINES_A_BUCKET = 1 << 21
_MOST_WRITING_TASKS = 2048

_Document = tuple[int, int]  # the number of its file, and its line there


def distinct_stage(settings: Settings) -> Stage:
    """Return the stage whose lines are final, except for phrases."""
    return words_stage(settings) if settings.clean.max_repeats == "all" else REPEATS


def _drop_repeats(job: Job) -> Outcome:
    tokenized = job.inputs[words_stage(job.settings)]
    splits = TokenizeResult.of(job.inputs[TOKENIZE].manifest)
    before = TokensResult.of(tokenized.manifest)
    sources = tokenized.parts_for("tokens")
    files = tokenized.files_for("tokens")
    limit = job.settings.clean.max_repeats
    assert limit != "all"

    buckets = max(
        math.ceil(before.lines / LINES_A_BUCKET), min(len(files), job.engine.capacity.cores)
    )
    finder = _CopyFinder(job.folder, buckets, limit, np.array(splits.spans_of_lists, np.int32))
    tasks = group_files(job.engine, list(enumerate(files)))
    listings = job.engine.shuffle(finder.hash_lines, tasks, finder.list_copies, buckets, "repeats")

    files_a_task = math.ceil(len(files) / _MOST_WRITING_TASKS)
    remover = _CopyRemover(
        tokenized.folder, sources, job.folder, files_a_task, np.array(splits.spans, np.int64)
    )
    writers = math.ceil(len(files) / files_a_task)
    results = job.engine.shuffle(remover.route, listings, remover.write, writers, "drop repeats")

    parts = [part for result in results for part in result.parts]
    tokens = sum(part.tokens for part in parts)
    lines_dropped = sum(result.lines for result in results)
    statistics = tokenized.manifest.account
    statistics = CorpusStatistics(
        documents=statistics.documents.without(repeated=_count_documents(results)),
        tokens=statistics.tokens.without(repeated=before.tokens - tokens),
    )
    if 2 * tokens < before.tokens:
        log.warning(
            f"repeats: {lines_dropped:,} of {before.lines:,} lines are copies, and are dropped; "
            "to keep them, set clean.max_repeats to all"
        )
    summary = (
        f"dropped {lines_dropped:,} of {before.lines:,} lines as copies, with "
        f"{1 - tokens / before.tokens:.1%} of the tokens"
    )
    counts = {"tokens": tokens, "lines": before.lines - lines_dropped, "repeats": lines_dropped}
    return Outcome(summary, parts, statistics, TokensResult(**counts))


@dataclass(frozen=True)
class _CopyFinder:
    """The two sides of the first shuffle. A record is a line's hash, file, row and limit."""

    folder: Location
    buckets: int
    limit: int | None  # None is the default, which spares lists of tokens and short lines
    splits_of_lists: NDArray[np.int32]

    def hash_lines(self, files: Sequence[tuple[int, Location]]) -> Iterator[tuple[int, pa.Table]]:
        held: list[pa.Table] = []
        for place, (number, file) in enumerate(files, 1):
            held.append(self._records(number, TokenBlock.read(file)))
            if place == len(files) or 2 * sum(map(len, held)) > LINES_A_BUCKET:
                yield from self._spread(pa.concat_tables(held))
                held = []

    def list_copies(self, bucket: int, pieces: Iterable[pa.Table]) -> Location | None:
        """Write the places of the lines to drop. The driver would need too much memory for them."""
        if not (tables := list(pieces)):
            return None
        records = pa.concat_tables(tables)
        copies = records.filter(_is_beyond_limit(records)).select(["file", "row"])
        if not len(copies):
            return None
        file = self.folder / attempt_path(f"copies/part-{bucket:06d}", ".parquet")
        write_parquet(file, copies)
        return file

    def _records(self, number: int, block: TokenBlock) -> pa.Table:
        lengths = block.lines.lengths
        limits = np.where(lengths <= SHORT_LINE_TOKENS, SHORT_LINE_COPIES, 1)
        records = pa.table(
            {
                "hash": identify_sentences(block.lines, block.spellings),
                "file": np.full(len(lengths), number, np.int32),
                "row": np.arange(len(lengths), dtype=np.int32),
                "limit": np.full(len(lengths), self.limit or limits, np.int32),
            }
        )
        if self.limit:
            return records
        return records.filter(~np.isin(block.splits, self.splits_of_lists))

    def _spread(self, records: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        """Send equal hashes to one bucket, except the copies that are too many already.

        Those get a limit of 0, and go to any bucket. Otherwise one line could fill its bucket.
        """
        is_surplus = _is_beyond_limit(records)
        hashes = records["hash"].to_numpy()
        keys = np.where(is_surplus, records["row"].to_numpy().astype(np.uint64), hashes)
        limits = np.where(is_surplus, np.int32(0), records["limit"].to_numpy())
        marked = records.drop_columns("limit").append_column("limit", [limits])
        return by_bucket(marked, (keys % np.uint64(self.buckets)).astype(np.int32))


def _is_beyond_limit(records: pa.Table) -> NDArray[np.bool_]:
    """Flag each line that has at least `limit` copies before it in the corpus."""
    hashes, files, rows, limits = (column.to_numpy() for column in records.columns)
    in_order = np.sort(hashes)
    has_copies = np.isin(hashes, in_order[1:][in_order[1:] == in_order[:-1]])
    copies = np.flatnonzero(has_copies)
    copies = copies[np.lexsort((rows[copies], files[copies], hashes[copies]))]
    earlier = np.zeros(len(hashes), np.int64)
    earlier[copies] = np.arange(len(copies)) - np.searchsorted(hashes[copies], hashes[copies])
    return np.asarray(earlier >= limits)


@dataclass
class _Remainder:
    """What a task has left of its files, and what it dropped."""

    parts: list[Part] = field(default_factory=list)
    lines: int = 0  # dropped
    documents: int = 0  # that lost every line, and lie within one file
    # A file's first and last documents may go on in other files. Each has whether a line is left.
    at_edges: list[tuple[_Document, bool]] = field(default_factory=list)


@dataclass(frozen=True)
class _CopyRemover:
    """The two sides of the second shuffle. A bucket is a run of `files_a_task` files."""

    tokenized: Location
    sources: Sequence[Part]
    folder: Location
    files_a_task: int
    origins: Counts  # for each split, its file and the lines before it

    def route(self, listing: Location | None) -> Iterator[tuple[int, pa.Table]]:
        if listing:
            with open_parquet(listing) as reader:
                copies = reader.read(use_threads=False)
            yield from by_bucket(copies, copies["file"].to_numpy() // self.files_a_task)

    def write(self, bucket: int, pieces: Iterable[pa.Table]) -> _Remainder:
        copies = [(piece["file"].to_numpy(), piece["row"].to_numpy()) for piece in pieces]
        remainder = _Remainder()
        first = bucket * self.files_a_task
        for number, source in enumerate(self.sources[first : first + self.files_a_task], first):
            block = TokenBlock.read(self.tokenized / source.path)
            is_kept = np.ones(len(block.positions), np.bool_)
            for files, rows in copies:
                is_kept[rows[files == number]] = False
            self._count(block, is_kept, remainder)
            if is_kept.any():
                remainder.parts.append(self._write_lines(number, block, is_kept))
        return remainder

    def _write_lines(self, number: int, block: TokenBlock, is_kept: NDArray[np.bool_]) -> Part:
        source = self.sources[number]
        path = attempt_path(f"tokens/part-{number:06d}", ".parquet")
        if is_kept.all():  # a copy is faster
            with (self.tokenized / source.path).open() as old, (self.folder / path).create() as new:
                shutil.copyfileobj(old, new)
        else:
            block = block.take(np.flatnonzero(is_kept))
            block.write(self.folder / path)
        part = Part.written(self.folder, path, use="tokens", tokens=len(block.lines.words))
        return replace(part, files=source.files)

    def _count(self, block: TokenBlock, is_kept: NDArray[np.bool_], remainder: _Remainder) -> None:
        files, lines_before = self.origins[block.splits].T
        lines = lines_before + block.positions["line"].to_numpy()
        starts = np.flatnonzero(np.diff(files, prepend=-1) | np.diff(lines, prepend=-1))
        has_lines = np.logical_or.reduceat(is_kept, starts)
        remainder.lines += int((~is_kept).sum())
        remainder.documents += int((~has_lines[1:-1]).sum())
        for edge in (0, -1):
            document = (int(files[starts[edge]]), int(lines[starts[edge]]))
            remainder.at_edges.append((document, bool(has_lines[edge])))


def _count_documents(results: Sequence[_Remainder]) -> int:
    """Count the documents that lost every line."""
    at_edges = [entry for result in results for entry in result.at_edges]
    with_lines = {document for document, has_lines in at_edges if has_lines}
    emptied = {document for document, _ in at_edges} - with_lines
    return len(emptied) + sum(result.documents for result in results)


def _reads(settings: Settings) -> list[Stage]:
    if settings.clean.max_repeats == "all":
        raise InputError("this run keeps every copy of a line", "set clean.max_repeats to a number")
    return list(dict.fromkeys([TOKENIZE, words_stage(settings)]))


REPEATS = Stage(
    name="repeats",
    summary="Drop the lines that repeat an earlier one.",
    run=_drop_repeats,
    revision=1,
    settings=lambda _: ["clean.max_repeats"],
    reads=_reads,
    disk=lambda sizes: 2.3 * sizes.tokens,
)

"""Drops the later copies of each line, across the whole corpus.

Two lines are copies if they have the same tokens. One shuffle brings equal hashes together, and
finds the copies beyond the limit. A second one takes their places back to their files, and lists
them for each. Later stages skip those rows. No process holds more than one file or one bucket.
"""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts
from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.substitution import words_stage
from wordkiln.corpus.stages.token_cache import TokenizeResult
from wordkiln.corpus.stages.token_files import TokenFile, TokensResult
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.corpus.stages.word_counts import group_files
from wordkiln.engines.buckets import by_bucket
from wordkiln.errors import InputError
from wordkiln.kernels.lines import identify_lines
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, CorpusStatistics, Manifest
from wordkiln.storage.parquet import DamagedError, read_parquet, write_parquet
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.text.arrow import as_arrow, as_numpy
from wordkiln.text.hashing import identify_texts
from wordkiln.text.token_block import TokenBlock

log = logging.getLogger(__name__)

# People write a short line, such as "Thank you", many times without copying it.
SHORT_LINE_TOKENS = 4
SHORT_LINE_COPIES = 10
LINES_A_BUCKET = 1 << 21
_MOST_WRITING_TASKS = 2048

_Document = tuple[int, int]  # the number of its file, and its line there


class RepeatsResult(TokensResult):
    files: Sequence[str]  # of tokens. Each attempt at them has other names
    with_copies: Sequence[int]  # the file of tokens that each list of copies is about
    emptied: Sequence[int]  # the files that have lost every line


def distinct_stages(settings: Settings) -> list[Stage]:
    """List the stages whose lines are final, except for phrases. The last has their counts."""
    return [words_stage(settings), *([] if settings.clean.max_repeats == "all" else [REPEATS])]


def distinct_files(job: Job) -> list[TokenFile]:
    """List the files of tokens without their copies, for a job that reads `distinct_stages`."""
    return without_copies(job.inputs[words_stage(job.settings)], job.inputs.get(REPEATS))


def without_copies(tokenized: Artifact, repeats: Artifact | None) -> list[TokenFile]:
    files = TokenFile.all_of(tokenized)
    if repeats:
        result = RepeatsResult.of(repeats.manifest)
        if result.files != [file.location.name for file in files]:
            # The tokens were made again, and a table need not give its rows in the same order.
            raise DamagedError(repeats.folder / Manifest.file_name)
        for number, copies in zip(result.with_copies, repeats.files_for("copies"), strict=True):
            files[number] = replace(files[number], dropped=copies)
        for number in reversed(result.emptied):
            del files[number]
    return files


def _drop_repeats(job: Job) -> Outcome:
    tokenized = job.inputs[words_stage(job.settings)]
    splits = TokenizeResult.of(job.inputs[TOKENIZE].manifest)
    before = TokensResult.of(tokenized.manifest)
    files = TokenFile.all_of(tokenized)
    limit = job.settings.clean.max_repeats
    assert limit != "all"

    buckets = max(
        math.ceil(before.lines / LINES_A_BUCKET), min(len(files), job.engine.capacity.cores)
    )
    finder = _CopyFinder(job.folder, buckets, limit, np.array(splits.spans_of_lists, np.int32))
    tasks = group_files(job.engine, list(enumerate(files)))
    listings = job.engine.shuffle(finder.hash_lines, tasks, finder.list_copies, buckets, "repeats")

    files_a_task = math.ceil(len(files) / _MOST_WRITING_TASKS)
    lister = _CopyLister(files, job.folder, files_a_task, np.array(splits.spans, np.int64))
    writers = math.ceil(len(files) / files_a_task)
    results = job.engine.shuffle(lister.route, listings, lister.write, writers, "drop repeats")

    lists = {number: part for result in results for number, part in result.lists.items()}
    tokens = before.tokens - sum(result.tokens for result in results)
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
    emptied = [number for result in results for number in result.emptied]
    names = [file.location.name for file in files]
    result = RepeatsResult(files=names, with_copies=list(lists), emptied=emptied, **counts)
    return Outcome(summary, list(lists.values()), statistics, result)


@dataclass(frozen=True)
class _CopyFinder:
    """The two sides of the first shuffle. A record is a line's hash, file, row, size and limit."""

    folder: Location
    buckets: int
    limit: int | None  # None is the default, which spares lists of tokens and short lines
    splits_of_lists: NDArray[np.int32]

    def hash_lines(self, files: Sequence[tuple[int, TokenFile]]) -> Iterator[tuple[int, pa.Table]]:
        held: list[pa.Table] = []
        for place, (number, file) in enumerate(files, 1):
            held.append(self._records(number, file.read()))
            if place == len(files) or 2 * sum(map(len, held)) > LINES_A_BUCKET:
                yield from self._spread(pa.concat_tables(held))
                held = []

    def list_copies(self, bucket: int, pieces: Iterable[pa.Table]) -> Location | None:
        """Write the places of the lines to drop. The driver would need too much memory for them."""
        if not (tables := list(pieces)):
            return None
        records = pa.concat_tables(tables)
        copies = records.filter(_is_beyond_limit(records)).select(["file", "row", "tokens"])
        if not len(copies):
            return None
        file = self.folder / attempt_path(f"buckets/part-{bucket:06d}", ".parquet")
        write_parquet(file, copies)
        return file

    def _records(self, number: int, block: TokenBlock) -> pa.Table:
        lengths = block.lines.lengths
        limits = np.where(lengths <= SHORT_LINE_TOKENS, SHORT_LINE_COPIES, 1)
        records = pa.table(
            {
                "hash": identify_lines(*block.lines, identify_texts(block.spellings)),
                "file": np.full(len(lengths), number, np.int32),
                "row": np.arange(len(lengths), dtype=np.int32),
                "tokens": lengths,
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
    hashes, files, rows, limits = (
        records[name].to_numpy() for name in ("hash", "file", "row", "limit")
    )
    in_order = np.sort(hashes)
    repeated = as_arrow(in_order[1:][in_order[1:] == in_order[:-1]])
    copies = np.flatnonzero(as_numpy(pc.is_in(records["hash"], repeated)))
    copies = copies[np.lexsort((rows[copies], files[copies], hashes[copies]))]
    earlier = np.zeros(len(hashes), np.int64)
    earlier[copies] = np.arange(len(copies)) - np.searchsorted(hashes[copies], hashes[copies])
    return np.asarray(earlier >= limits)


@dataclass
class _Dropped:
    """What a task has dropped from its files."""

    lists: dict[int, Part] = field(default_factory=dict)  # of rows, by the number of their file
    emptied: list[int] = field(default_factory=list)  # the files that lost every line
    tokens: int = 0
    lines: int = 0
    documents: int = 0  # that lost every line, and lie within one file
    # A file's first and last documents may go on in other files. Each has whether a line is left.
    at_edges: list[tuple[_Document, bool]] = field(default_factory=list)


@dataclass(frozen=True)
class _CopyLister:
    """The two sides of the second shuffle. A bucket is a run of `files_a_task` files."""

    files: Sequence[TokenFile]
    folder: Location
    files_a_task: int
    origins: Counts  # for each split, its file and the lines before it

    def route(self, listing: Location | None) -> Iterator[tuple[int, pa.Table]]:
        if listing:
            copies = read_parquet(listing)
            yield from by_bucket(copies, copies["file"].to_numpy() // self.files_a_task)

    def write(self, bucket: int, pieces: Iterable[pa.Table]) -> _Dropped:
        copies = [[column.to_numpy() for column in piece.columns] for piece in pieces]
        dropped = _Dropped()
        first = bucket * self.files_a_task
        for number, file in enumerate(self.files[first : first + self.files_a_task], first):
            positions = file.read_columns("span", "line")
            is_kept = np.ones(len(positions), np.bool_)
            for files, rows, sizes in copies:
                is_kept[rows[files == number]] = False
                dropped.tokens += int(sizes[files == number].sum())
            self._count(positions, is_kept, dropped)
            if not is_kept.all():
                path = attempt_path(f"copies/part-{number:06d}", ".parquet")
                write_parquet(self.folder / path, pa.table({"row": np.flatnonzero(~is_kept)}))
                dropped.lists[number] = Part.written(self.folder, path, use="copies")
            if not is_kept.any():
                dropped.emptied.append(number)
        return dropped

    def _count(self, positions: pa.Table, is_kept: NDArray[np.bool_], dropped: _Dropped) -> None:
        files, lines_before = self.origins[positions["span"].to_numpy()].T
        lines = lines_before + positions["line"].to_numpy()
        starts = np.flatnonzero(np.diff(files, prepend=-1) | np.diff(lines, prepend=-1))
        has_lines = np.logical_or.reduceat(is_kept, starts)
        dropped.lines += int((~is_kept).sum())
        dropped.documents += int((~has_lines[1:-1]).sum())
        for edge in (0, -1):
            document = (int(files[starts[edge]]), int(lines[starts[edge]]))
            dropped.at_edges.append((document, bool(has_lines[edge])))


def _count_documents(results: Sequence[_Dropped]) -> int:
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
    revision=3,
    settings=lambda _: ["clean.max_repeats"],
    reads=_reads,
    disk=lambda sizes: 0.01 * sizes.tokens,
)

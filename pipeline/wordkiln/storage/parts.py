"""The files that tasks write, and Parquet files that are read back a chunk at a time."""

import logging
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Self, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.errors import WordkilnError, printable
from wordkiln.storage.location import Location
from wordkiln.storage.stores import is_corruption
from wordkiln.watchdog import heartbeat

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Use = Literal["tokens", "examples", "held_out", "ids", "start"]

_ROWS_AT_ONCE, _FILES_KEPT_OPEN = 1 << 12, 256
VERIFIED_READS = {"pre_buffer": False, "page_checksum_verification": True}
COMPRESSED = {"compression": "zstd", "use_dictionary": False}


class DamagedError(WordkilnError):
    """A file that a stage wrote is missing or corrupt. The only argument is its location."""

    @property
    def file(self) -> Location:
        file: Location = self.args[0]
        return file

    def __str__(self) -> str:
        return printable(f"{self.file} is missing or damaged")


@dataclass(frozen=True)
class Part:
    """A finished file of an artifact."""

    path: str  # relative to the artifact's folder
    size: int
    tokens: int = 0  # the number of corpus tokens that it covers
    chunks: int = 0  # Parquet row groups, each of about the same number of tokens
    examples: int = 0  # Parquet rows
    files: tuple[int, int] | None = None  # the first and last corpus file that its text is from
    checksum: int = 0  # of a file that is one segment; Parquet carries its own
    crc32: int | None = None  # of the whole file, in a version of format 2 or later
    use: Use | None = None
    draw: int = 0  # which pass over the corpus it belongs to, for stored pairs
    shard: tuple[str, int, int] | None = None  # of a model: the table, and the range of its rows

    @classmethod
    def written(cls, folder: Location, path: str, **contents: Any) -> Self:
        return cls(path, (folder / path).size(), **contents)

    @classmethod
    def checksummed(cls, folder: Location, path: str, **contents: Any) -> Self:
        return cls.written(folder, path, crc32=(folder / path).crc32(), **contents)

    def is_intact(self, folder: Location) -> bool:
        """Read the whole file to verify it. Without a CRC-32, only Parquet can be verified."""
        file = folder / self.path
        try:
            if self.crc32 is not None:
                return file.crc32() == self.crc32
            if file.suffix == ".parquet":
                with open_parquet(file) as reader:
                    deque(reader.iter_batches(_ROWS_AT_ONCE, use_threads=False), maxlen=0)
        except (DamagedError, FileNotFoundError):
            return False
        return True


def attempt_path(stem: str, suffix: str) -> str:
    """Return a unique name, so that retried and speculative tasks never write the same file."""
    return f"{stem}-{uuid.uuid4().hex[:12]}{suffix}"


def first_damaged(folder: Location, parts: Iterable[Part]) -> Part | None:
    """Return the first part that is missing or has the wrong size."""
    sizes = folder.file_sizes()
    return next((part for part in parts if sizes.get(part.path) != part.size), None)


def remove_all_but(folder: Location, paths: Iterable[str]) -> None:
    """Delete the files of failed attempts, so that any Parquet reader can open the folder."""
    inside: dict[str, list[str]] = {}
    for path in paths:
        name, _, rest = path.partition("/")
        inside.setdefault(name, []).extend([rest] if rest else [])
    for child in folder.children():
        if child.name not in inside:
            discard(child)
        elif inside[child.name] and not child.is_link:
            remove_all_but(child, inside[child.name])


def discard(leftover: Location) -> None:
    """Delete an unused file or folder. Failure only warns, as a late task may be writing there."""
    try:
        leftover.remove()
    except OSError as error:
        log.warning("cannot remove %s, which is no longer needed: %s", leftover, error)


def pack(items: Sequence[Item], sizes: Sequence[int], capacity: int) -> list[list[Item]]:
    """Group consecutive items up to a total size of `capacity`. A larger item goes alone."""
    runs: list[list[Item]] = []
    left = 0
    for item, size in zip(items, sizes, strict=True):
        if size > left or not runs:
            runs.append([])
            left = capacity
        runs[-1].append(item)
        left -= size
    return runs


def write_parquet(file: Location, table: pa.Table) -> None:
    with file.create() as stream:
        pq.write_table(table, stream, write_page_checksum=True, **COMPRESSED)


def bit_packed(ids: Iterable[str], repetitive: Iterable[str] = ()) -> dict[str, Any]:
    """An encoding for columns that every epoch reads: twice as fast as zstd, and a fifth larger."""
    return {
        "compression": "none",
        "column_encoding": dict.fromkeys(ids, "DELTA_BINARY_PACKED"),
        "use_dictionary": list(repetitive),
    }


def write_chunks(
    folder: Location,
    stem: str,
    schema: pa.Schema,
    chunks: Iterable[pa.Table],
    encoding: Mapping[str, Any] = COMPRESSED,
    **contents: Any,
) -> list[Part]:
    """Write one Parquet file with a row group per chunk, or no file if every chunk is empty."""
    path = attempt_path(stem, ".parquet")
    if sizes := write_row_groups(folder / path, schema, filter(len, chunks), encoding):
        return [Part.written(folder, path, chunks=len(sizes), examples=sum(sizes), **contents)]
    (folder / path).remove()
    return []


def write_row_groups(
    file: Location, schema: pa.Schema, groups: Iterable[pa.Table], encoding: Mapping[str, Any]
) -> list[int]:
    """Return the number of rows in each group."""
    sizes = []
    # The kernels index memory with these ids unchecked, so every page carries a checksum.
    options = {"write_statistics": False, "write_page_checksum": True, **encoding}
    with file.create() as stream, pq.ParquetWriter(stream, schema, **options) as writer:
        for group in groups:
            writer.write_table(group, row_group_size=len(group))
            sizes.append(len(group))
    return sizes


@contextmanager
def noticing_damage(file: Location) -> Iterator[None]:
    """Raise DamagedError for a corrupt file. Other errors pass through, so that tasks retry."""
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        if is_corruption(error):
            raise DamagedError(file) from error
        raise


@contextmanager
def open_parquet(file: Location, **options: Any) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file that a stage wrote. Its checksums are verified as it is read."""
    with noticing_damage(file), file.open() as source:
        yield pq.ParquetFile(source, **VERIFIED_READS, **options)


class ChunkReader:
    """Reads chunks of an artifact's parts in any order. Threads may share one."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def read(self, path: str, *chunks: int) -> pa.Table:
        heartbeat()
        file = self._folder / path
        try:
            with noticing_damage(file):
                source, footer = _opened(file)
                with nullcontext(source) if source else file.open() as stream:
                    reader = pq.ParquetFile(stream, metadata=footer, **VERIFIED_READS)
                    return reader.read_row_groups(chunks, use_threads=False)
        except BaseException:
            _opened.cache_clear()  # its credentials may have expired
            raise

    def read_all(self, parts: Sequence[Part]) -> Iterable[pa.Table]:
        return (self.read(part.path, chunk) for part in parts for chunk in range(part.chunks))

    def read_column(self, part: Part, name: str) -> pa.ChunkedArray:
        """Read one column from all the chunks of a part."""
        with open_parquet(self._folder / part.path) as file:
            return file.read([name], use_threads=False)[name]


@lru_cache(maxsize=_FILES_KEPT_OPEN)
def _opened(file: Location) -> tuple[pa.NativeFile | None, pq.FileMetaData]:
    """A part never changes, so a worker keeps its footer.

    A remote file also stays open, which saves two requests. On NFS, that would block its deletion.
    """
    source = file.open()
    return None if file.is_local else source, pq.ParquetFile(source, **VERIFIED_READS).metadata

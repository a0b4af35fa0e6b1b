"""Parts that are read back a chunk at a time. A chunk is one Parquet row group."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.storage.location import Location
from wordkiln.storage.parquet import (
    COMPRESSED,
    VERIFIED_READS,
    noticing_damage,
    open_parquet,
    write_row_groups,
)
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.watchdog import heartbeat

_FILES_KEPT_OPEN = 256
_BYTES_A_BURST = 1 << 20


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

    def read_in_bursts(self, places: Iterable[tuple[str, int]]) -> Iterator[pa.Table]:
        """Read these chunks in order, and small ones several at a time.

        Training pushes Arrow out of the processor's cache. After it, a read takes twice as long.
        """
        held: list[pa.Table] = []
        size = 0
        for place in places:
            held.append(self.read(*place))
            size += held[-1].get_total_buffer_size()
            if size >= _BYTES_A_BURST:
                yield from held
                held = []
                size = 0
        yield from held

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

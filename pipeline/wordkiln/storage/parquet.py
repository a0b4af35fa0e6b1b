"""Parquet files with checksums, which are verified when they are read."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.errors import WordkilnError, printable
from wordkiln.storage.location import Location
from wordkiln.storage.stores import is_corruption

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


def write_parquet(file: Location, table: pa.Table) -> None:
    with file.create() as stream:
        pq.write_table(table, stream, write_page_checksum=True, **COMPRESSED)


def read_parquet(file: Location) -> pa.Table:
    with open_parquet(file) as reader:
        return reader.read(use_threads=False)


def bit_packed(ids: Iterable[str], repetitive: Iterable[str] = ()) -> dict[str, Any]:
    """An encoding for columns that every epoch reads: twice as fast as zstd, and a fifth larger."""
    return {
        "compression": "none",
        "column_encoding": dict.fromkeys(ids, "DELTA_BINARY_PACKED"),
        "use_dictionary": list(repetitive),
        "write_batch_size": 1 << 16,
    }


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

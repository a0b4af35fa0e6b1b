"""Reads Common Crawl's WET files as a table, with a row for each page."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.formats.records import BATCH_SIZE, ColumnFilter, Records, read_typed
from wordkiln.corpus.splits import FileSplit, decoding, join_pieces
from wordkiln.errors import InputError
from wordkiln.storage.compression import READ_SIZE
from wordkiln.storage.location import Location
from wordkiln.text.token_block import Counters

_HEADERS = {
    "url": "WARC-Target-URI",
    "id": "WARC-Record-ID",
    "date": "WARC-Date",
    "language": "WARC-Identified-Content-Language",
}
_SCHEMA = pa.schema((name, pa.string()) for name in ("text", *_HEADERS))


def read_wet(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """Read the whole file."""
    read = partial(_batches, split.file, settings)
    return read_typed(split.file, _SCHEMA, read, settings, keeps)


def _batches(
    file: Location, settings: InputSettings, names: list[str] | None
) -> Iterator[tuple[Counts, pa.RecordBatch]]:
    def share(page: dict[str, Any]) -> float:
        return max(1 / BATCH_SIZE, len(page["text"]) / splits.BLOCK_SIZE)

    rows_before = 0
    for pages in join_pieces(_pages(file, settings), lambda _: 0, share):
        yield rows_before + np.arange(len(pages)), pa.RecordBatch.from_pylist(pages, _SCHEMA)
        rows_before += len(pages)


def _pages(file: Location, settings: InputSettings) -> Iterator[dict[str, Any]]:
    from warcio.archiveiterator import WARCIterator
    from warcio.exceptions import ArchiveLoadFailed

    with (
        file.reporting_read_errors(),
        decoding(file, settings) as errors,
        io.BufferedReader(file.open_stream(), READ_SIZE) as stream,
    ):
        try:
            for record in WARCIterator(stream, no_record_parse=True):
                if record.rec_type != "warcinfo":
                    text = _content_of(record, file).decode(settings.encoding, errors)
                    headers = {name: record.rec_headers[key] for name, key in _HEADERS.items()}
                    yield {"text": text, **headers}
        except ArchiveLoadFailed as error:
            raise InputError(f"{file} is damaged, or no WET file: {error!s:.100}") from None


def _content_of(record: Any, file: Location) -> bytes:
    if record.rec_type is None or record.length is None:
        raise InputError(f"{file} is cut short or damaged: a record lacks its headers")
    if record.rec_type != "conversion":
        raise InputError(
            f"{file} is a WARC file with {record.rec_type:.20} records, not with extracted text",
            "give the crawl's .warc.wet.gz files, or extract the text first",
        )
    page = record.rec_headers["WARC-Target-URI"]
    if record.length > splits.LARGEST_RECORD:
        raise InputError(f"{file}, {page}: a record may have {splits.LARGEST_RECORD:,} bytes")
    content: bytes = record.raw_stream.read()
    if len(content) < record.length:
        raise InputError(f"{file} is cut short, in the record of {page}")
    return content

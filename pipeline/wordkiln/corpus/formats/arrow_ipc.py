"""Reads the records of a file in Arrow's own formats, as Hugging Face and Polars save them."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.formats.records import BATCH_SIZE, ColumnFilter, Records, read_typed
from wordkiln.corpus.splits import FileSplit
from wordkiln.text.token_block import Counters

FILE_SIGNATURE = b"ARROW1"  # a stream has none
_ON_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def read_arrow(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """Read the whole file."""
    file = split.file
    with file.reporting_read_errors():
        has_index = file.read_start().startswith(FILE_SIGNATURE) and not file.codec
        with file.open() if has_index else file.open_stream() as source:
            if has_index:
                reader = pa.ipc.open_file(source, options=_ON_THIS_THREAD)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = reader = pa.ipc.open_stream(source, options=_ON_THIS_THREAD)
            yield from read_typed(
                file, reader.schema, partial(_in_slices, batches), settings, keeps
            )


def _in_slices(
    batches: Iterable[pa.RecordBatch], names: list[str] | None
) -> Iterator[tuple[Counts, pa.RecordBatch]]:
    """Cut the batches, because a writer may put a whole table into one."""
    rows_before = 0
    for stored in batches:
        batch = stored if names is None else stored.select(names)
        batch.validate(full=True)  # Arrow trusts the offsets in the file
        size = min(BATCH_SIZE, splits.BLOCK_SIZE * len(batch) // max(1, batch.nbytes) + 1)
        for start in range(0, len(batch), size):
            rows = batch.slice(start, size)
            yield rows_before + start + np.arange(len(rows)), rows
        rows_before += len(batch)

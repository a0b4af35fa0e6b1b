"""Chains shuffles. The tasks of one leave messages in files, which the next one delivers.

A message is a row of a table, and its column `to` names its bucket. None passes the driver.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from wordkiln.engines.buckets import by_bucket
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import COMPRESSED, open_parquet, write_row_groups
from wordkiln.storage.parts import attempt_path

MESSAGES = "messages"  # their folder

Outbox = Location | None  # None if a task has nothing to send


def post(folder: Location, messages: Iterable[pa.Table]) -> Outbox:
    filled = (table for table in messages if len(table))
    if (first := next(filled, None)) is None:
        return None
    file = folder / MESSAGES / attempt_path("outbox", "")
    write_row_groups(file, first.schema, chain([first], filled), COMPRESSED)
    return file


def deliver(outbox: Outbox) -> Iterator[tuple[int, pa.Table]]:
    """The scattering side of a shuffle. The pieces lack the column `to`."""
    if outbox:
        with open_parquet(outbox) as reader:
            for group in range(reader.num_row_groups):
                messages = reader.read_row_group(group, use_threads=False)
                yield from by_bucket(messages.drop_columns("to"), messages["to"].to_numpy())

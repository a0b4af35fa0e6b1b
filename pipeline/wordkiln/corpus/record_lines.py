"""The lines of a file of records, each of which may be very long."""

from collections.abc import Iterator
from functools import partial
from typing import TextIO

from wordkiln.corpus import splits
from wordkiln.corpus.long_text import LongText
from wordkiln.corpus.record_batches import BATCH_SIZE
from wordkiln.corpus.splits import FileSplit, reject_nuls
from wordkiln.errors import InputError

LARGEST_RECORD = 256 << 20  # characters
Line = str | LongText


def record_lines(split: FileSplit, stream: TextIO) -> Iterator[Line]:
    size = min(splits.LONGEST_LINE, LARGEST_RECORD)
    for number, start in enumerate(iter(partial(stream.readline, size), "")):
        if len(start) < size:
            yield reject_nuls(start)
            continue
        line, piece = LongText(start), start
        while not piece.endswith("\n") and (piece := stream.readline(size)):
            line.append(piece)
            if len(line) > LARGEST_RECORD:
                limit = f"a record may have {LARGEST_RECORD:,} characters"
                advice = "save longer documents as text files"
                raise InputError(f"{split.describe_line(number)}: {limit}", advice)
        yield reject_nuls(line)


def first_lines(lines: Iterator[Line], skip_blank: bool = False) -> Iterator[Line]:
    """Enough lines to find a file's columns, but at most about one block.

    With `skip_blank`, blank lines are yielded but do not count as records.
    """
    size = records = 0
    for line in lines:
        yield line
        size, records = size + len(line), records + (not (skip_blank and line.isspace()))
        if size > splits.BLOCK_SIZE or records == BATCH_SIZE:
            break

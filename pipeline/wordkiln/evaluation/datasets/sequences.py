"""Reads held-out sequences of items, in any format that a corpus may have, or as events."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from wordkiln.config.settings import InputSettings
from wordkiln.corpus.files import format_of
from wordkiln.corpus.reader import read_blocks
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError
from wordkiln.evaluation.datasets.delimited import LARGEST_FILE
from wordkiln.evaluation.sequences import SequenceSet
from wordkiln.events.rows import EventReader
from wordkiln.events.sequences import to_sequences
from wordkiln.storage.location import Location

log = logging.getLogger(__name__)

# Which rows and files to read is said only of the training data.
_OF_TRAINING = ("paths", "table", "version", "format", "period", "date_column", "id_column")
_DECLARE = "declare its columns in evaluation.columns, as in {}=ITEM,GROUP,TIME"


def read_sequences(
    file: Location, trained_on: InputSettings, declared: Sequence[str]
) -> SequenceSet:
    """An event table is read as the training data was, unless its own columns are `declared`."""
    file.read_limited(LARGEST_FILE)  # checks the size after decompression
    source = InputSettings(**trained_on.model_dump(exclude=set(_OF_TRAINING)))
    if declared:
        if len(declared) < 2:
            raise InputError(f"{file} needs a column of groups", _DECLARE.format(file.name))
        own = {"column": declared[0], "group_by": declared[1:2], "order_by": declared[2:]}
        source = source.model_copy(update=own | ({} if declared[2:] else {"session_gap": None}))
    if not source.group_by or format_of(file, source) == "text":
        return _read_lists(file)
    try:
        return _read_events(file, source)
    except InputError as error:
        if not error.advice.startswith("set input.") or " to one of " not in error.advice:
            raise
        with suppress(InputError):  # it lacks a column of events, but may hold ready lists
            if (lists := _read_lists(file)) and pa.types.is_list(lists.blocks[0].type):
                return lists
        columns = error.advice.partition(" to ")[2]
        raise InputError(error.cause, f"{_DECLARE.format(file.name)}, each {columns}") from None


def _read_events(file: Location, source: InputSettings) -> SequenceSet:
    reader = EventReader(source)
    batches = list(reader.of_splits([FileSplit(0, file, whole_lines=True)]))
    reader.findings.require_one_kind_a_column()
    for warning in reader.findings.warnings(source):
        log.warning("%s: %s", file, warning)
    if not batches:
        raise InputError(f"{file} has no event")
    sequences = to_sequences(pa.concat_tables(batches), source)
    return SequenceSet([sequences["items"].combine_chunks()], is_event_table=True)


def _read_lists(file: Location) -> SequenceSet:
    blocks = read_blocks([FileSplit(0, file, whole_lines=True)], InputSettings(), Counter())
    try:
        found = [block["text"].combine_chunks() for block in blocks]
    except InputError as error:
        if "input." not in error.advice:
            raise
        # The input settings do not apply to this file, so advice about them would mislead.
        advice = "save it as UTF-8 text with spaces between items, or with a column `items`"
        advice += f"; for a row an event, {_DECLARE.format(file.name)}"
        raise InputError(error.cause, advice) from None
    if found:
        return SequenceSet(found)
    raise InputError(f"{file} has no sequence")

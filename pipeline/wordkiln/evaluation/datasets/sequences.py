"""Reads held-out sequences of items, in any format that a corpus may have, or as events."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

import pyarrow as pa

from wordkiln.config.sections import InputSettings, TokenizeSettings
from wordkiln.corpus.columns import ColumnError
from wordkiln.corpus.events.sequences import EventReader, to_sequences
from wordkiln.corpus.file_formats import detect_format, separator_as_in_training
from wordkiln.corpus.files import find_files_at
from wordkiln.corpus.formats.small_tables import LARGEST_FILE
from wordkiln.corpus.gaps import GapsBySplit, SplitGaps, require_filled
from wordkiln.corpus.reader import read_blocks
from wordkiln.corpus.sources.files import file_readers
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError
from wordkiln.storage.location import Location

log = logging.getLogger(__name__)

# Which rows and files to read is said only of the training data.
_OF_TRAINING = ("paths", "table", "version", "format", "period", "date_column", "id_column")
_AS_IDS = TokenizeSettings(kind="exact", lowercase=False, markup=False)
_DECLARE = "declare its columns in evaluation.columns, as in {}=ITEM,GROUP,TIME"


def read_sequences(
    path: Location, trained_on: InputSettings, declared: Sequence[str]
) -> list[pa.Array]:
    """Read blocks of lines. Events are read as in training, unless columns are `declared`."""
    files = find_files_at(path)
    if any(
        size > LARGEST_FILE
        for size in accumulate(len(file.read_limited(LARGEST_FILE)) for file in files)
    ):
        raise InputError(f"{path} holds over {LARGEST_FILE >> 20} MB", "score on a sample")
    splits = [FileSplit(number, file, whole_lines=True) for number, file in enumerate(files)]
    source = InputSettings(**trained_on.model_dump(exclude=set(_OF_TRAINING)))
    source = source.model_copy(update={"separator": separator_as_in_training(files[0], source)})
    if declared:
        if len(declared) < 2:
            raise InputError(f"{path} needs a column of groups", _DECLARE.format(path.name))
        columns = {"column": declared[0], "group_by": declared[1:2], "order_by": declared[2:]}
        source = source.model_copy(update=columns | ({} if declared[2:] else {"session_gap": None}))
    if not source.group_by or detect_format(files[0], source) == "text":
        return _read_lists(path, splits, source.exact_ids)
    try:
        return _read_events(path, splits, source)
    except ColumnError as error:
        with suppress(InputError):  # it lacks a column of events, but may hold ready lists
            if pa.types.is_list((lists := _read_lists(path, splits, source.exact_ids))[0].type):
                return lists
        advice = f"{_DECLARE.format(path.name)}, each one of {error.choices}"
        raise InputError(error.cause, advice) from None


def _read_events(
    path: Location, splits: Sequence[FileSplit], source: InputSettings
) -> list[pa.Array]:
    reader = EventReader(source)
    batches = list(reader.read(file_readers(splits, source)))
    reader.findings.require_one_meaning(source)
    for warning in reader.findings.warnings(source):
        log.warning("%s: %s", path, warning)
    if not batches:
        raise InputError(f"{path} has no event")
    require_filled(reader.findings.gaps)
    sequences = to_sequences(pa.concat_tables(batches), source)
    return [sequences["items"].combine_chunks()]


def _read_lists(
    path: Location, splits: Sequence[FileSplit], exact_ids: bool | None
) -> list[pa.Array]:
    readers = file_readers(splits, InputSettings(exact_ids=exact_ids))
    gaps = GapsBySplit(SplitGaps)
    blocks = read_blocks(readers, Counter(), gaps, _AS_IDS)
    try:
        texts = [block["text"].combine_chunks() for block in blocks]
    except InputError as error:
        if "input." not in str(error.advice):
            raise
        # The input settings do not apply to this file, so advice about them would mislead.
        advice = "save it as UTF-8 text with spaces between items, or with a column `items`"
        advice += f"; for a row an event, {_DECLARE.format(path.name)}"
        raise InputError(error.cause, advice) from None
    require_filled([(reader.origin, gaps[reader.number]) for reader in readers])
    if texts:
        return texts
    raise InputError(f"{path} has no sequence")

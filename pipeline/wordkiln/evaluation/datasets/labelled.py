"""Reads a classifier's test file. It has the columns of the training data, in any format."""

from collections import Counter

import pyarrow as pa

from wordkiln.config.sections import InputSettings, LabelledInput
from wordkiln.corpus.file_formats import detect_format, separator_as_in_training
from wordkiln.corpus.files import find_files_at
from wordkiln.corpus.formats.small_tables import LARGEST_FILE
from wordkiln.corpus.reader import read_blocks
from wordkiln.corpus.sources.files import file_readers
from wordkiln.corpus.splits import FileSplit, text_size
from wordkiln.errors import InputError
from wordkiln.evaluation.labelled import LabelledSet
from wordkiln.storage.location import Location
from wordkiln.text.arrow import contiguous

_OF_FILES = {"encoding", "undecodable", "exact_ids"}
_OF_TABLES = {"column", "label_column", "separator", "headings", "quoted", "backslash"}


def read_labelled(path: Location, trained_on: InputSettings) -> LabelledSet:
    files = find_files_at(path)
    if sum(text_size(file.describe()) for file in files) > LARGEST_FILE:
        raise InputError(f"{path} holds over {LARGEST_FILE >> 20} MB", "score on a sample")
    source = LabelledInput(**trained_on.model_dump(include=_OF_FILES | _OF_TABLES))
    source = source.model_copy(update={"separator": separator_as_in_training(files[0], source)})
    if detect_format(files[0], source) == "text":
        source = LabelledInput(**trained_on.model_dump(include=_OF_FILES))
    splits = [FileSplit(number, file, whole_lines=True) for number, file in enumerate(files)]
    blocks = [block for block in read_blocks(file_readers(splits, source), Counter()) if len(block)]
    if not blocks:
        advice = "give a column of labels, or start each line with __label__ and its label"
        raise InputError(f"{path} has no text with a label", advice)
    if len({block["text"].type for block in blocks}) > 1:
        raise InputError(f"{path} mixes texts and lists of tokens", "give only one kind")
    rows = pa.concat_tables(blocks)
    return LabelledSet(str(path), contiguous(rows["text"]), rows["labels"].to_pylist())

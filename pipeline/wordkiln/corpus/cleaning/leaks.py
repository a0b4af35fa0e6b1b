"""Finds the documents that hold a text of a test file.

Tests have many layouts, so every string of a file counts, in any column or field.
"""

import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Hashes, Ids
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.cleaning.words import words_of
from wordkiln.corpus.file_formats import detect_format, require_usual_name
from wordkiln.corpus.formats.arrow_ipc import FILE_SIGNATURE
from wordkiln.corpus.formats.dialect import Dialect, ParseError, choose_separator
from wordkiln.corpus.formats.small_tables import LARGEST_FILE
from wordkiln.errors import InputError
from wordkiln.kernels.shingles import find_runs, hash_runs
from wordkiln.storage.location import Location
from wordkiln.text.arrow import as_strings, split_lines
from wordkiln.text.markup import strip_html

_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)
_ROWS_AT_ONCE = 1000
_FLAGS_A_RUN = 16
_MOST_FLAGS = 1 << 26
_SYLLABLES_A_WORD = 2  # 13 Chinese characters are often just a usual phrase
_FEWEST_IN_LINE = 4  # words of a test's text that counts if it is one line of a page
_LONGEST_SHORT_LINE = 400  # bytes, with any labels
_FASTTEXT_LABEL = r"__label__\S+"
_LEADING_LABEL = re.compile(r"\s*(?:[-+]?\d+|\w+:\w+)\s")  # as in SST-2 and TREC


@dataclass(frozen=True)
class RunsOfTests:
    """The runs of words that the test files have."""

    runs: Hashes  # sorted
    files: Ids  # the first file that has each
    may_open: NDArray[np.bool_]

    @staticmethod
    def read(files: Sequence[Location]) -> "RunsOfTests":
        texts: dict[str, int] = {}  # with the first file that has each
        size = 0
        for number, file in enumerate(files):
            for text in _texts_in(file):
                if text not in texts:
                    texts[text] = number
                    size += len(text)
                if size > LARGEST_FILE:
                    cause = (
                        f"clean.exclude: the files have over {LARGEST_FILE:,} characters of text"
                    )
                    raise InputError(cause, "name only the texts that must stay unseen")
        # JSON may hold half of a surrogate pair.
        cells = as_strings(text.encode(errors="replace").decode() for text in texts)
        runs, openings, owners = hash_runs(words_of(strip_html(cells), _SYLLABLES_A_WORD))
        if not len(runs):
            raise InputError(f"clean.exclude: there is no text in {files[0]}")
        runs, firsts = np.unique(runs, return_index=True)
        numbers = np.fromiter(texts.values(), np.int32)[owners]
        flags = min(_MOST_FLAGS, 1 << (_FLAGS_A_RUN * len(runs)).bit_length())
        may_open = np.zeros(flags, np.bool_)
        may_open[openings % np.uint64(flags)] = True
        return RunsOfTests(runs, numbers[firsts], may_open)

    def file_of(self, texts: pa.StringArray, stripped: pa.StringArray) -> Ids:
        """Return for each text the number of a test file that it overlaps, or -1.

        A text counts with its markup too, because a run may train on that.
        """
        files = self._search(stripped)
        if stripped is not texts:
            files = np.maximum(files, self._search(texts))

        lines = split_lines(stripped)
        owners = pc.list_parent_indices(lines).to_numpy()
        is_short = pc.binary_length(lines.values).to_numpy() <= _LONGEST_SHORT_LINE
        owners = owners[is_short]
        short = pc.replace_substring_regex(lines.values.filter(is_short), _FASTTEXT_LABEL, " ")
        is_alone = pc.list_value_length(lines).to_numpy()[owners] == 1
        np.maximum.at(files, owners, self._search(short, np.where(is_alone, 1, _FEWEST_IN_LINE)))
        return files

    def _search(self, texts: pa.StringArray, fewest_words: Counts | int = 1) -> Ids:
        words = words_of(texts, _SYLLABLES_A_WORD)
        places = find_runs(words, self.runs, self.may_open)
        is_found = (places >= 0) & (np.diff(words.offsets) >= fewest_words)
        return np.where(is_found, self.files[places], np.int32(-1))


def _texts_in(file: Location) -> Iterator[str]:
    require_usual_name(file, InputSettings())
    kind = detect_format(file, InputSettings())
    try:
        if kind in ("parquet", "arrow"):
            for batch in _read_batches(file, kind):
                yield from _strings_in(tuple(_cells_of(batch.to_struct_array())))
            return
        content = file.read_text(LARGEST_FILE)
        if kind == "json":
            yield from _strings_in(json.loads(content))
        elif kind == "jsonl":
            lines = filter(str.strip, content.replace("\ufeff", "").split("\n"))
            yield from (text for line in lines for text in _strings_in(json.loads(line)))
        elif kind == "csv":
            lines_sampled = content.split("\n", _ROWS_AT_ONCE)[:_ROWS_AT_ONCE]
            separator = choose_separator([*filter(str.strip, lines_sampled)], "\t;,")
            dialect = Dialect(separator, strict=False, skips_spaces=True)
            yield from (cell for row in dialect.rows(io.StringIO(content)) for cell in row)
        else:
            yield from _texts_of_lines(content)
    except (ValueError, RecursionError, ParseError) as error:
        raise InputError(f"clean.exclude: {file} is damaged, or not {kind}: {error}") from None


def _read_batches(file: Location, kind: str) -> Iterator[pa.RecordBatch]:
    content = file.read_limited(LARGEST_FILE)
    with file.reporting_read_errors():
        if kind == "parquet":
            reader = pq.ParquetFile(pa.BufferReader(content))
            yield from reader.iter_batches(_ROWS_AT_ONCE, use_threads=False)
            return
        has_index = content.startswith(FILE_SIGNATURE)
        table = (pa.ipc.open_file if has_index else pa.ipc.open_stream)(content).read_all()
        table.validate(full=True)
        yield from table.to_batches(_ROWS_AT_ONCE)


def _cells_of(column: pa.Array) -> Iterator[Any]:
    """Yield the cells at any depth, except times. Python's own cannot hold nanoseconds."""
    if isinstance(column, pa.StructArray):
        for field in column.flatten():
            yield from _cells_of(field)
    elif isinstance(column, pa.MapArray):
        yield from _cells_of(column.cast(pa.list_(column.type.field(0))))
    elif isinstance(column, _LISTS) and _may_hold_times(column.type.value_type):
        yield from _cells_of(column.flatten())
    elif not pa.types.is_temporal(column.type):
        yield from column.to_pylist()


def _may_hold_times(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) or pa.types.is_temporal(kind))


def _texts_of_lines(content: str) -> Iterator[str]:
    """A first word that looks like a label may be part of the text, so both readings count."""
    for cell in re.split("[\t\n]", re.sub(_FASTTEXT_LABEL, "", content)):
        yield cell
        if label := _LEADING_LABEL.match(cell):
            yield cell[label.end() :]


def _strings_in(value: Any) -> Iterator[str]:
    """Yield the strings at any depth. A list of single words is one text, split into tokens."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif isinstance(value, dict):
        yield from _strings_in(tuple(value.values()))
    elif isinstance(value, list) and all(isinstance(t, str) and " " not in t for t in value):
        yield " ".join(value)
        yield from (item for item in value if not item.isascii())  # it may be a whole sentence
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings_in(item)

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
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wordkiln.arrays import Hashes, Ids
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.cleaning.words import words_of
from wordkiln.corpus.file_formats import detect_format, require_usual_name
from wordkiln.corpus.formats.arrow_ipc import FILE_SIGNATURE
from wordkiln.corpus.formats.dialect import Dialect, ParseError, choose_separator
from wordkiln.corpus.formats.small_tables import LARGEST_FILE
from wordkiln.errors import InputError
from wordkiln.kernels.shingles import Words, find_runs, hash_runs
from wordkiln.storage.location import Location
from wordkiln.text.arrow import as_strings
from wordkiln.text.markup import strip_html

_FLAGS_A_RUN = 16
_MOST_FLAGS = 1 << 26
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__\S+")
_LEADING_LABEL = re.compile(r"\s*(?:[-+]?\d+|\w+:\w+)\s")  # as in SST-2 and TREC


@dataclass(frozen=True)
class RunsOfTests:
    """The runs of words that the test files have."""

    runs: Hashes  # sorted
    files: Ids  # the first file that has each
    may_open: NDArray[np.bool_]

    @staticmethod
    def read(files: Sequence[Location]) -> "RunsOfTests":
        by_file = [_runs_in(file) for file in files]
        runs, openings = map(np.concatenate, zip(*by_file, strict=True))
        numbers = np.repeat(np.arange(len(files), dtype=np.int32), [len(r) for r, _ in by_file])
        runs, firsts = np.unique(runs, return_index=True)
        flags = min(_MOST_FLAGS, 1 << (_FLAGS_A_RUN * len(runs)).bit_length())
        may_open = np.zeros(flags, np.bool_)
        may_open[openings % np.uint64(flags)] = True
        return RunsOfTests(runs, numbers[firsts], may_open)

    def file_of(self, texts: Words) -> Ids:
        """Return for each text the number of a test file that it overlaps, or -1."""
        places = find_runs(texts, self.runs, self.may_open)
        return np.where(places >= 0, self.files[places], np.int32(-1))


def _runs_in(file: Location) -> tuple[Hashes, Hashes]:
    # JSON may hold half of a surrogate pair.
    texts = as_strings(text.encode(errors="replace").decode() for text in _texts_in(file))
    runs, openings = hash_runs(words_of(strip_html(texts)))
    if not len(runs):
        raise InputError(f"clean.exclude: there is no text in {file}")
    return runs, openings


def _texts_in(file: Location) -> Iterator[str]:
    require_usual_name(file, InputSettings())
    kind = detect_format(file, InputSettings())
    try:
        if kind in ("parquet", "arrow"):
            yield from _strings_in(_read_table(file, kind).to_pylist())
            return
        content = file.read_text(LARGEST_FILE)
        if kind == "json":
            yield from _strings_in(json.loads(content))
        elif kind == "jsonl":
            lines = filter(str.strip, content.replace("\ufeff", "").split("\n"))
            yield from _strings_in([*map(json.loads, lines)])
        elif kind == "csv":
            lines_sampled = content.split("\n", 1000)[:1000]
            separator = choose_separator([*filter(str.strip, lines_sampled)], "\t;,")
            dialect = Dialect(separator, strict=False, skips_spaces=True)
            yield from (cell for row in dialect.rows(io.StringIO(content)) for cell in row)
        else:
            yield from _texts_of_lines(content)
    except (ValueError, RecursionError, ParseError) as error:
        raise InputError(f"clean.exclude: {file} is damaged, or not {kind}: {error}") from None


def _read_table(file: Location, kind: str) -> pa.Table:
    content = file.read_limited(LARGEST_FILE)
    with file.reporting_read_errors():
        if kind == "parquet":
            return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        has_index = content.startswith(FILE_SIGNATURE)
        table = (pa.ipc.open_file if has_index else pa.ipc.open_stream)(content).read_all()
        table.validate(full=True)
        return table


def _texts_of_lines(content: str) -> Iterator[str]:
    """A first word that looks like a label may be part of the text, so both readings count."""
    for cell in re.split("[\t\n]", _FASTTEXT_LABEL.sub("", content)):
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
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings_in(item)

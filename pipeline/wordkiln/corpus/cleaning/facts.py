"""The stored facts about each document, and how a later run finds those of unchanged files.

A file of facts has a row for each document, in the order of the corpus:

    span           the number of its split
    line           its line or row within that split
    id             its id, if it has one
    date           as the number YYYYMMDDhhmmss, or 0 without input.date_column
    rank           what orders the rows of a table that has no order of its own
    test           the number of a test file that it overlaps, or -1
    words          how many it has
    signature      if near-duplicates are removed
    probability_N  of the label of rule N
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Record
from wordkiln.storage.parquet import read_parquet, write_row_groups
from wordkiln.storage.parts import Part, attempt_path

DOCUMENTS_A_FILE = 1 << 16

_FOLDERS_SEARCHED = 4
_PLAIN = {"compression": "none", "use_dictionary": False}  # signatures do not compress


class FactsFile(BaseModel):
    part: Part
    first: int  # split
    last: int


class InspectedSplit(BaseModel):
    key: str | None  # it stands for the split's content and for what was asked; a table has none
    lines: int  # that end in it


class Inspection(Record):
    """What was stored about some splits: by one task, or by all."""

    file_name = "inspection.json"

    splits: dict[int, InspectedSplit]
    files: list[FactsFile]


class CachedFacts(NamedTuple):
    """Where an earlier run stored the facts of a split."""

    number: int  # of the split, in that run
    files: tuple[Location, ...]
    split: InspectedSplit


def find_cached(parent: Location, keys: Sequence[str]) -> dict[int, CachedFacts]:
    """Look for the splits with these keys in the newest folders of `parent`."""
    wanted = {key: number for number, key in enumerate(keys)}
    records = (folder / Inspection.file_name for folder in parent.children())
    written = [file.describe() for file in records if file.is_file()]
    found: dict[int, CachedFacts] = {}
    for record in sorted(written, key=lambda file: -file.modified_ns)[:_FOLDERS_SEARCHED]:
        if len(found) < len(wanted):
            for cached in _intact_splits(record.location.parent):
                if cached.split.key in wanted:
                    found.setdefault(wanted[cached.split.key], cached)
    return found


def _intact_splits(folder: Location) -> Iterator[CachedFacts]:
    if not (inspection := Inspection.read(folder)):
        return
    sizes = folder.file_sizes()
    parts_of: dict[int, list[Part]] = {number: [] for number in inspection.splits}
    for file in inspection.files:
        for number in range(file.first, file.last + 1):
            parts_of[number].append(file.part)
    for number, parts in parts_of.items():
        if all(sizes.get(part.path) == part.size for part in parts):
            files = tuple(folder / part.path for part in parts)
            yield CachedFacts(number, files, inspection.splits[number])


def read_cached(splits: Mapping[int, CachedFacts]) -> Iterator[pa.Table]:
    """Read the facts of these splits, and give them their new numbers."""
    held: dict[Location, pa.Table] = {}  # small splits share a file
    for number, cached in splits.items():
        for file in cached.files:
            if file not in held:
                held = {file: read_parquet(file)}
            facts = rows_of_split(held[file], cached.number)
            yield facts.set_column(0, "span", [np.full(len(facts), number, np.int32)])


def rows_of_split(table: pa.Table, number: int) -> pa.Table:
    """Cut a split out of a table that is sorted by `span`."""
    start, end = np.searchsorted(table["span"].to_numpy(), np.array([number, number + 1], np.int32))
    return table.slice(start, end - start)


def write_facts(folder: Location, task: int, facts: Iterable[pa.Table]) -> list[FactsFile]:
    files = []
    for table in _in_equal_parts(facts):
        path = attempt_path(f"facts/part-{task:06d}", "")
        write_row_groups(folder / path, table.schema, [table], _PLAIN)
        part = Part.written(folder, path, examples=len(table))
        spans = table["span"]
        files.append(FactsFile(part=part, first=spans[0].as_py(), last=spans[-1].as_py()))
    return files


def _in_equal_parts(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    rows = 0
    for table in tables:
        held.append(table)
        rows += len(table)
        while rows >= DOCUMENTS_A_FILE:
            joined = pa.concat_tables(held)
            yield joined.slice(0, DOCUMENTS_A_FILE)
            held = [joined.slice(DOCUMENTS_A_FILE)]
            rows -= DOCUMENTS_A_FILE
    if rows:
        yield pa.concat_tables(held)

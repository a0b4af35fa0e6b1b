"""The documents of a corpus, divided into partitions that one task can hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts, Ids
from wordkiln.corpus.cleaning.criteria import Criteria
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import read_parquet

_ROW_BITS = 32
_LINE_BITS = 36


class Origins(NamedTuple):
    """Where each split lies."""

    names: Sequence[str]  # of the files, or the table's one name
    files: Counts  # by split
    lines_before: Counts  # in that file
    seniority: Counts | None  # by split, 0 for the oldest; the rows of a Spark table have ranks


def place_of(partition: int, rows: Counts) -> Counts:
    """A place is a document's partition and its row there, as one number."""
    return (partition << _ROW_BITS) | rows


def partition_at(places: Counts) -> Counts:
    return places >> _ROW_BITS


def row_at(places: Counts) -> Counts:
    return places & ((1 << _ROW_BITS) - 1)


@dataclass(frozen=True)
class Partitions:
    files: Sequence[Sequence[Location]]  # the files of facts in each
    origins: Origins
    criteria: Criteria
    folder: Location  # where tasks write

    def __len__(self) -> int:
        return len(self.files)

    def read(self, partition: int) -> pa.Table:
        return pa.concat_tables(map(read_parquet, self.files[partition])).combine_chunks()

    def first_causes(self, facts: pa.Table) -> Ids:
        """Return the rule or the test file that removes each document, or -1."""
        rules = range(len(self.criteria.rules))
        probabilities = [facts[f"probability_{rule}"].to_numpy() for rule in rules]
        return self.criteria.first_causes(probabilities, facts["test"].to_numpy())

    def ranks(self, facts: pa.Table) -> Counts:
        """Among documents of one date, the one with the lowest rank is the oldest."""
        if self.origins.seniority is None:
            return np.asarray(facts["rank"])
        of_splits = self.origins.seniority[facts["span"].to_numpy()]
        return np.asarray((of_splits << _LINE_BITS) | facts["line"].to_numpy())

    def ids(self, facts: pa.Table) -> pa.ChunkedArray:
        """Return each document's own id, or else its file and its line or row, from 1."""
        origins = self.origins
        spans = facts["span"].to_numpy()
        files = pa.array([origins.names[file] for file in origins.files[spans]], pa.string())
        lines = pa.array(origins.lines_before[spans] + facts["line"].to_numpy() + 1)
        places = pc.binary_join_element_wise(files, lines.cast(pa.string()), ":")
        return pc.coalesce(facts["id"], places)

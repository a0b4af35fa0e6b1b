"""Stored training examples. They are Parquet files, and each row group is one chunk.

A second file under `_ids/` has each chunk's distinct ids, so that a replica can ask for the rows
of its next round without reading the examples twice.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol, Self

import pyarrow as pa
from numpy.random import Generator

from wordkiln.arrays import Counts, Ids
from wordkiln.corpus.examples import distinct_ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.storage.chunks import ChunkReader, write_chunks
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import write_row_groups
from wordkiln.storage.parts import Part
from wordkiln.storage.read_ahead import read_ahead

_IDS = "_ids"


class Chunk(Protocol):
    """A chunk of one kind of examples, such as `SentenceChunk` or `Windows`."""

    @staticmethod
    def storage() -> tuple[pa.Schema, Mapping[str, Any]]:
        """The Parquet schema and encoding."""

    @staticmethod
    def from_table(table: pa.Table, /) -> Any: ...

    def distinct_ids(self) -> DistinctIds: ...

    def renumbered(self, words: Ids, contexts: Ids) -> Self:
        """Replace each word w by words[w]. If contexts have their own ids, replace those too."""


class HeldOutChunk(Chunk, Protocol):
    """A kind of examples that a model is also scored on."""

    @staticmethod
    def shuffled(chunks: Sequence[Any], word_counts: Counts, random: Generator, /) -> list[Any]:
        """Mix these chunks, so that only the frequencies of their words are left to predict."""


ChunkType = type[Chunk]


@dataclass(frozen=True)
class Examples:
    folder: Location
    kind: ChunkType
    parts: Sequence[Part] = ()

    @property
    def passes(self) -> list[list[Part]]:
        """The files to train on, as one list for each stored pass over the corpus."""
        parts = (part for part in self.parts if part.use == "examples")
        return [list(of_pass) for _, of_pass in groupby(parts, lambda part: part.draw)]

    @property
    def held_out(self) -> list[Part]:
        return [part for part in self.parts if part.use == "held_out"]

    @property
    def start(self) -> Location | None:
        """The first word vectors, if they come with the examples."""
        return next((self.folder / part.path for part in self.parts if part.use == "start"), None)

    def read(self, parts: Sequence[Part]) -> Iterator[Any]:
        return map(self.kind.from_table, ChunkReader(self.folder).read_all(parts))

    def ids_in(self, chunks: Iterable[tuple[str, int]], words: int) -> DistinctIds:
        """The union of the stored ids of some chunks, each given by its file and its number."""
        reader = ChunkReader(self.folder / _IDS)
        by_file = defaultdict(list)
        for path, chunk in chunks:
            by_file[path].append(chunk)

        def read(path: str) -> list[Ids]:
            columns = reader.read(path, *by_file[path]).columns
            return [column.combine_chunks().flatten().to_numpy() for column in columns]

        return DistinctIds.union(read_ahead(read, by_file, self.folder), words)


def write_examples(
    folder: Location,
    stem: str,
    kind: ChunkType,
    chunks: Iterable[pa.Table],
    use: str,
    *,
    tokens: int,
    **more: Any,
) -> list[Part]:
    """Write one file of examples, and return the parts for the stage's `Outcome`.

    Args:
        stem: The file's path in the folder, without its ending, such as `examples/part-000001`.
        chunks: Tables in the schema of `kind`. A step trains on one at a time.
        use: `examples`, or `held_out` for those that the model is scored on.
        tokens: How many tokens of the corpus the file stands for. Rounds are planned by this.
        more: Other fields of its `Part`.
    """
    schema, encoding = kind.storage()
    ids = []

    def noting_ids() -> Iterator[pa.Table]:
        for chunk in filter(len, chunks):
            if use == "examples":
                ids.append(kind.from_table(chunk).distinct_ids().to_table())
            yield chunk

    parts = write_chunks(
        folder, stem, schema, noting_ids(), encoding, use=use, tokens=tokens, **more
    )
    if ids:
        path = f"{_IDS}/{parts[0].path}"
        write_row_groups(folder / path, distinct_ids.SCHEMA, ids, distinct_ids.ENCODING)
        parts.append(Part.written(folder, path, use="ids"))
    return parts

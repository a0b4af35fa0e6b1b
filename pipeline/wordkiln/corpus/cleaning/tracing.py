"""Gives each near-duplicate the id of the copy that stayed.

Its older copy may be a near-duplicate too. Each round therefore replaces a document's original by
that one's original, which halves the length of every chain.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.corpus.cleaning.partitions import Partitions, partition_at, row_at
from wordkiln.corpus.cleaning.verdicts import SCHEMA, places_among
from wordkiln.engines.base import Engine
from wordkiln.engines.buckets import by_bucket
from wordkiln.engines.messages import MESSAGES, Outbox, deliver, post
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import read_parquet, write_parquet
from wordkiln.storage.parts import attempt_path
from wordkiln.text.arrow import contiguous


def trace_copies(
    engine: Engine, partitions: Partitions, verdicts: Sequence[Location | None]
) -> Sequence[Location | None]:
    """Take each partition's file of verdicts, and return files with `copy_of` filled in."""
    count = len(partitions)
    is_open = True
    while is_open:
        tracer = _Tracer(partitions, verdicts)
        answers = engine.shuffle(tracer.ask, range(count), tracer.answer, count, "trace")
        results = engine.shuffle(deliver, answers, tracer.update, count, "trace")
        verdicts = [file for file, _ in results]
        is_open = any(left for _, left in results)
    return verdicts


@dataclass(frozen=True)
class _Tracer:
    partitions: Partitions
    verdicts: Sequence[Location | None]

    def ask(self, partition: int) -> Iterator[tuple[int, pa.Table]]:
        verdicts = self._read(partition)
        places = np.unique(verdicts["original"].filter(_is_open(verdicts)).to_numpy())
        questions = pa.table({"place": places, "to": np.full(len(places), partition)})
        return by_bucket(questions, partition_at(places))

    def answer(self, partition: int, pieces: Iterable[pa.Table]) -> Outbox:
        def answers() -> Iterator[pa.Table]:
            facts = verdicts = None
            for questions in pieces:
                if facts is None or verdicts is None:
                    facts = self.partitions.read(partition)
                    verdicts = self._read(partition)
                rows = row_at(questions["place"].to_numpy())
                found = places_among(verdicts["row"].to_numpy(), rows)
                removed = verdicts.take(pa.array(found, mask=found < 0))
                own_ids = self.partitions.ids(facts.select(["span", "line", "id"]).take(rows))
                originals = pc.coalesce(removed["original"], questions["place"])
                ids = pc.if_else(found < 0, own_ids, removed["copy_of"])
                yield questions.append_column("original", originals).append_column("copy_of", ids)

        return post(self.partitions.folder, answers())

    def update(self, partition: int, pieces: Iterable[pa.Table]) -> tuple[Location | None, int]:
        """Also return how many documents are still to be traced."""
        if not (tables := list(pieces)):
            return self.verdicts[partition], 0
        verdicts = self._read(partition)
        answers = pa.concat_tables(tables)
        answered = answers.take(pc.index_in(verdicts["original"], contiguous(answers["place"])))
        for name in ("original", "copy_of"):
            cells = pc.coalesce(answered[name], verdicts[name])
            verdicts = verdicts.set_column(SCHEMA.get_field_index(name), name, cells)
        file = self.partitions.folder / MESSAGES / attempt_path("traced", "")
        write_parquet(file, verdicts)
        return file, len(verdicts.filter(_is_open(verdicts)))

    def _read(self, partition: int) -> pa.Table:
        file = self.verdicts[partition]
        return read_parquet(file) if file else SCHEMA.empty_table()


def _is_open(verdicts: pa.Table) -> pa.ChunkedArray:
    return pc.and_(pc.greater_equal(verdicts["original"], 0), verdicts["copy_of"].is_null())

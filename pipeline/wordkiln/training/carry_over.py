"""Carries a base model's rows over into the shards of a new model, and reads the base only once.

Words are sorted by count, so a rare word may move anywhere when text is added. A task that fetched
the rows of its own shards would read much of the base model. So one job reads each part of the
base once and sorts its rows by destination, and a second job writes the shards.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Floats, Ids
from wordkiln.engines.base import Engine
from wordkiln.storage.location import Location
from wordkiln.storage.parts import attempt_path
from wordkiln.storage.row_blocks import LARGEST_IN_MEMORY
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.exchange import Inbox, Outbox, Route, deliver
from wordkiln.training.loaded_model import open_weights
from wordkiln.training.model import TrainedModel
from wordkiln.training.model_source import ModelSource
from wordkiln.training.stored_model import Shard, Written, divide, together, write_shard

_IN_TRANSIT = "carried"


@dataclass(frozen=True)
class CarryOver:
    """Writes the shards of round `number`: the rows from `read`, moved by `share` toward the base.

    The optimiser's state is not carried over: AdaGrad's would keep the old words from moving.
    """

    source: ModelSource
    base: Location
    shards: Sequence[Shard]
    read: Callable[[Shard], Floats]
    share: float
    folder: Location
    number: int

    def run(self, engine: Engine) -> Written:
        cores = engine.capacity.cores
        sizes = [shard.size for shard in self.shards]
        groups = divide(self.shards, sizes, max(cores, math.ceil(sum(sizes) / LARGEST_IN_MEMORY)))
        readers = min(cores, len(groups))
        sent = engine.map(lambda reader: self._send(reader, readers, groups), range(readers))
        inboxes = deliver([*chain.from_iterable(sent)])
        written = together(engine.map(self._receive, list(zip(groups, inboxes, strict=True))))
        (self.folder / _IN_TRANSIT).remove()
        return written

    def _send(self, reader: int, readers: int, groups: Sequence[Sequence[Shard]]) -> list[Outbox]:
        """Write files with a segment for each group. It has triples of shard, rows and weights."""
        group_of = {shard.index: place for place, group in enumerate(groups) for shard in group}
        segments: list[list[NDArray[Any]]] = [[] for _ in groups]
        outboxes = []

        def flush() -> None:
            path = attempt_path(f"{_IN_TRANSIT}/rows", ".segments")
            outboxes.append(Outbox.write(self.folder, path, segments))
            for segment in segments:
                segment.clear()

        held = 0
        for shard, rows, weights in self._base_rows(reader, readers):
            segments[group_of[shard.index]] += [np.array([shard.index], np.int32), rows, weights]
            held += weights.nbytes
            if held >= LARGEST_IN_MEMORY:
                flush()
                held = 0
        flush()
        return outboxes

    def _base_rows(self, reader: int, readers: int) -> Iterator[tuple[Shard, Ids, Floats]]:
        """Yield the weights in this reader's blocks of the base, with their places in a shard."""
        model: TrainedModel = self.source.open()
        base = type(model)(model.settings, Vocabulary.read(self.base), self.base)
        stored = open_weights(base, self.base)
        for table in model.shared_tables():
            shards = [shard for shard in self.shards if shard.table.name == table.name]
            matrix = stored[table.name]
            for base_rows, values in matrix.blocks(range(reader, matrix.block_count, readers)):
                rows = base.matching_rows(table, model, base_rows)
                carried = np.flatnonzero(rows >= 0)
                route = Route.of(rows[carried], shards)
                weights = values[carried[route.places], : table.weight_columns]
                pieces = zip(shards, *map(route.by_shard, (route.rows, weights)), strict=True)
                yield from (piece for piece in pieces if len(piece[1]))

    def _receive(self, task: tuple[Sequence[Shard], Inbox]) -> Written:
        shards, inbox = task
        arrays = list(chain.from_iterable(inbox.read(self.folder)))
        indices = [int(index.view(np.int32)[0]) for index in arrays[::3]]
        written = {}
        for shard in shards:
            values = np.array(self.read(shard))
            weights = values[:, : shard.table.weight_columns]
            for piece in np.flatnonzero(np.equal(indices, shard.index)):
                rows = arrays[3 * piece + 1].view(np.int32)
                base = arrays[3 * piece + 2].view(np.float32).reshape(len(rows), -1)
                weights[rows] = (1 - self.share) * weights[rows] + self.share * base
            written[shard.index] = write_shard(self.folder, self.number, shard, values)
        return written

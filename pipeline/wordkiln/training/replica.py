"""A replica's task in a round: it gets its rows, trains on its share, and sends its deltas."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Floats, Ids
from wordkiln.blas import one_blas_thread
from wordkiln.corpus.examples.distinct_ids import NONE, DistinctIds
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.storage.chunks import ChunkReader
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.read_ahead import read_ahead
from wordkiln.storage.segments import read_arrays, read_segments, write_arrays, write_segments
from wordkiln.training import model as base
from wordkiln.training.base_rate import BaseRate, SlowedRows
from wordkiln.training.exchange import Deltas, Download, Piece, route
from wordkiln.training.model import Loss, NoisePool, TrainedModel, WorkingSet
from wordkiln.training.model_source import ModelSource
from wordkiln.training.schedule import Share, Step
from wordkiln.training.stored_model import (
    StoredModel,
    Written,
    round_folder,
    write_shard,
    write_shards,
)
from wordkiln.training.tables import Table, Tables

_CHUNKS_AHEAD = 8


class Assignment(NamedTuple):
    """Either share may be missing. Before the first round, a replica only requests rows."""

    share: Share | None
    inbox: Sequence[Piece]  # the share's ids, and then its rows from each merge task
    local_state: Part | None
    next_share: Share | None


class Upload(NamedTuple):
    loss: Loss
    owned: Written
    local_state: Part | None
    file: Piece


@dataclass(frozen=True)
class Replicas:
    """What all replicas of a round have in common. Its public methods are the tasks."""

    number: int
    source: ModelSource
    before: StoredModel
    examples: Examples  # without its list of parts
    threads: int
    base_rate: BaseRate | None = None

    def train_whole(self, share: Share) -> tuple[Loss, Written]:
        """The only replica holds the whole model, and writes the next one itself."""
        tables = self.before.load(self.threads)
        loss, written = self._train(self.source.open(), tables, share.steps)
        folder, shards = self.before.folder, self.before.shared
        return loss, written | write_shards(folder, self.number, shards, tables, self.threads)

    def train_working_set(self, task: Assignment) -> Upload:
        model: TrainedModel = self.source.open()
        ids, shards = DistinctIds(NONE), self.before.shared
        loss, owned, state, requests = Loss(), Written(), None, [NONE] * len(shards)
        deltas: Sequence[Sequence[NDArray[Any]]] = [[NONE] * 4] * len(shards)
        if task.next_share:
            chunks = ((step.path, step.chunk) for step in task.next_share.steps)
            ids = self.examples.ids_in(chunks, len(model.vocabulary))
            wanted = _working_set(model, ids, task.next_share).rows
            requests = [rows for _, rows in route(wanted, shards)]
        if task.share:
            loss, owned, state, deltas = self._train_share(model, task.share, task)
        segments = ([*own, rows] for own, rows in zip(deltas, requests, strict=True))
        path = attempt_path(f"{round_folder(self.number)}/replica", ".segments")
        written = write_segments(self.before.folder / path, chain([ids], segments))
        return Upload(loss, owned, state, Piece(path, written))

    def _train_share(
        self, model: TrainedModel, share: Share, task: Assignment
    ) -> tuple[Loss, Written, Part | None, list[Deltas]]:
        folder, shards = self.before.folder, self.before.shared
        inbox = read_ahead(lambda p: read_segments(folder / p.path, p.segments), task.inbox, folder)
        ids, *from_merges = (arrays for (arrays,) in inbox)
        working = _working_set(model, DistinctIds(*(each.view(np.int32) for each in ids)), share)
        shared = [table for table in self.before.tables if not table.owned]
        tables = {t.name: allocate_rows(len(working.rows[t.name]), t.columns) for t in shared}
        arrays = (array for own in from_merges for array in own)
        downloads = [Download.parse(each.table, *islice(arrays, 3)) for each in shards]
        places, rows = zip(*route(working.rows, shards), strict=True)
        declared = [shard.table for shard in shards]
        values = [tables[table.name] for table in declared]
        self._each_shard(Download.put, downloads, declared, values, places)

        with_state = [table for table in shared if table.state.merge == "local"]
        if task.local_state:
            self._restore_state(task.local_state, with_state, tables, working.rows)
        loss, owned = self._train(working.model, tables, share.steps, working)
        state = self._save_state(with_state, tables, working.rows) if with_state else None
        deltas = self._each_shard(Deltas.find, declared, downloads, values, places, rows)
        return loss, owned, state, deltas

    def _each_shard(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        if self.threads == 1:
            return list(map(work, *arguments))
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(work, *arguments))

    def _train(
        self,
        model: TrainedModel,
        tables: Tables,
        steps: Sequence[Step],
        working: WorkingSet[TrainedModel] | None = None,
    ) -> tuple[Loss, Written]:
        reader, lock, written = ChunkReader(self.examples.folder), threading.Lock(), Written()
        folder, is_local = self.before.folder, self.examples.folder.is_local
        rate, (model, at_once) = self.base_rate, model.on_threads(self.threads)
        slowed = rate and SlowedRows(rate, model, tables, working.rows if working else None)

        def read(step: Step) -> tuple[Step, Any, Tables]:
            chunk = self.examples.kind.from_table(reader.read(step.path, step.chunk))
            chunk = working.renumber(chunk) if working else chunk
            return step, chunk, self.before.load_owned(step.part)

        def take(step: Step) -> Loss:
            if is_local:
                step, chunk, owned = read(step)
            else:
                with lock:
                    step, chunk, owned = next(ahead)
            loss = model.step({**tables, **owned}, chunk, step.rate, step.seed)
            if slowed:
                slowed.settle(chunk.distinct_ids())
            for name, rows in owned.items():
                shard = self.before.owned[name][step.part]
                written[shard.index] = write_shard(folder, self.number, shard, rows)
            return loss

        ahead = read_ahead(read, steps, self.examples.folder, _CHUNKS_AHEAD)
        # These threads already use all the cores, so BLAS must not start threads of its own.
        with one_blas_thread(), ThreadPoolExecutor(at_once) as pool:
            loss = sum(pool.map(take, steps), Loss())
        if slowed:
            slowed.settle_all()
        return loss, written

    def _save_state(self, declared: list[Table], tables: Tables, rows: dict[str, Ids]) -> Part:
        arrays = [a for t in declared for a in (rows[t.name], _state_of(t, tables))]
        path = attempt_path(f"{round_folder(self.number)}/state", ".rows")
        return write_arrays(self.before.folder, path, arrays)

    def _restore_state(
        self, part: Part, declared: list[Table], tables: Tables, rows: dict[str, Ids]
    ) -> None:
        arrays = iter(read_arrays(self.before.folder, part))
        for table in declared:
            earlier, state = next(arrays).view(np.int32), next(arrays).view(np.float32)
            _, now, then = np.intersect1d(rows[table.name], earlier, True, return_indices=True)
            _state_of(table, tables)[now] = state.reshape(len(earlier), -1)[then]


def _working_set(model: TrainedModel, ids: DistinctIds, share: Share) -> WorkingSet[TrainedModel]:
    draws = max(1, round(base.POOL_DRAWS_A_WORD * len(ids.words)))
    return model.working_set(ids, NoisePool(draws, share.noise_offset))


def _state_of(table: Table, tables: Tables) -> Floats:
    return tables[table.name][:, table.weight_columns : table.columns]

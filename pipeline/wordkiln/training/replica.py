"""A replica's task in a round: it gets its rows, trains on its share, and sends its deltas."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Floats, Ids
from wordkiln.blas import one_blas_thread
from wordkiln.corpus.examples.distinct_ids import NONE, DistinctIds
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.storage.chunks import ChunkReader
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.read_ahead import read_ahead
from wordkiln.storage.segments import read_arrays, write_arrays
from wordkiln.training.base_rate import BaseRate, SlowedRows
from wordkiln.training.exchange import Deltas, Download, Inbox, Outbox, on_threads, routes
from wordkiln.training.model import POOL_DRAWS_A_WORD, Loss, NoisePool, TrainedModel, WorkingSet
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
_RUNS_A_THREAD = 32  # at least, so that the threads end a round together

_Ready = tuple[Step, Any, Tables]  # a step, its chunk, and the rows that the chunk's file owns


class Assignment(NamedTuple):
    """What one replica does in a round.

    Either share may be missing. Before the first round, a replica only requests rows.
    """

    share: Share | None
    inbox: Inbox | None  # the share's ids, and then its rows from each merge task
    local_state: Part | None
    next_share: Share | None


class _Trained(NamedTuple):
    """The outcome of training on a share."""

    loss: Loss
    owned: Written
    local_state: Part | None
    deltas: Sequence[Sequence[NDArray[Any]]]  # for each shard, the arrays of its `Deltas`


class Upload(NamedTuple):
    """What a replica reports to the driver."""

    loss: Loss
    owned: Written
    local_state: Part | None
    outbox: Outbox


@dataclass(frozen=True)
class Replicas:
    """What all replicas of a round have in common. Its public methods are the tasks."""

    number: int
    source: ModelSource
    before: StoredModel
    examples: Examples  # without its list of parts
    threads: int
    merges: Sequence[int]  # the first shard of each merge task
    base_rate: BaseRate | None = None

    def train_whole(self, share: Share) -> tuple[Loss, Written]:
        """Train the only replica on the whole model, and write the next model."""
        tables = self.before.load(self.threads)
        loss, written = self._train(self.source.open(), tables, share.steps)
        folder = self.before.folder
        shards = self.before.shared
        return loss, written | write_shards(folder, self.number, shards, tables, self.threads)

    def train_working_set(self, task: Assignment) -> Upload:
        """Train one of several replicas. Upload its deltas, and its requests for the next round."""
        model: TrainedModel = self.source.open()
        shards = self.before.shared
        next_ids = DistinctIds(NONE)
        requests = [NONE] * len(shards)
        if task.next_share:
            next_ids, wanted = rows_of_share(model, self.examples, task.next_share)
            requests = [rows for way in routes(wanted, shards) for rows in way.by_shard(way.rows)]
        if task.share:
            trained = self._train_share(model, task.share, task)
        else:
            no_deltas = [NONE] * len(Deltas._fields)
            trained = _Trained(Loss(), owned={}, local_state=None, deltas=[no_deltas] * len(shards))
        of_shards = [[*deltas, rows] for deltas, rows in zip(trained.deltas, requests, strict=True)]
        edges = pairwise([*self.merges, len(shards)])
        for_merges = [[*chain.from_iterable(of_shards[start:stop])] for start, stop in edges]
        path = attempt_path(f"{round_folder(self.number)}/replica", ".segments")
        outbox = Outbox.write(self.before.folder, path, [next_ids, *for_merges])
        return Upload(trained.loss, trained.owned, trained.local_state, outbox)

    def _train_share(self, model: TrainedModel, share: Share, task: Assignment) -> _Trained:
        """Fill compact tables from the inbox, train them, and find what changed."""
        shards = self.before.shared
        assert task.inbox
        id_arrays, *from_merges = task.inbox.read(self.before.folder)
        ids = DistinctIds(*(array.view(np.int32) for array in id_arrays))
        working = _working_set(model, ids, share)
        shared = [table for table in self.before.tables if not table.owned]
        tables = {
            table.name: allocate_rows(len(working.rows[table.name]), table.columns)
            for table in shared
        }

        # These lists have an entry for each shard.
        arrays = chain.from_iterable(from_merges)
        downloads = [Download.parse(shard.table, *islice(arrays, 3)) for shard in shards]
        ways = list(routes(working.rows, shards))
        places = [of_shard for way in ways for of_shard in way.by_shard(way.places)]
        rows = [of_shard for way in ways for of_shard in way.by_shard(way.rows)]
        declared = [shard.table for shard in shards]
        values = [tables[table.name] for table in declared]
        on_threads(self.threads, Download.put, downloads, declared, values, places)

        with_state = [table for table in shared if table.state.merge == "local"]
        if task.local_state:
            self._restore_state(task.local_state, with_state, tables, working.rows)
        loss, owned = self._train(working.model, tables, share.steps, working)
        state = self._save_state(with_state, tables, working.rows) if with_state else None
        deltas = on_threads(self.threads, Deltas.find, declared, downloads, values, places, rows)
        return _Trained(loss, owned, state, deltas)

    def _train(
        self,
        model: TrainedModel,
        tables: Tables,
        steps: Sequence[Step],
        working: WorkingSet[TrainedModel] | None = None,
    ) -> tuple[Loss, Written]:
        """Take the steps on the replica's threads. Return the loss and the new owned shards."""
        reader = ChunkReader(self.examples.folder)
        lock = threading.Lock()
        written = Written()
        folder = self.before.folder
        model, at_once = model.on_threads(self.threads)
        slowed = None
        if self.base_rate:
            slowed = SlowedRows(self.base_rate, model, tables, working.rows if working else None)

        def prepare(step: Step, stored: pa.Table) -> _Ready:
            chunk = self.examples.kind.from_table(stored)
            chunk = working.renumber(chunk) if working else chunk
            return step, chunk, self.before.load_owned(step.part)

        def read(step: Step) -> _Ready:
            return prepare(step, reader.read(step.path, step.chunk))

        def take_next(_: Step) -> list[Loss]:
            with lock:
                ready = next(ahead)
            return [take(*ready)]

        def take_run(run: Sequence[Step]) -> list[Loss]:
            stored = reader.read_in_bursts((step.path, step.chunk) for step in run)
            return [take(*ready) for ready in map(prepare, run, stored)]

        def take(step: Step, chunk: Any, owned: Tables) -> Loss:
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
            if self.examples.folder.is_local:
                losses = pool.map(take_run, _runs(steps, at_once))
            else:
                losses = pool.map(take_next, steps)
            loss = sum(chain.from_iterable(losses), Loss())
        if slowed:
            slowed.settle_all()
        return loss, written

    def _save_state(self, declared: list[Table], tables: Tables, rows: dict[str, Ids]) -> Part:
        """Store the optimiser state that stays with this replica, with the rows that it is of."""
        arrays: list[NDArray[Any]] = []
        for table in declared:
            arrays += [rows[table.name], _state_of(table, tables)]
        path = attempt_path(f"{round_folder(self.number)}/state", ".rows")
        return write_arrays(self.before.folder, path, arrays)

    def _restore_state(
        self, part: Part, declared: list[Table], tables: Tables, rows: dict[str, Ids]
    ) -> None:
        """Give the rows that are still in the working set their state of the round before."""
        arrays = iter(read_arrays(self.before.folder, part))
        for table in declared:
            earlier = next(arrays).view(np.int32)
            state = next(arrays).view(np.float32)
            _, now, then = np.intersect1d(
                rows[table.name], earlier, assume_unique=True, return_indices=True
            )
            _state_of(table, tables)[now] = state.reshape(len(earlier), -1)[then]


def rows_of_share(
    model: TrainedModel, examples: Examples, share: Share
) -> tuple[DistinctIds, dict[str, Ids]]:
    """Return a share's words, and the rows of each table that it needs."""
    ids = examples.ids_in(((step.path, step.chunk) for step in share.steps), model.id_count)
    return ids, _working_set(model, ids, share).rows


def _working_set(model: TrainedModel, ids: DistinctIds, share: Share) -> WorkingSet[TrainedModel]:
    draws = max(1, round(POOL_DRAWS_A_WORD * len(ids.words)))
    return model.working_set(ids, NoisePool(draws, share.noise_offset))


def _state_of(table: Table, tables: Tables) -> Floats:
    return tables[table.name][:, table.weight_columns : table.columns]


def _runs(steps: Sequence[Step], threads: int) -> list[Sequence[Step]]:
    """Cut the steps into runs, each of which one thread reads and takes."""
    length = min(_CHUNKS_AHEAD, max(1, len(steps) // (_RUNS_A_THREAD * threads)))
    return [steps[start : start + length] for start in range(0, len(steps), length)]

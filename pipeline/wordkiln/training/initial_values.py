"""Writes a run's first model, shard by shard: random values, or those of a base model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError
from wordkiln.training.carry_over import CarryOver
from wordkiln.training.model_source import ModelSource
from wordkiln.training.stored_model import (
    Shard,
    StoredModel,
    Written,
    divide,
    together,
    write_shard,
    write_shards,
)
from wordkiln.training.warm_start import WarmStart
from wordkiln.vectors.formats.parquet import open_matrix


def initialise(
    engine: Engine,
    folder: Location,
    source: ModelSource,
    shards: Sequence[Shard],
    seed: int,
    warm: WarmStart | None,
    start: Location | None = None,
) -> Written:
    """Write the shards of the model before its first round.

    `start` is a stage's file of word vectors, which take the place of the random ones.
    """

    def initial(shard: Shard) -> Floats:
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[shard.index]))
        values = shard.table.initial_values(shard.stop - shard.start, random)
        if start and shard.table.name == "word":
            given = _read_start(start, slice(shard.start, shard.stop))
            values[:, : given.shape[1]] = given
        return values

    def cold(group: Sequence[Shard]) -> Written:
        return {shard.index: write_shard(folder, 0, shard, initial(shard)) for shard in group}

    def adopt(base: WarmStart, group: Sequence[Shard]) -> Written:
        """Start from word vectors. They come in any order, so one task fills tables on its disk."""
        model = source.open()
        tables = {
            table.name: allocate_rows(table.rows, table.columns, pageable=True)
            for table in model.shared_tables()
        }
        for shard in group:
            shard.of(tables)[:, : shard.table.columns] = initial(shard)
        base.adopt(model, tables)
        return write_shards(folder, 0, group, tables)

    # The shared tables come first, and only those can be carried over from a base model.
    carried = [shard for shard in shards if warm and not shard.table.owned]
    results = []
    if warm and warm.inherits:
        inherit = CarryOver(
            source, warm.source.location, carried, initial, share=1, folder=folder, number=0
        )
        results.append(inherit.run(engine))
    elif warm:
        results.append(engine.run_alone(partial(adopt, warm, carried)))
    if fresh := shards[len(carried) :]:
        results += engine.map(cold, _groups(engine, fresh))
    return together(results)


def average_with_base(
    engine: Engine, source: ModelSource, trained: StoredModel, number: int, warm: WarmStart
) -> Written:
    """Write the weighted mean of the trained model and the base model, as round `number`."""
    averaging = CarryOver(
        source=source,
        base=warm.source.location,
        shards=trained.shared,
        read=trained.read,
        share=warm.base_weight,
        folder=trained.folder,
        number=number,
    )
    return averaging.run(engine)


def _read_start(file: Location, rows: slice) -> Floats:
    try:
        return open_matrix(file)[rows]
    except InputError as error:  # it is a stage's file, which the runner can make again
        raise DamagedError(file) from error


def _groups(engine: Engine, shards: Sequence[Shard]) -> list[list[Shard]]:
    return divide(shards, [shard.size for shard in shards], engine.capacity.cores)

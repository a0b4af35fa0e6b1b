"""JIT warm-up: one step on a dummy chunk compiles a model's kernels into Numba's cache."""

from typing import Any, cast

import numpy as np
import pyarrow as pa

from wordkiln.config.model_settings import ModelSettings
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.exchange import Deltas, Download
from wordkiln.training.merge import merge
from wordkiln.training.model import TrainedModel, build_model
from wordkiln.training.tables import Table


def compile_step(settings: ModelSettings) -> None:
    """Step on a model of two words. Compilation depends only on the types of the arguments."""
    vocabulary = Vocabulary(pa.array(["a", "b"]), np.array([2, 1]))
    settings = settings.model_copy(update={"subsample": 0})  # it would drop both words
    model = cast(TrainedModel, build_model(settings, vocabulary))
    tables = {
        table.name: allocate_rows(max(1, table.rows), table.columns) for table in model.tables()
    }
    chunk_type = model.examples_stage().chunks
    assert chunk_type
    schema, _ = chunk_type.storage()
    columns = [[_example(column_type, model.dim)] for column_type in schema.types]
    chunk = chunk_type.from_table(pa.table(columns, schema=schema))
    model.step(tables, chunk, 1e-3, 0)


def compile_exchange() -> None:
    """Send one row down and merge its delta, in a sparse table and in a dense one."""
    rows = np.zeros(1, np.int32)
    stored = np.zeros((1, 1), np.float32)
    requested = np.frombuffer(rows.tobytes(), np.int32)  # what a task has read is read-only
    stored.flags.writeable = False
    for table in (Table("", 1, 1), Table("", 1, 1, dense=True)):
        sent = Download.take(table, stored, requested)
        as_bytes = [np.frombuffer(array.tobytes(), np.uint8) for array in sent]
        received = Download.parse(table, *as_bytes)
        values = allocate_rows(1, 1)
        received.put(table, values, rows)
        deltas = Deltas.find(table, received, values + 1, rows, rows)
        merge(table, stored, deltas, "mean", 1)


def _example(kind: pa.DataType, dim: int) -> Any:
    """Return a dummy value of an Arrow type. A list of floats is taken for a vector."""
    if pa.types.is_list(kind):
        return [_example(kind.value_type, dim)] * (dim if kind.value_type == pa.float32() else 2)
    return {pa.string(): "", pa.binary(): b""}.get(kind, 1)

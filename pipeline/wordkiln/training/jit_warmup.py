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
    """Compilation depends only on the types of the arguments, so two words are enough."""
    vocabulary = Vocabulary(pa.array(["a", "b"]), np.array([2, 1]))
    settings = settings.model_copy(update={"subsample": 0})
    model = cast(TrainedModel, build_model(settings, vocabulary))
    tables = {each.name: allocate_rows(max(1, each.rows), each.columns) for each in model.tables()}
    chunks = model.examples_stage().chunks
    assert chunks
    columns = chunks.storage()[0]
    chunk = pa.table([[_example(kind, model.dim)] for kind in columns.types], schema=columns)
    model.step(tables, chunks.from_table(chunk), 1e-3, 0)


def compile_exchange() -> None:
    """Send one row down and merge its delta, in a sparse table and in a dense one."""
    rows, stored = np.zeros(1, np.int32), np.zeros((1, 1), np.float32)
    requested = np.frombuffer(rows.tobytes(), np.int32)  # what a task has read is read-only
    stored.flags.writeable = False
    for table in (Table("", 1, 1), Table("", 1, 1, dense=True)):
        sent = Download.take(table, stored, requested)
        received = Download.parse(table, *(np.frombuffer(a.tobytes(), np.uint8) for a in sent))
        received.put(table, values := allocate_rows(1, 1), rows)
        merge(table, stored, [Deltas.find(table, received, values + 1, rows, rows)], "mean", 1)


def _example(kind: pa.DataType, dim: int) -> Any:
    if pa.types.is_list(kind):
        return [_example(kind.value_type, dim)] * (dim if kind.value_type == pa.float32() else 2)
    return "" if pa.types.is_string(kind) else 1

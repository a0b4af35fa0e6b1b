"""The memory, disk and traffic that a model needs, in bytes."""

from dataclasses import dataclass
from typing import Self

from wordkiln.config.settings import Settings
from wordkiln.training.exported import exported_width
from wordkiln.training.model import Model
from wordkiln.training.planner import vocabulary_bytes

_TEXT_BYTES = 2.85  # bytes in a text format for each byte of a float32


@dataclass(frozen=True)
class Footprint:
    tables: int
    task: int  # the data in the largest task, apart from buffers of a fixed size
    least_task: int  # the same with the shortest rounds
    checkpoints: int  # on disk, while the model is fitted
    version: float
    staging: int  # on disk, while the version is written
    replicas: int = 1
    replica: int = 0  # held by each replica; an executor may run several at once
    rounds: int = 0
    working_rows: int = 0
    round_traffic: int = 0  # read and written

    @classmethod
    def of_export(cls, model: Model, settings: Settings) -> Self:
        """Estimate what exporting any model needs. A fitter adds its own needs."""
        export, words = settings.export, len(model.vocabulary)
        tables = 4 * sum(table.rows * table.columns for table in model.estimated_tables)
        vectors = 4 * words * exported_width(model, export)
        formats = {"parquet", *export.formats}
        copies = sum(_TEXT_BYTES if name.endswith(("text", "projector")) else 1 for name in formats)
        version = vectors * copies + model.subword_bytes(formats)
        return cls(
            tables, vocabulary_bytes(model), vocabulary_bytes(model), tables, version, vectors
        )

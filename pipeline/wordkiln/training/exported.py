"""Computes the exported vectors from a model's tables."""

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.blas import one_blas_thread
from wordkiln.config.sections import ExportSettings
from wordkiln.training.model import Model
from wordkiln.training.tables import Table, Tables


def exported_width(model: Model, export: ExportSettings) -> int:
    """Return the number of dimensions of an exported vector."""
    return model.dim * (2 if export.vector == "concat" else 1)


def combined_vectors(model: Model, tables: Tables, export: ExportSettings) -> Floats:
    """Return the vectors that `export.vector` chooses, before post-processing."""
    vectors = model.word_vectors(tables)
    if export.vector == "word":
        return vectors
    context = model.context_vectors(tables)
    return vectors + context if export.vector == "sum" else np.hstack([vectors, context])


def rotated(table: Table, rotation: Floats | None, rows: Floats) -> Floats:
    """Rotate the word-space vectors in some rows of a table.

    Rotating all tables alike changes no dot product, and so no prediction.
    """
    if rotation is None:
        return rows
    result = rows.copy()
    with one_blas_thread():  # the same bytes on any number of cores
        for first in table.vectors_at:
            vectors = slice(first, first + len(rotation))
            result[:, vectors] = rows[:, vectors] @ rotation
    return result

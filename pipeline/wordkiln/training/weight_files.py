"""Stores a model's tables in a version, for inference and for the next warm start."""

import numpy as np

from wordkiln.errors import InputError
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.storage.layout import weights_path
from wordkiln.storage.location import Location
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.training.model import Model
from wordkiln.training.tables import Tables
from wordkiln.vectors.formats.parquet import open_matrix, write_matrix


def write_weights(file: Location, values: RowBlocks) -> None:
    write_matrix(file, "row", np.arange(len(values), dtype=np.int32), values)


def open_weights(model: Model, version: Location) -> dict[str, RowBlocks]:
    matrices = {}
    for table in model.shared_tables():
        matrices[table.name] = open_matrix(file := version / weights_path(table.name))
        if matrices[table.name].shape != (table.rows, table.columns):  # kernels do not check bounds
            raise InputError(f"{file} does not match the version's settings and vocabulary")
    return matrices


def read_weights(model: Model, version: Location) -> Tables:
    tables = {}
    for name, matrix in open_weights(model, version).items():
        tables[name] = allocate_rows(*matrix.shape)
        for rows, values in matrix.blocks():
            tables[name][rows, : matrix.shape[1]] = values
    return tables

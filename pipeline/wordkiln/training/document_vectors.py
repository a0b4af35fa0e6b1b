"""Exports the rows that belong to examples, such as documents, beside those examples' ids."""

import numpy as np
import pyarrow as pa

from wordkiln.engines.base import Engine
from wordkiln.storage.chunks import ChunkReader
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, attempt_path, pack
from wordkiln.training.fitted import FittedModel
from wordkiln.training.stored_model import Shard
from wordkiln.vectors.formats.parquet import DOCUMENT_SHRINKAGE_FILE, write_matrix

_NUMBERS_A_FILE = 1 << 23


def write_document_vectors(fitted: FittedModel, folder: Location, engine: Engine) -> list[Part]:
    """Write each owned table, such as `document`, to a folder of small files: `documents`."""
    model, rotation, examples = fitted.stored, fitted.rotation, fitted.examples
    source, shrinkage = examples.folder, fitted.shrinkage  # the words', to keep one space

    def write(task: tuple[int, list[tuple[Shard, Part]]]) -> Part:
        number, pairs = task
        shards, parts = zip(*pairs, strict=True)
        ids = pa.concat_tables(ChunkReader(source).read_all(parts))["id"].combine_chunks()
        path = attempt_path(f"{shards[0].table.name}s/part-{number:06d}", ".parquet")
        rows = np.concatenate([*map(model.read, shards)])
        write_matrix(
            folder / path, "id", ids, shrinkage(rows if rotation is None else rows @ rotation)
        )
        return Part.checksummed(folder, path, examples=len(ids))

    tasks = []
    for shards in model.owned.values():
        sizes = [(shard.stop - shard.start) * shard.table.columns for shard in shards]
        tasks += pack(list(zip(shards, examples.passes[0], strict=True)), sizes, _NUMBERS_A_FILE)
    if not tasks:
        return []
    return [*engine.map(write, list(enumerate(tasks)), "export"), _write_shrinkage(fitted, folder)]


def _write_shrinkage(fitted: FittedModel, folder: Location) -> Part:
    """Inferred vectors come from the raw weights, so they need the same map as the stored ones."""
    dim, path = fitted.settings.model.dim, DOCUMENT_SHRINKAGE_FILE
    matrix = fitted.shrinkage(np.eye(dim, dtype=np.float32))
    write_matrix(folder / path, "row", np.arange(dim), matrix)
    return Part.checksummed(folder, path)

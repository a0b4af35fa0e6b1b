"""Refuses a model that cannot fit in a task, before any work is spent on it."""

import math
import os

from wordkiln.errors import InputError
from wordkiln.models.base import Model
from wordkiln.spark.cluster import Cluster

_ALWAYS_FITS = 256 << 20  # not worth a Spark job to ask


def require_memory(model: Model, examples: int, cluster: Cluster) -> None:
    needed, allowed_mb = model.memory_needed(examples), model.settings.train.memory_mb
    if allowed_mb is None and needed <= _ALWAYS_FITS:
        return
    limit = allowed_mb * 2**20 if allowed_mb else cluster.map(_machine_memory, [None])[0]
    if needed > limit:
        limited_by = "train.memory_mb allows" if allowed_mb else "an executor's machine has"
        by_matrix = needed > 2 * model.memory_needed(0)
        raise InputError(
            f"{model.settings.model.kind} on {len(model.vocabulary):,} words in {model.dim:,} "
            f"dimensions needs about {math.ceil(needed / 2**20):,} MB in one task, and "
            f"{limited_by} {limit / 2**20:,g} MB; lower vocabulary.max_size or "
            f"{'model.window' if by_matrix else 'model.dim'}"
        )


def _machine_memory(_: None) -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

"""Refuses a model that cannot fit in a task, before any work is spent on it."""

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
        raise InputError(
            f"{model.settings.model.kind} on {len(model.vocabulary):,} words in {model.dim:,} "
            f"dimensions needs about {needed / 2**20:,.1f} MB in one task, and {limited_by} "
            f"{limit / 2**20:,.1f} MB; lower vocabulary.max_size or model.dim"
        )


def _machine_memory(_: None) -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

"""Measures a trained model's loss on the held-out examples, beside two references.

The *untrained* loss is that of all-zero weights. Word frequencies alone beat it. The *shuffled*
loss is the trained model's, on the same examples with their words mixed. It equals the held-out
loss unless the model has learned which words belong together.
"""

import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.example_files import HeldOutChunk
from wordkiln.evaluation.vectors_under_test import coverage
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.training.fitted import FittedModel
from wordkiln.training.model import Loss, NoisePool, TrainedModel, WorkingSet
from wordkiln.training.tables import Tables

_NOISE = NoisePool(draws=1 << 16, offset=0.5)
_SHUFFLES = 8
_DEVIATIONS = 3


def measure_held_out(fitted: FittedModel) -> dict[str, Any]:
    """Return the held-out metrics. All seeds are fixed."""
    model = cast(TrainedModel, fitted.model)
    by_file = [list(fitted.examples.read([part])) for part in fitted.examples.held_out]
    chunks = [chunk for own in by_file for chunk in own]
    ids = DistinctIds.union((chunk.distinct_ids() for chunk in chunks), len(model.vocabulary))
    loss, untrained = Loss(), Loss()
    shuffled: list[float] = []
    if len(ids.words):
        working = model.working_set(ids, _NOISE)
        shared = fitted.stored.gather(working.rows)
        shuffles = _shuffles(cast(type[HeldOutChunk], fitted.examples.kind), chunks, model)
        losses_of_shuffles = [Loss()] * len(shuffles)
        shared_zeros = _zeros_like(shared)
        first = 0
        for number, own in enumerate(by_file):
            places = range(first, first + len(own))
            owned = fitted.stored.load_owned(number)
            loss_of = partial(_loss, working, places)
            loss += loss_of(chunks, {**shared, **owned})
            untrained += loss_of(chunks, {**shared_zeros, **_zeros_like(owned)})
            for at, shuffle in enumerate(shuffles):
                losses_of_shuffles[at] += loss_of(shuffle, {**shared, **owned})
            first = places.stop
        shuffled = [each.mean for each in losses_of_shuffles if each.mean is not None]
    size = fitted.held_out
    return {
        "loss": loss.mean,
        "untrained_loss": untrained.mean,
        **_gain(loss.mean, shuffled),
        **model.own_metrics(partial(fitted.stored.load, pageable=True), chunks),
        **coverage(size.known, size.known + size.unknown),
        "unit": size.unit,
        "examples": loss.examples,
    }


def _gain(loss: float | None, shuffled: Sequence[float]) -> dict[str, float | None]:
    """The share of the shuffled loss that the model saves on the real examples.

    If the model knows only frequencies, the real examples are just one more shuffle. The spread
    of the shuffles is therefore the noise of the gain.
    """
    if loss is None or len(shuffled) < 2 or not (mean := statistics.fmean(shuffled)):
        return dict.fromkeys(("shuffled_loss", "gain", "gain_noise"))
    noise = _DEVIATIONS * statistics.stdev(shuffled) / mean
    return {"shuffled_loss": mean, "gain": 1 - loss / mean, "gain_noise": noise}


def _shuffles(kind: type[HeldOutChunk], chunks: list[Any], model: TrainedModel) -> list[list[Any]]:
    random = np.random.default_rng(0)
    return [kind.shuffled(chunks, model.vocabulary.counts, random) for _ in range(_SHUFFLES)]


def _loss(
    working: WorkingSet[TrainedModel], places: range, chunks: Sequence[Any], tables: Tables
) -> Loss:
    """The loss of the chunks at these places. A chunk's place is its seed."""
    losses = (working.model.step(tables, working.renumber(chunks[at]), 0.0, at) for at in places)
    return sum(losses, Loss())


def _zeros_like(tables: Tables) -> Tables:
    return {name: allocate_rows(*table.shape) for name, table in tables.items()}

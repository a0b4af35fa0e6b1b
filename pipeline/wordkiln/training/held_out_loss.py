"""Measures a trained model's loss on the held-out examples, beside two references.

The *untrained* loss is that of all-zero weights. Word frequencies alone beat it. The *shuffled*
loss is the trained model's, on the same examples with their words mixed. It equals the held-out
loss unless the model has learned which words belong together.
"""

import statistics
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from wordkiln.config.model_settings import ModelSettings
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.example_files import HeldOutChunk
from wordkiln.evaluation.vectors_under_test import coverage
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.training.fitted import FittedModel
from wordkiln.training.model import Loss, NoisePool, TrainedModel, WorkingSet, model_class
from wordkiln.training.tables import Tables

_NOISE = NoisePool(draws=1 << 16, offset=0.5)
_SHUFFLES = 8
_DEVIATIONS = 3


class _Losses(NamedTuple):
    trained: Loss
    untrained: Loss
    shuffled: list[float]  # the mean loss on each shuffle


def held_out_names(settings: ModelSettings) -> list[str]:
    """Name the model's held-out metrics that a gate or a sweep can use."""
    model = model_class(settings.kind)
    if not issubclass(model, TrainedModel):
        return []
    return ["loss", "gain", "coverage", *model.own_metric_names]


def measure_held_out(fitted: FittedModel) -> dict[str, Any] | None:
    """Return the held-out metrics, or None for a model that has no loss. All seeds are fixed."""
    model = fitted.model
    if not isinstance(model, TrainedModel):
        return None
    by_file = [list(fitted.examples.read([part])) for part in fitted.examples.held_out]
    chunks = list(chain.from_iterable(by_file))
    losses = _measure_losses(fitted, model, by_file)
    size = fitted.held_out
    return {
        "loss": losses.trained.mean,
        "untrained_loss": losses.untrained.mean,
        **_gain(losses.trained.mean, losses.shuffled),
        **model.own_metrics(partial(fitted.stored.load, pageable=True), chunks),
        **coverage(size.known, size.known + size.unknown),
        "unit": size.unit,
        "examples": losses.trained.examples,
    }


def _measure_losses(fitted: FittedModel, model: TrainedModel, by_file: list[list[Any]]) -> _Losses:
    """Measure the loss and its references a file at a time, because a file may own some rows."""
    chunks = list(chain.from_iterable(by_file))
    ids = DistinctIds.union((chunk.distinct_ids() for chunk in chunks), model.id_count)
    if not len(ids.words):
        return _Losses(trained=Loss(), untrained=Loss(), shuffled=[])
    working = model.working_set(ids, _NOISE)
    shared = fitted.stored.gather(working.rows)
    shared_zeros = _zeros_like(shared)
    shuffles = _shuffles(cast(type[HeldOutChunk], fitted.examples.kind), chunks, model)

    trained = Loss()
    untrained = Loss()
    shuffled = [Loss()] * len(shuffles)
    first = 0
    for number, file_chunks in enumerate(by_file):
        places = range(first, first + len(file_chunks))
        owned = fitted.stored.load_owned(number)
        loss_of = partial(_loss, working, places)
        trained += loss_of(chunks, {**shared, **owned})
        untrained += loss_of(chunks, {**shared_zeros, **_zeros_like(owned)})
        for index, shuffle in enumerate(shuffles):
            shuffled[index] += loss_of(shuffle, {**shared, **owned})
        first = places.stop
    means = [loss.mean for loss in shuffled if loss.mean is not None]
    return _Losses(trained, untrained, means)


def _gain(loss: float | None, shuffled: Sequence[float]) -> dict[str, float | None]:
    """Return the share of the shuffled loss that the model saves on the real examples.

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
    """Return the loss of the chunks at these places. A chunk's place is its seed."""
    losses = (working.model.step(tables, working.renumber(chunks[at]), 0.0, at) for at in places)
    return sum(losses, Loss())


def _zeros_like(tables: Tables) -> Tables:
    return {name: allocate_rows(*table.shape) for name, table in tables.items()}

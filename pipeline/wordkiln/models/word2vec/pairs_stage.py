"""Stores skip-gram windows as Parquet, a row a centre word with its contexts."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Bits
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.sentences import no_contexts_left
from wordkiln.corpus.stage import Job, Outcome, Sizes, Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.errors import InputError
from wordkiln.kernels.sampling import keep_thresholds
from wordkiln.models.losses import windows
from wordkiln.models.losses.predictive import WindowSettings
from wordkiln.models.losses.windows import Windows
from wordkiln.storage.chunks import ChunkReader
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import StageResult
from wordkiln.storage.parts import Part
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


def _store_pairs(job: Job) -> Outcome:
    if not job.settings.pairs.stored:
        log.warning("pairs: training will use these only if pairs.stored is true")
    encoded = job.inputs[VOCABULARY]
    task = partial(_draw_part, job.settings, encoded.folder, job.folder)
    parts: list[Part] = []
    counts = Counter(draws=job.settings.pairs.draws)
    sources = list(enumerate(encoded.parts_for("examples")))
    for new_parts, new_counts in job.engine.map(task, sources, "pairs"):
        parts += new_parts
        counts.update(new_counts)
    if not parts:
        raise no_contexts_left("pairs")
    summary = "draws {draws}, windows {windows:,}, pairs {pairs:,}".format_map(counts)
    parts.sort(key=lambda part: part.draw)
    return Outcome(summary, parts, encoded.manifest.account, StageResult(**counts))


def _model(settings: Settings) -> WindowSettings:
    if not isinstance(settings.model, WindowSettings):
        cause = f"{settings.model.kind} is not trained on windows"
        raise InputError(cause, "set model.kind to skipgram")
    return settings.model


def _settings(settings: Settings) -> list[str]:
    _model(settings)  # refuses another model before any work
    return ["pairs.draws", "pairs.seed", "model.window", "model.subsample"]


def _keep_thresholds(settings: Settings, vocabulary: Vocabulary) -> Bits:
    return keep_thresholds(vocabulary.counts, _model(settings).subsample)


def _draw_part(
    settings: Settings, encoded: Location, folder: Location, task: tuple[int, Part]
) -> tuple[list[Part], Counter[str]]:
    number, source = task
    keep = _keep_thresholds(settings, Vocabulary.cached(encoded))
    sentences = [
        Sentences.from_arrow(each["words"]) for each in ChunkReader(encoded).read_all([source])
    ]
    counts: Counter[str] = Counter()

    def chunks(draw: int) -> Iterator[pa.Table]:
        random = np.random.default_rng([settings.pairs.seed, draw, number])
        for chunk in sentences:
            seed = int(random.integers(2**63))
            drawn = Windows.draw(windows.subsample(chunk, keep, seed), _model(settings), seed)
            counts.update(windows=len(drawn.centres), pairs=len(drawn.contexts))
            yield drawn.to_table()

    parts = []
    alike: dict[str, Any] = {"use": "examples", "tokens": source.tokens, "files": source.files}
    for draw in range(settings.pairs.draws):
        stem = f"examples/draw={draw:03d}/part-{number:06d}"
        parts += write_examples(folder, stem, Windows, chunks(draw), draw=draw, **alike)
    return parts, counts


def _disk(sizes: Sizes) -> float:
    """Neighbouring windows repeat their words, so a wider one adds little once compressed."""
    settings, words = sizes.settings, sizes.vocabulary
    kept = np.average(_keep_thresholds(settings, words) / 2.0**32, weights=words.counts)
    return float(
        settings.pairs.draws * kept * sizes.tokens * (6.5 + _model(settings).radius ** 0.5)
    )


PAIRS = Stage(
    name="pairs",
    summary="Store subsampled skip-gram pairs.",
    run=_store_pairs,
    revision=3,
    settings=_settings,
    reads=lambda _: [VOCABULARY],
    chunks=Windows,
    disk=_disk,
)

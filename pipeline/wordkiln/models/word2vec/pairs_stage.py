"""The stage `pairs`. It stores skip-gram windows as Parquet, one row for each centre word."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.sections import PairsSettings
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
    model = _window_settings(job.settings.model)
    task = partial(_draw_part, model, job.settings.pairs, encoded.folder, job.folder)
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


def _window_settings(model: ModelSettings) -> WindowSettings:
    if not isinstance(model, WindowSettings):
        raise InputError(f"{model.kind} is not trained on windows", "set model.kind to skipgram")
    return model


def _settings(settings: Settings) -> list[str]:
    model = _window_settings(settings.model)  # refuses another model before any work
    names = ["pairs.draws", "pairs.seed", "model.window", "model.subsample"]
    return [*names, "model.kind"] if model.window == "all" else names  # it decides the radius


def _draw_part(
    model: WindowSettings,
    pairs: PairsSettings,
    encoded: Location,
    folder: Location,
    task: tuple[int, Part],
) -> tuple[list[Part], Counter[str]]:
    """Draw the windows of one file of sentences, and write a file for each draw."""
    number, source = task
    keep = keep_thresholds(Vocabulary.cached(encoded).counts, model.subsample)
    stored = ChunkReader(encoded).read_all([source])
    sentences = [Sentences.from_arrow(chunk["words"]) for chunk in stored]
    counts: Counter[str] = Counter()

    def chunks(draw: int) -> Iterator[pa.Table]:
        random = np.random.default_rng([pairs.seed, draw, number])
        for chunk in sentences:
            seed = int(random.integers(2**63))
            drawn = Windows.draw(windows.subsample(chunk, keep, seed), model, seed)
            counts.update(windows=len(drawn.centres), pairs=len(drawn.contexts))
            yield drawn.to_table()

    parts = []
    for draw in range(pairs.draws):
        stem = f"examples/draw={draw:03d}/part-{number:06d}"
        parts += write_examples(
            folder,
            stem,
            Windows,
            chunks(draw),
            use="examples",
            draw=draw,
            tokens=source.tokens,
            files=source.files,
        )
    return parts, counts


def _disk(sizes: Sizes) -> float:
    model = _window_settings(sizes.settings.model)
    counts = sizes.vocabulary.counts
    kept = np.average(keep_thresholds(counts, model.subsample) / 2.0**32, weights=counts)
    # Neighbouring windows repeat their words, so a wider one adds little once compressed.
    window_bytes = 6.5 + model.radius**0.5
    return float(sizes.settings.pairs.draws * kept * sizes.tokens * window_bytes)


PAIRS = Stage(
    name="pairs",
    summary="Store subsampled skip-gram pairs.",
    run=_store_pairs,
    revision=4,
    settings=_settings,
    reads=lambda _: [VOCABULARY],
    chunks=Windows,
    disk=_disk,
)

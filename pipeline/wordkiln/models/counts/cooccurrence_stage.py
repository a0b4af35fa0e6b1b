"""Counts how often each word has each other word in its window, into a sharded Parquet matrix."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

from wordkiln.arrays import Counts, Ids
from wordkiln.config.model_settings import ContextSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.pair_counts import Entries, Sharding, add_up
from wordkiln.corpus.stage import Job, Outcome, Sizes, Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.errors import InputError
from wordkiln.models.counts import cooccurrence
from wordkiln.models.counts.cooccurrence import Window
from wordkiln.storage.chunks import ChunkReader
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, pack
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

# The matrix's layout follows from the corpus alone, never from the cluster or the memory budget.
_USUAL_SHARDS = 64
_SMALLEST_SHARD, _LARGEST_SHARD = 512, 4 << 20  # entries, by the bound that is known beforehand
_CHUNKS_A_SHARD, _SMALLEST_CHUNK = 16, 64
_HELD_OUT_ENTRIES = 100_000  # by that bound, which is two or three times too high
_MOST_SHUFFLE_BLOCKS = 10_000_000

# Half the budget is for text and half for entries. Both sizes include copies and indexes.
_BYTES_A_TOKEN, _BYTES_AN_ENTRY = 24, 96


@dataclass(frozen=True)
class _Rows:
    """One task's work: every `step`-th row of the matrix of some of the text."""

    parts: Sequence[Part]
    first: int
    step: int


def _build_matrix(job: Job) -> Outcome:
    settings, encoded = job.settings.cooccurrence, job.inputs[VOCABULARY]
    counts = Vocabulary.read(encoded.folder).counts
    window = _window(job.settings)
    most_entries = window.most_entries(counts)
    shards = max(
        min(_USUAL_SHARDS, math.ceil(most_entries / _SMALLEST_SHARD)),
        math.ceil(most_entries / _LARGEST_SHARD),
    )
    budget = int(settings.memory_mb * 2**20)
    counter = _Counter(
        encoded.folder,
        job.folder,
        len(counts),
        window,
        Sharding.for_counts(counts, shards),
        most_waiting=budget // (2 * _BYTES_AN_ENTRY),
        held_out_share=min(job.settings.vocabulary.held_out, _HELD_OUT_ENTRIES / most_entries),
    )
    # The matrix is of the whole corpus. What is held out of training is a sample of its entries.
    text = encoded.parts_for("examples") + encoded.parts_for("held_out")
    tasks = _plan(text, counts, window, budget, job.engine.capacity.cores)
    if len(tasks) * shards > _MOST_SHUFFLE_BLOCKS:
        log.warning(
            "cooccurrence: %d tasks and %d shards make a slow shuffle; raise "
            "cooccurrence.memory_mb, or lower vocabulary.max_size",
            *(len(tasks), shards),
        )
    results = job.engine.shuffle(counter.count, tasks, counter.write, shards, "cooccurrence")
    parts = [part for written in results for part in written]
    total = sum(part.examples for part in parts)
    if not total:
        raise InputError(
            "cooccurrence: no two words of the vocabulary share a line",
            "give a document or paragraph a line, or lower vocabulary.min_count",
        )
    tokens = int(counts.sum())
    held = sum(part.examples for part in parts if part.use == "held_out")
    parts = [replace(part, tokens=math.ceil(tokens * part.examples / total)) for part in parts]
    sizes = {"cells": total, "shards": shards}  # manifests and metrics call an entry a cell
    result = WithHeldOut(held_out=HeldOut(unit="cells", known=held, unknown=0), **sizes)
    summary = f"window {window.radius}, entries {total:,}, shards {shards:,}"
    return Outcome(summary, parts, encoded.manifest.account.without_tokens(held_out=0), result)


def _window(settings: Settings) -> Window:
    counting = settings.cooccurrence
    if not isinstance(settings.model, ContextSettings):
        raise InputError(f"{settings.model.kind} has no window", "set model.kind to glove")
    return Window(settings.model.radius, counting.symmetric, counting.weights == "harmonic")


def _disk(sizes: Sizes) -> float:
    return 1.65 * _window(sizes.settings).most_entries(sizes.vocabulary.counts)


def _plan(
    parts: Sequence[Part], counts: Counts, window: Window, budget: int, cores: int
) -> list[_Rows]:
    """Give a task as much text as fits, and then as few rows as fit.

    The more text is counted together, the fewer partial sums there are to shuffle. And a task's
    whole output must fit, because PySpark holds it back to send it in batches.
    """
    groups = pack(parts, [part.tokens for part in parts], budget // _BYTES_A_TOKEN)
    tasks = []
    for group in groups:
        share = sum(part.tokens for part in group) / counts.sum()
        to_fit = math.ceil(window.most_entries(counts, share) * _BYTES_AN_ENTRY / budget)
        step = min(len(counts), max(to_fit, math.ceil(cores / len(groups))))
        tasks += [_Rows(group, first, step) for first in range(step)]
    return tasks


@dataclass(frozen=True)
class _Counter:
    """The tasks on the two sides of the shuffle."""

    encoded: Location
    folder: Location
    words: int
    window: Window
    sharding: Sharding
    most_waiting: int
    held_out_share: float

    def count(self, rows: _Rows) -> Iterator[tuple[int, Entries]]:
        text = self._text(tuple(rows.parts))
        return self.sharding.split(self.window.count(text, self.words, rows.first, rows.step))

    @cached_property
    def _text(self) -> Callable[[tuple[Part, ...]], Ids]:
        """Consecutive tasks read the same text. On the embedded engine, they share this cache."""
        read = partial(ChunkReader(self.encoded).read_column, name="words")
        return lru_cache(1)(lambda parts: cooccurrence.join_lines(map(read, parts)))

    def write(self, shard: int, pieces: Iterable[Entries]) -> list[Part]:
        summed = add_up(pieces, self.most_waiting)
        if not len(summed.sums):
            return []
        held = cooccurrence.sample(summed, self.held_out_share)
        size = max(_SMALLEST_CHUNK, math.ceil(len(held) / _CHUNKS_A_SHARD))
        parts = []
        for use, chosen in (("examples", ~held), ("held_out", held)):
            table = cooccurrence.to_table(summed.take(chosen))
            chunks = (table.slice(start, size) for start in range(0, len(table), size))
            stem = f"matrix/use={use}/shard-{shard:06d}"
            parts += write_examples(self.folder, stem, cooccurrence.Cooccurrences, chunks, use)
        return parts


COOCCURRENCE = Stage(
    name="cooccurrence",
    summary="Count the co-occurrence matrix.",
    run=_build_matrix,
    revision=3,
    settings=lambda _: ("model.window", "cooccurrence.symmetric", "cooccurrence.weights"),
    reads=lambda _: [VOCABULARY],
    chunks=cooccurrence.Cooccurrences,
    disk=_disk,
    warm_up=lambda settings: _window(settings).count(cooccurrence.join_lines([]), 1, 0, 1),
    defaults={"model.kind": "glove"},  # for the window of the models that read the matrix
)

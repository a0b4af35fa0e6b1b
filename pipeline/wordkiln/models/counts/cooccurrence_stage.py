"""The stage `cooccurrence`, and the entries of the matrix that it stores.

It counts how often each word has each other word in its window. Tasks count partial sums, and a
shuffle adds them up into the shards of a Parquet matrix.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.config.model_settings import ContextSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.pair_counts import Entries, Sharding, add_up, scramble
from wordkiln.corpus.stage import Job, Outcome, Sizes, Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.errors import InputError
from wordkiln.kernels.cooccurrence import LINE_END, count_rows
from wordkiln.storage.chunks import ChunkReader
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import bit_packed
from wordkiln.storage.parts import Part, pack
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

# The matrix's layout follows from the corpus alone, never from the cluster or the memory budget.
_USUAL_SHARDS = 64
_SMALLEST_SHARD = 512  # entries, by the bound that is known beforehand
_LARGEST_SHARD = 4 << 20
_CHUNKS_A_SHARD = 16
_SMALLEST_CHUNK = 64
_HELD_OUT_ENTRIES = 100_000  # by that bound, which is two or three times too high
_MOST_SHUFFLE_BLOCKS = 10_000_000

# Half the budget is for text and half for entries. Both sizes include copies and indexes.
_BYTES_A_TOKEN = 24
_BYTES_AN_ENTRY = 96


SCHEMA = pa.schema([("word", pa.int32()), ("context", pa.int32()), ("count", pa.float32())])
ENCODING = bit_packed(["word", "context"], repetitive=["count"])

# Counts are fixed-point, and this is 1. Distances up to 16 divide it, and 8e11 fits in 64 bits.
_UNIT = 720_720 * 16
_SHUFFLED_TOGETHER = 8  # entries


class Cooccurrences(NamedTuple):
    """A stored chunk of the matrix."""

    words: Ids
    contexts: Ids
    counts: Floats

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, ENCODING

    @staticmethod
    def from_table(chunk: pa.Table) -> "Cooccurrences":
        return Cooccurrences(*(chunk[name].to_numpy() for name in SCHEMA.names))

    @staticmethod
    def shuffled(
        chunks: Sequence["Cooccurrences"], word_counts: Counts, random: Generator
    ) -> list["Cooccurrences"]:
        """Exchange the counts of entries for which word frequencies predict about the same.

        In shuffled text, an entry's expected count follows the product of its words' counts. So a
        count is scaled by that product as it moves, or frequencies alone would show a gain.
        """
        words, contexts, counts = map(np.concatenate, zip(*chunks, strict=True))
        expected = word_counts[words].astype(np.float64) * word_counts[contexts]
        ranked = np.argsort(expected, kind="stable")  # the usual sort breaks ties by the processor
        groups = np.arange(len(ranked)) // _SHUFFLED_TOGETHER
        partners = ranked[np.argsort(groups + random.random(len(ranked)))]
        mixed = np.empty_like(counts)
        mixed[ranked] = counts[partners] * expected[ranked] / expected[partners]
        ends = np.cumsum([len(chunk.counts) for chunk in chunks])
        dealt = np.split(mixed, ends[:-1])
        return [chunk._replace(counts=piece) for chunk, piece in zip(chunks, dealt, strict=True)]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.words, self.contexts)

    def renumbered(self, words: Ids, contexts: Ids) -> "Cooccurrences":
        chunk = Cooccurrences(words.take(self.words), contexts.take(self.contexts), self.counts)
        # Arrow's arrays are read-only too, so the kernel then compiles only once.
        chunk.words.flags.writeable = False
        chunk.contexts.flags.writeable = False
        return chunk


@dataclass(frozen=True)
class Window:
    """Which neighbours of a word count as its contexts, and how much."""

    radius: int
    symmetric: bool  # otherwise only the preceding words are context
    harmonic: bool  # a context word adds 1/distance, and otherwise 1

    def count(self, text: Ids, size: int, first: int, step: int) -> Entries:
        """Count the matrix rows first, first + step, ... in a text from `join_lines`."""
        distances = np.arange(1, self.radius + 1) if self.harmonic else np.ones(self.radius)
        weights = np.rint(_UNIT / distances).astype(np.int64)
        sides = np.array([-1, 1] if self.symmetric else [-1], np.int64)
        return Entries(*count_rows(text, size, first, step, weights, sides))

    def most_entries(self, counts: Counts, share: float = 1.0) -> int:
        """Bound the entries in a fraction of the corpus. Each neighbour adds at most one."""
        neighbours = self.radius * (2 if self.symmetric else 1)
        return int(np.minimum(counts * (share * neighbours), len(counts)).sum()) + 1


def join_lines(columns: Iterable[pa.ChunkedArray]) -> Ids:
    """Lay all lines end to end, with LINE_END before and after each."""
    pieces = [np.array([LINE_END], np.int32)]
    for lines in columns:
        offsets, words = Sentences.from_arrow(lines)
        pieces.append(np.insert(words, offsets[1:], LINE_END))
    return np.concatenate(pieces)


def to_table(entries: Entries) -> pa.Table:
    """Turn fixed-point sums into the rows that are stored."""
    counts = (entries.sums / _UNIT).astype(np.float32)
    return pa.table([entries.words, entries.contexts, counts], schema=SCHEMA)


def sample(entries: Entries, share: float) -> NDArray[np.bool_]:
    """Flag this fraction of the entries, in symmetric pairs, but never over half of a row."""
    words, contexts, _ = entries
    chosen = scramble(~np.maximum(words, contexts), np.minimum(words, contexts)) < share * 2.0**64
    in_row = np.bincount(words)
    loses_most = 2 * np.bincount(words[chosen], minlength=len(in_row)) > in_row
    return np.asarray(chosen & ~loses_most[words])


@dataclass(frozen=True)
class _Rows:
    """One task's work: every `step`-th row of the matrix of some of the text."""

    parts: Sequence[Part]
    first: int
    step: int


def _build_matrix(job: Job) -> Outcome:
    settings = job.settings.cooccurrence
    encoded = job.inputs[VOCABULARY]
    counts = Vocabulary.read(encoded.folder).counts
    window = _window(job.settings)
    most_entries = window.most_entries(counts)
    shards = max(
        min(_USUAL_SHARDS, math.ceil(most_entries / _SMALLEST_SHARD)),
        math.ceil(most_entries / _LARGEST_SHARD),
    )
    budget = int(settings.memory_mb * 2**20)
    counter = _Counter(
        encoded=encoded.folder,
        folder=job.folder,
        words=len(counts),
        window=window,
        sharding=Sharding.for_counts(counts, shards),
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
            len(tasks),
            shards,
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
        """Count some rows of the matrix, and send their partial sums to their shards."""
        text = self._text(tuple(rows.parts))
        return self.sharding.split(self.window.count(text, self.words, rows.first, rows.step))

    @cached_property
    def _text(self) -> Callable[[tuple[Part, ...]], Ids]:
        """Reads some files as one text, and keeps the last.

        Consecutive tasks read the same text. On the embedded engine, they share this cache.
        """
        read = partial(ChunkReader(self.encoded).read_column, name="words")
        return lru_cache(1)(lambda parts: join_lines(map(read, parts)))

    def write(self, shard: int, pieces: Iterable[Entries]) -> list[Part]:
        """Add up a shard's partial sums, and write its training and held-out entries."""
        summed = add_up(pieces, self.most_waiting)
        if not len(summed.sums):
            return []
        held = sample(summed, self.held_out_share)
        size = max(_SMALLEST_CHUNK, math.ceil(len(held) / _CHUNKS_A_SHARD))
        parts = []
        for use, chosen in (("examples", ~held), ("held_out", held)):
            table = to_table(summed.take(chosen))
            chunks = (table.slice(start, size) for start in range(0, len(table), size))
            stem = f"matrix/use={use}/shard-{shard:06d}"
            # The driver shares out the tokens, once it knows the size of every shard.
            parts += write_examples(self.folder, stem, Cooccurrences, chunks, use, tokens=0)
        return parts


COOCCURRENCE = Stage(
    name="cooccurrence",
    summary="Count the co-occurrence matrix.",
    run=_build_matrix,
    revision=3,
    settings=lambda _: ("model.window", "cooccurrence.symmetric", "cooccurrence.weights"),
    reads=lambda _: [VOCABULARY],
    chunks=Cooccurrences,
    disk=_disk,
    warm_up=lambda settings: _window(settings).count(join_lines([]), 1, 0, 1),
)

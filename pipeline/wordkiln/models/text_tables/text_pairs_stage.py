"""The stage `text_pairs`, and the examples that it stores: pairs of texts, as token ids.

It shuffles the pairs, so that a batch mixes the corpus.

Labelled rows with the same anchor meet in one bucket. Its mismatches there become the hard
negatives of its matches. All pairs with one anchor are held out, or none of them.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Ids
from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.pairs.labels import Role
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.phrases import final_files, final_stages
from wordkiln.corpus.stages.token_files import TokenFile
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.engines.buckets import by_bucket
from wordkiln.errors import InputError, NothingToLearnError
from wordkiln.models.text_tables.text_table import MOST_NEGATIVES, ContrastiveSettings
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import COMPRESSED
from wordkiln.storage.parts import Part
from wordkiln.text.hashing import hash_words, mix
from wordkiln.text.token_ids import Sentences, shuffle_words
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_TOKENS_A_BUCKET = 8 << 20
_CHUNKS = 256
_MOST_BATCHES_A_CHUNK = 8
_MOST_HELD_OUT = 5000  # rows


# `texts` has the anchor, the positive, and then any hard negatives. None is empty.
SCHEMA = pa.schema([("texts", pa.list_(pa.list_(pa.int32())))])


class TextPairs(NamedTuple):
    """A chunk of examples. Pair p has the texts offsets[p]:offsets[p + 1]."""

    offsets: Ids
    texts: Sentences

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, COMPRESSED

    @staticmethod
    def from_table(chunk: pa.Table) -> "TextPairs":
        pairs = chunk["texts"].combine_chunks()
        offsets = pairs.offsets.to_numpy()
        return TextPairs(offsets - offsets[0], Sentences.from_arrow(pairs.flatten()))

    @staticmethod
    def shuffled(
        chunks: Sequence["TextPairs"], word_counts: Counts, random: Generator
    ) -> list["TextPairs"]:
        mixed = shuffle_words([chunk.texts for chunk in chunks], random)
        return [chunk._replace(texts=texts) for chunk, texts in zip(chunks, mixed, strict=True)]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.texts.words)

    def renumbered(self, words: Ids, contexts: Ids) -> "TextPairs":
        return self._replace(texts=self.texts._replace(words=words.take(self.texts.words)))

    def to_table(self) -> pa.Table:
        pairs = pa.ListArray.from_arrays(self.offsets, self.texts.to_arrow())
        return pa.table([pairs], schema=SCHEMA)

    def batch(self, pairs: Counts) -> Sentences:
        """Return the anchors of some pairs, then their positives, and then all their negatives."""
        starts = self.offsets[pairs]
        counts = np.diff(self.offsets)[pairs] - 2
        negatives = np.repeat(starts + 2, counts) + places_within(counts)
        return self.texts.take(np.concatenate([starts, starts + 1, negatives]))


def hash_texts(texts: Sentences) -> Counts:
    """Hash each text. The order of its tokens does not count, as it does not for its vector."""
    low = mix(texts.words.astype(np.uint32) + np.uint32(1))
    both = low.astype(np.int64) | mix(~low).astype(np.int64) << 32
    return np.asarray(np.add.reduceat(both, texts.offsets[:-1]))


def places_within(sizes: NDArray[Any]) -> Counts:
    """Number the items of each group from 0: the sizes [2, 3] give [0, 1, 0, 1, 2]."""
    return np.asarray(np.arange(int(sizes.sum())) - np.repeat(np.cumsum(sizes) - sizes, sizes))


def _gather_pairs(job: Job) -> Outcome:
    settings = job.settings
    encoded = job.inputs[VOCABULARY]
    before = encoded.manifest.account
    batch = _batch_size(settings.model)
    buckets = math.ceil(VocabularyResult.of(encoded.manifest).tokens / _TOKENS_A_BUCKET)
    share = min(settings.vocabulary.held_out, _MOST_HELD_OUT / before.documents.kept)
    batches = min(max(1, before.documents.kept // (_CHUNKS * batch)), _MOST_BATCHES_A_CHUNK)
    shuffle = _Shuffle(
        encoded=encoded.folder,
        folder=job.folder,
        buckets=buckets,
        held_out_share=share,
        chunk_pairs=batches * batch,
    )
    files = list(enumerate(final_files(job)))
    results = job.engine.shuffle(shuffle.scatter, files, shuffle.write, buckets, "text pairs")
    counts = sum((bucket_counts for _, bucket_counts in results), Counter[str]())
    if counts["pairs_examples"] < 2:
        raise NothingToLearnError(
            f"{settings.input.name} has fewer than two pairs with a known word on both sides",
            "check its columns and labels, or lower vocabulary.min_count",
        )
    if unpaired := counts["mismatches_without_match"]:
        log.warning("text_pairs: skipped %d mismatches whose anchor has no match", unpaired)
    held = HeldOut(unit="tokens", known=counts["tokens_held_out"], unknown=counts["unknown"])
    summary = "pairs {pairs_examples:,}, hard negatives {negatives:,}, held out {pairs_held_out:,}"
    parts = [part for written, _ in results for part in written]
    result = WithHeldOut(held_out=held, **counts)
    return Outcome(
        summary.format_map(counts), parts, before.without_tokens(held_out=held.known), result
    )


@dataclass(frozen=True)
class _Shuffle:
    """The tasks on the two sides of the shuffle. A row of it is a text beside its anchor."""

    encoded: Location
    folder: Location
    buckets: int
    held_out_share: float
    chunk_pairs: int

    def scatter(self, task: tuple[int, TokenFile]) -> Iterator[tuple[int, pa.Table]]:
        """Send each positive or negative of a file of tokens, with its anchor, to a bucket."""
        number, file = task
        block = file.read()
        ids = Vocabulary.cached(self.encoded).ids_of(block.spellings)[block.lines.words]
        texts = block.lines._replace(words=ids).mask_words(ids >= 0)
        roles = block.positions["role"].to_numpy()
        rows = block.document_numbers()
        anchors = np.searchsorted(rows, rows)  # a row's first text, unless its anchor had no token
        filled = texts.lengths > 0
        partners = np.flatnonzero((roles >= Role.POSITIVE) & (roles[anchors] < Role.POSITIVE))
        partners = partners[filled[partners] & filled[anchors[partners]]]
        if not len(partners):
            return
        anchor = texts.take(anchors[partners])
        # Rows without labels go anywhere, so that a popular anchor fills no bucket.
        drawn = np.random.default_rng(number).integers(2**63, size=len(rows))[anchors[partners]]
        groups = np.where(
            roles[anchors[partners]] == Role.LABELLED_ANCHOR, hash_texts(anchor), drawn
        )
        # By spelling, because ids change with the corpus, and a warm start must hold out the same.
        spelled = block.lines._replace(
            words=hash_words(block.spellings).view(np.int32)[block.lines.words]
        )
        draws = hash_texts(spelled)[anchors[partners]].astype(np.uint32)
        columns = {
            "held_out": draws < self.held_out_share * 2.0**32,
            "group": groups,
            "role": roles[partners],
            "order": (number << 32) + partners,
            "anchor": anchor.to_arrow(),
            "text": texts.take(partners).to_arrow(),
            "unknown": (block.lines.lengths - texts.lengths)[[partners, anchors[partners]]].sum(
                axis=0
            ),
        }
        yield from by_bucket(pa.table(columns), groups % self.buckets)

    def write(self, bucket: int, pieces: Iterable[pa.Table]) -> tuple[list[Part], Counter[str]]:
        """Give each match of a bucket its hard negatives, and write the pairs in random order."""
        parts = list[Part]()
        counts = Counter[str]()
        random = np.random.default_rng(bucket)
        if not (tables := list(pieces)):
            return parts, counts
        rows = pa.concat_tables(tables).sort_by([(key, "ascending") for key in ("group", "order")])
        groups = rows["group"].to_numpy()
        is_match = rows["role"].to_numpy() == Role.POSITIVE
        counts["mismatches_without_match"] = int((~np.isin(groups, groups[is_match])).sum())
        # The anchor of row r is text r, and its other text is text len(rows) + r.
        texts = Sentences.from_arrow(
            pa.concat_arrays([*rows["anchor"].chunks, *rows["text"].chunks])
        )
        is_held = rows["held_out"].to_numpy()
        counts["unknown"] = int(rows["unknown"].to_numpy()[is_held & is_match].sum())
        for use, chosen in (("examples", ~is_held), ("held_out", is_held)):
            matches = random.permutation(np.flatnonzero(chosen & is_match))
            lists = _texts_of_pairs(matches, groups, np.flatnonzero(~is_match), random)
            pairs = TextPairs(lists.offsets, texts.take(lists.words))
            table = pairs.to_table()
            tokens = len(pairs.texts.words)
            edges = np.linspace(0, len(table), max(1, round(len(table) / self.chunk_pairs)) + 1)
            chunks = (table[start:stop] for start, stop in pairwise(edges.astype(int)))
            stem = f"{use}/part-{bucket:06d}"
            parts += write_examples(self.folder, stem, TextPairs, chunks, use, tokens=tokens)
            counts.update({f"pairs_{use}": len(matches), f"tokens_{use}": tokens})
            if use == "examples":
                counts["negatives"] += len(lists.words) - 2 * len(matches)
        return parts, counts


def _texts_of_pairs(
    matches: Counts, groups: Counts, mismatches: Counts, random: np.random.Generator
) -> Sentences:
    """Number each pair's texts. Of too many mismatches, it gets a random run."""
    first = np.searchsorted(groups[mismatches], groups[matches])
    available = np.searchsorted(groups[mismatches], groups[matches], "right") - first
    taken = np.minimum(available, MOST_NEGATIVES)
    start = random.integers(2**31, size=len(matches))
    within = (np.repeat(start, taken) + places_within(taken)) % np.repeat(available, taken)
    places = places_within(taken + 2)
    texts = np.repeat(matches, taken + 2)
    texts[places >= 2] = mismatches[np.repeat(first, taken) + within]
    texts[places >= 1] += len(groups)
    offsets = np.concatenate([[0], np.cumsum(taken + 2)])
    return Sentences(offsets.astype(np.int32), texts.astype(np.int32))


def _batch_size(model: ModelSettings) -> int:
    if not isinstance(model, ContrastiveSettings):
        cause = f"{model.kind} is not trained on pairs of texts"
        raise InputError(cause, "set model.kind to contrastive")
    return model.batch


def _reads(settings: Settings) -> list[Stage]:
    _batch_size(settings.model)  # refuses another model before any work
    return [*final_stages(settings), VOCABULARY]


TEXT_PAIRS = Stage(
    name="text_pairs",
    summary="Shuffle the pairs of texts, for a contrastive model.",
    run=_gather_pairs,
    revision=1,
    settings=lambda _: ("model.batch", "vocabulary.held_out"),
    reads=_reads,
    chunks=TextPairs,
    disk=lambda sizes: 3 * sizes.tokens,
)

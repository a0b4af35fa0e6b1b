"""Gathers the pairs of texts as token ids, and shuffles them, so that a batch mixes the corpus.

Labelled rows with the same anchor meet in one bucket. Its mismatches there become the hard
negatives of its matches. All pairs with one anchor are held out, or none of them.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.phrases import tokens_stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.corpus.text_pairs import Role
from wordkiln.engines.buckets import by_bucket
from wordkiln.errors import InputError, NothingToLearnError
from wordkiln.models.text_tables.settings import MOST_NEGATIVES, ContrastiveSettings
from wordkiln.models.text_tables.text_pairs import TextPairs, hash_texts, places_within
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part
from wordkiln.text.hashing import hash_words
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_TOKENS_A_BUCKET = 8 << 20
_CHUNKS, _MOST_BATCHES_A_CHUNK = 256, 8
_MOST_HELD_OUT = 5000  # rows


def _gather_pairs(job: Job) -> Outcome:
    settings, encoded = job.settings, job.inputs[VOCABULARY]
    before, batch = encoded.manifest.account, _batch(settings)
    buckets = math.ceil(VocabularyResult.of(encoded.manifest).tokens / _TOKENS_A_BUCKET)
    share = min(settings.vocabulary.held_out, _MOST_HELD_OUT / before.documents.kept)
    batches = min(max(1, before.documents.kept // (_CHUNKS * batch)), _MOST_BATCHES_A_CHUNK)
    shuffle = _Shuffle(encoded.folder, job.folder, buckets, share, batches * batch)
    files = list(enumerate(job.inputs[tokens_stage(settings)].files_for("tokens")))
    results = job.engine.shuffle(shuffle.scatter, files, shuffle.write, buckets, "text pairs")
    counts = sum((own for _, own in results), Counter[str]())
    if counts["pairs_examples"] < 2:
        raise NothingToLearnError(
            f"{settings.input.name} has fewer than two pairs with a known word on both sides",
            "check its columns and labels, or lower vocabulary.min_count",
        )
    if unpaired := counts["mismatches_without_match"]:
        log.warning("text_pairs: skipped %d mismatches whose anchor has no match", unpaired)
    held = HeldOut(unit="tokens", known=counts["tokens_held_out"], unknown=counts["unknown"])
    summary = "pairs {pairs_examples:,}, hard negatives {negatives:,}, held out {pairs_held_out:,}"
    parts, result = (
        [part for own, _ in results for part in own],
        WithHeldOut(held_out=held, **counts),
    )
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

    def scatter(self, task: tuple[int, Location]) -> Iterator[tuple[int, pa.Table]]:
        number, file = task
        block = TokenBlock.read(file)
        ids = Vocabulary.cached(self.encoded).ids_of(block.spellings)[block.lines.words]
        texts, roles = block.lines._replace(words=ids).mask_words(ids >= 0), block.positions["role"]
        roles, rows = roles.to_numpy(), block.document_numbers()
        anchors = np.searchsorted(rows, rows)  # a row's first text, unless its anchor had no token
        filled = texts.lengths > 0
        own = np.flatnonzero((roles >= Role.POSITIVE) & (roles[anchors] < Role.POSITIVE))
        if not len(own := own[filled[own] & filled[anchors[own]]]):
            return
        anchor = texts.take(anchors[own])
        # Rows without labels go anywhere, so that a popular anchor fills no bucket.
        drawn = np.random.default_rng(number).integers(2**63, size=len(rows))[anchors[own]]
        groups = np.where(roles[anchors[own]] == Role.LABELLED_ANCHOR, hash_texts(anchor), drawn)
        # By spelling, because ids change with the corpus, and a warm start must hold out the same.
        spelled = block.lines._replace(
            words=hash_words(block.spellings).view(np.int32)[block.lines.words]
        )
        draws = hash_texts(spelled)[anchors[own]].astype(np.uint32)
        columns = {
            "held_out": draws < self.held_out_share * 2.0**32,
            "group": groups,
            "role": roles[own],
            "order": (number << 32) + own,
            "anchor": anchor.to_arrow(),
            "text": texts.take(own).to_arrow(),
            "unknown": (block.lines.lengths - texts.lengths)[[own, anchors[own]]].sum(axis=0),
        }
        yield from by_bucket(pa.table(columns), groups % self.buckets)

    def write(self, bucket: int, pieces: Iterable[pa.Table]) -> tuple[list[Part], Counter[str]]:
        parts, counts, random = list[Part](), Counter[str](), np.random.default_rng(bucket)
        if not (tables := list(pieces)):
            return parts, counts
        rows = pa.concat_tables(tables).sort_by([(key, "ascending") for key in ("group", "order")])
        groups, is_match = rows["group"].to_numpy(), rows["role"].to_numpy() == Role.POSITIVE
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
            table, tokens = pairs.to_table(), len(pairs.texts.words)
            edges = np.linspace(0, len(table), max(1, round(len(table) / self.chunk_pairs)) + 1)
            chunks = (table[start:stop] for start, stop in pairwise(edges.astype(int)))
            stem = f"{use}/part-{bucket:06d}"
            parts += write_examples(self.folder, stem, TextPairs, chunks, use, tokens=tokens)
            counts.update({f"pairs_{use}": len(matches), f"tokens_{use}": tokens})
            counts["negatives"] += (len(lists.words) - 2 * len(matches)) * (use == "examples")
        return parts, counts


def _texts_of_pairs(
    matches: Counts, groups: Counts, mismatches: Counts, random: np.random.Generator
) -> Sentences:
    """Number each pair's texts. Of too many mismatches, it gets a random run."""
    first = np.searchsorted(groups[mismatches], groups[matches])
    available = np.searchsorted(groups[mismatches], groups[matches], "right") - first
    taken, start = np.minimum(available, MOST_NEGATIVES), random.integers(2**31, size=len(matches))
    within = (np.repeat(start, taken) + places_within(taken)) % np.repeat(available, taken)
    places, texts = places_within(taken + 2), np.repeat(matches, taken + 2)
    texts[places >= 2] = mismatches[np.repeat(first, taken) + within]
    texts[places >= 1] += len(groups)
    offsets = np.concatenate([[0], np.cumsum(taken + 2)])
    return Sentences(offsets.astype(np.int32), texts.astype(np.int32))


def _batch(settings: Settings) -> int:
    if not isinstance(settings.model, ContrastiveSettings):
        cause = f"{settings.model.kind} is not trained on pairs of texts"
        raise InputError(cause, "set model.kind to contrastive")
    return settings.model.batch


def _reads(settings: Settings) -> list[Stage]:
    _batch(settings)
    return [tokens_stage(settings), VOCABULARY]


TEXT_PAIRS = Stage(
    name="text_pairs",
    summary="Shuffle the pairs of texts, for a contrastive model.",
    run=_gather_pairs,
    revision=1,
    settings=lambda _: ("model.batch", "vocabulary.held_out"),
    reads=_reads,
    chunks=TextPairs,
    defaults={"model.kind": "contrastive"},
    disk=lambda sizes: 3 * sizes.tokens,
)

"""What the tests on items share: their lines as rows, and the ranks in proposed lists."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.storage.manifest import Manifest
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.lexicon import Lexicon

LONGEST_LINE = 1000  # items; a longer one is cut into several
MOST_ITEMS = 200_000  # of a test; each costs a search of the whole catalogue
_ID_FACTOR = 1_000_000_007


def read_lines(lexicon: Lexicon, blocks: Sequence[pa.Array], catalog: int) -> Sentences:
    """Return the rows of each line's items, with -1 for an unknown one. A large test is sampled."""
    by_block = []
    for texts in blocks:
        block = lexicon.analyser.block(texts)
        rows = lexicon.rows(block.spellings.to_pylist()).astype(np.int32)
        rows[rows >= catalog] = -1
        by_block.append(Sentences(block.lines.offsets, rows[block.lines.words]).to_arrow())
    lines = Sentences.from_arrow(pa.concat_arrays(by_block)).cut(LONGEST_LINE)
    return lines.take(
        np.arange(0, len(lines.lengths), math.ceil(len(lines.words) / MOST_ITEMS) or 1)
    )


def line_of(lines: Sentences, places: Counts) -> Counts:
    return np.searchsorted(lines.offsets, places, "right") - 1


def name_places(lines: Sentences, places: Counts) -> Counts:
    """Name each item by its line, its place and the line's length, in which models may differ."""
    line = line_of(lines, places)
    within = places - lines.offsets[line]
    return np.asarray((line * _ID_FACTOR + lines.lengths[line]) * _ID_FACTOR + within)


def stretches(items: Counts, starts: Counts, ends: Counts) -> Sentences:
    """Return items[start:end] for each start and end."""
    offsets = np.concatenate([[0], np.cumsum(ends - starts)]).astype(np.int32)
    places = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], ends - starts)
    return Sentences(offsets, items[places].astype(np.int32))


def joined(batches: Sequence[Sentences]) -> Sentences:
    return Sentences.from_arrow(pa.concat_arrays([lists.to_arrow() for lists in batches]))


class Ranked(NamedTuple):
    lists: Sentences  # one for each question
    ranks: Counts  # of the wanted item in each, from 1; 0 for a miss

    @staticmethod
    def of(lists: Sentences, wanted: Counts) -> "Ranked":
        owners = lists.owners
        hits = np.flatnonzero(lists.words == wanted[owners])
        ranks = np.zeros(len(wanted), np.int64)
        ranks[owners[hits]] = hits - lists.offsets[owners[hits]] + 1
        return Ranked(lists, ranks)

    def measure(self, places: Counts, catalog: int, total: int) -> dict[str, float]:
        """Score some of the questions. With one right item, the ideal DCG is 1."""
        ranks = self.ranks[places][self.ranks[places] > 0]
        return {
            "recall": len(ranks) / len(places),
            "recall_overall": len(ranks) / total,  # it does not rise when a model knows fewer items
            "mrr": float((1 / ranks).sum() / len(places)),
            "ndcg": float((1 / np.log2(ranks + 1)).sum() / len(places)),
            "catalog_coverage": len(np.unique(self.lists.take(places).words)) / catalog,
        }


def training_lines(lexicon: Lexicon, catalog: int, most_tokens: int) -> Iterator[Sentences]:
    """Yield the lines that a version was trained on, with `catalog` for an unknown item.

    Stages may be deleted at any time. That raises `FileNotFoundError` or `DamagedError`, and so do
    lines that are too many.
    """
    folder = lexicon.provenance and lexicon.provenance.encoded
    manifest = Manifest.read(folder) if folder else None
    parts = [p for p in manifest.parts if p.use in ("examples", "held_out")] if manifest else []
    if not (folder and manifest and parts) or manifest.counts["tokens"] > most_tokens:
        raise FileNotFoundError
    for part in parts:
        chunks = Examples(folder, SentenceChunk).read([part])
        lines = joined([chunk.all_words(catalog) for chunk in chunks])
        yield Sentences(lines.offsets, np.minimum(lines.words, catalog))

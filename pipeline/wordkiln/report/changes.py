"""What differs between the vectors of a report and the earlier ones."""

from typing import Any, NamedTuple

import numpy as np

from wordkiln.evaluation.change import (
    find_movers,
    measure_change,
    rows_missing_in,
    vocabulary_change,
)
from wordkiln.report.lookup import neighbours_of, words_searched
from wordkiln.report.subject import Origin, Subject
from wordkiln.vectors.embeddings import Embeddings, lexicon_of
from wordkiln.vectors.pooling import token_shares

_WIDEST = 2048  # dimensions; measuring drift takes time cubic in this
_WORDS_SHOWN = 12
_MOVERS = 6
_NEIGHBOURS = 5
# Rare words come and go by chance, so a loss is notable only beyond one of these shares.
_SHARE_OF_WORDS = 0.5
_SHARE_OF_TOKENS = 0.2


class Lost(NamedTuple):
    lost: int
    total: int
    unit: str


def notable_losses(old: Subject, new: Subject, unit: str) -> list[Lost]:
    losses = []
    missing = rows_missing_in(new.vectors, old.vectors)
    shares = token_shares(lexicon_of(old.vectors))
    of_tokens = shares[missing[missing < len(shares)]].sum() / shares.sum()
    if len(missing) > _SHARE_OF_WORDS * len(old.vectors) or of_tokens > _SHARE_OF_TOKENS:
        losses.append(Lost(len(missing), len(old.vectors), unit))
    if new.labels and (labels := old.labels - new.labels):
        losses.append(Lost(len(labels), len(old.labels), "label"))
    return losses


def changed_settings(old: Origin, new: Origin) -> list[tuple[str, Any, Any]]:
    """A setting that a side lacks belongs to another model or release."""
    before, after = (old.settings, new.settings) if old.lineage.used else (old.given, new.given)
    return [
        (name, before[name], value)
        for name, value in after.items()
        if before.get(name, value) != value
    ]


def changed_files(old: Origin, new: Origin) -> dict[str, list[str]]:
    changes = new.lineage.listing.changes_since(old.lineage.listing)
    return {how: changes[how] for how in ("added", "changed", "removed") if changes[how]}


def drift(old: Embeddings, new: Embeddings) -> dict[str, Any] | None:
    if max(old.dim, new.dim) > _WIDEST:
        return None
    searched = min(words_searched(old), words_searched(new))
    movers = [
        mover
        for mover in find_movers(old, new, _MOVERS)
        if all(_row(side, mover["word"]) < words_searched(side) for side in (old, new))
    ]
    for side, vectors in (("before", old), ("after", new)):
        rows = np.array([_row(vectors, mover["word"]) for mover in movers], np.int64)
        nearest, _ = neighbours_of(vectors, rows, _NEIGHBOURS)
        for mover, own in zip(movers, nearest.tolist(), strict=True):
            mover[side] = [vectors.words[row] for row in own]
    is_limited = any(words_searched(side) < len(side) for side in (old, new))
    return {
        "change": measure_change(new, old),
        "vocabulary": vocabulary_change(old, new, _WORDS_SHOWN),
        "movers": movers,
        "limit": searched if is_limited else None,
    }


def _row(vectors: Embeddings, word: str) -> int:
    return int(lexicon_of(vectors).rows([word])[0])

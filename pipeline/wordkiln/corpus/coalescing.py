"""Joins small pieces of input, because a batch tokenizes each of its distinct words once."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TypeVar

from wordkiln.watchdog import stop_if_cancelled

Piece = TypeVar("Piece")


def join_pieces(
    pieces: Iterable[Piece], kind: Callable[[Piece], object], share: Callable[[Piece], float]
) -> Iterator[list[Piece]]:
    """Group consecutive pieces of the same kind, until their shares of a batch add up to 1."""
    for _, alike in groupby(pieces, kind):
        batch, filled = [], 0.0
        for piece in alike:
            stop_if_cancelled()  # one task may read a whole archive
            batch.append(piece)
            filled += share(piece)
            if filled >= 1:
                yield batch
                batch, filled = [], 0.0
        if batch:
            yield batch

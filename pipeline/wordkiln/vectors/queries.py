"""Turns the arguments of a query, such as `king - man + woman`, into a vector and rows."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.errors import InputError
from wordkiln.text.token_ids import Sentences
from wordkiln.text.tokenizers import lower
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import Filter, unit_rows

log = logging.getLogger(__name__)

Word = str | int
Words = Word | Iterable[Word]
Terms = Word | Floats | Iterable[Word | Floats]

_SIGNS = {"+": 1, "-": -1, "−": -1}


class Query(NamedTuple):
    vector: Floats
    rows: list[int]  # of its words, which are left out of the result

    def checked(self) -> "Query":
        if len(self.rows) != 1 and not self.vector.any():
            raise InputError("the query is a vector of zeros, which has no neighbours")
        return self


@dataclass(frozen=True)
class QueryParser:
    """Reads queries for one set of vectors."""

    lexicon: Lexicon
    vector_of: Callable[[Any], Floats]  # it raises `UnknownWordError`
    dim: int
    composes: bool  # whether any spelling has a vector

    def parse(self, query: object) -> Query:
        """Read a word, an id, a vector or a list of those. A string may be a sum of words."""
        if isinstance(query, str):
            is_word = query in self.lexicon or lower(query) in self.lexicon
            return self.add_up([(1, query)] if is_word else parse_terms(query))
        if isinstance(query, int | np.integer):
            return self.add_up([(1, int(query))])
        if isinstance(query, Iterable) and not isinstance(query, bytes | Mapping):
            items = list(query)
            if not self._is_vector(items):
                return self.add_up([(1, item) for item in items])
        return Query(self._as_vector(query), [])

    def _is_vector(self, items: list[Any]) -> bool:
        """Whole numbers are the ids of items, unless they can only be a vector."""
        if all(isinstance(item, int | np.integer) for item in items):
            return len(items) == self.dim and not all(item in self.lexicon for item in items)
        return all(isinstance(item, int | float | np.number) for item in items)

    def literal(self, query: object) -> Query:
        """Read one of many queries. A string is always one word."""
        if not isinstance(query, Mapping):
            return self.add_up([(1, query)])
        if not query.keys() <= {"positive", "negative"}:
            raise InputError(f"a query's keys are positive and negative, not {[*query]!r:.60}")
        return self.add_up(signed(**query))

    def add_up(self, terms: list[tuple[int, Any]]) -> Query:
        """Sum the unit vectors of some words and vectors, each with its sign."""
        if not terms:
            raise InputError("the query is empty", "give a word, or positive and negative words")
        vectors = []
        rows = []
        for _, term in terms:
            if not isinstance(term, str | int | np.integer):
                vectors.append(self._as_vector(term))
                continue
            if isinstance(term, str) and term not in self.lexicon:
                term = self.lexicon.spelling(term, self.composes)
            vectors.append(self.vector_of(term))
            if (row := self.lexicon.row(term)) is not None:
                rows.append(row)
            elif not vectors[-1].any():
                raise self.lexicon.unknown_word(term, composed=True)
        signs = np.array([sign for sign, _ in terms], np.float32)
        return Query(signs @ unit_rows(np.array(vectors)), rows)

    def _as_vector(self, query: object) -> Floats:
        vector = np.asarray(query)
        if vector.dtype.kind not in "fi" or vector.shape != (self.dim,):
            raise InputError(
                f"expected a word, a sum such as 'king - man', or a vector of {self.dim} numbers, "
                f"not {query!r:.40}",
            )
        if not np.isfinite(vector).all():
            raise InputError("the query's vector holds NaN or an infinity")
        return vector.astype(np.float32)


def parse_terms(text: str) -> list[tuple[int, str]]:
    """Split a sum of words into (sign, word) pairs."""
    if not text.strip():
        return [(1, text)]
    # A sign stands apart, or touches only the word after it. Hyphens within a word stay.
    pieces = re.split(r"(?:^|\s+)([-+−])\s*", text.strip())
    if len(pieces) == 1 and "+" in text.strip("+"):  # king-man+woman
        pieces = re.split(r"([-+−])\s*", text.strip())
    pieces = ["+", *pieces] if pieces[0] else pieces[1:]
    if not all(pieces):
        raise InputError(f"{text!r} has a sign without a word", "write it like king - man + woman")
    return [(_SIGNS[sign], word) for sign, word in zip(pieces[::2], pieces[1::2], strict=True)]


def signed(positive: Terms = (), negative: Terms = ()) -> list[tuple[int, Any]]:
    return [(1, term) for term in _listed(positive)] + [(-1, term) for term in _listed(negative)]


def as_sentences(rows: list[list[int]]) -> Sentences:
    """Join the rows of some queries. For a few, this is many times as fast as `Sentences.of`."""
    offsets = np.array([0, *accumulate(map(len, rows))], np.int32)
    return Sentences(offsets, np.array(list(chain.from_iterable(rows)), np.int32))


def item_names(items: Words | None) -> list[str]:
    """Return one item, or several, as a list of valid strings."""
    if hasattr(items, "columns"):
        raise InputError("expected items, such as one column of a table, not a whole table")
    listed = [] if items is None else _listed(items)
    listed = [
        int(item) if isinstance(item, float) and item.is_integer() else item for item in listed
    ]
    for item in listed:
        if not isinstance(item, str | int | np.integer) or isinstance(item, bool):
            raise InputError(f"an item should be a string or an integer, not {item!r:.40}")
    return [str(item).encode(errors="replace").decode() for item in listed]


def make_filter(lexicon: Lexicon, exclude: Words, candidates: Words | None) -> Filter:
    """Find the rows that a result may hold. Unknown words are ignored: a catalogue has some."""
    excluded = _known_rows(lexicon, item_names(exclude))
    if candidates is None:
        return Filter(excluded)
    names = item_names(candidates)
    rows = _known_rows(lexicon, names)
    if names and not len(rows):
        log.warning("none of the candidates is in the vocabulary; the first is %.60r", names[0])
    return Filter(excluded, rows)


def _known_rows(lexicon: Lexicon, names: list[str]) -> Counts:
    if not names:
        return np.zeros(0, np.int64)
    rows = lexicon.item_rows(names)
    return np.unique(rows[rows >= 0])


def _listed(terms: object) -> list[Any]:
    is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind == "f"
    is_one = is_vector or isinstance(terms, str | bytes) or not isinstance(terms, Iterable)
    return [terms] if is_one else list(terms)  # type: ignore[call-overload]

"""Turns the arguments of a query into vectors and rows."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.errors import InputError
from wordkiln.text.analyser import to_arrow
from wordkiln.text.tokenizers import lower
from wordkiln.vectors.expressions import parse_terms
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.ranking import Filter
from wordkiln.vectors.text_vectors import Pooling, embed_tokenized
from wordkiln.vectors.word_vectors import WordVectors

log = logging.getLogger(__name__)

Word = str | int
Words = Word | Iterable[Word]
Terms = Word | Floats | Iterable[Word | Floats]


class Query(NamedTuple):
    vector: Floats
    rows: list[int]  # of its words, which are left out of the result

    def checked(self) -> "Query":
        if len(self.rows) != 1 and not self.vector.any():
            raise InputError("the query is a vector of zeros, which has no neighbours")
        return self


def row_of(record: WordVectors, word: object) -> int | None:
    if not isinstance(word, str | int | np.integer):
        return None
    rows, spelling = record.rows, str(word)
    row: int | None = rows.get(spelling, rows.get(unicodedata.normalize("NFC", spelling)))
    return row


def vector_of(record: WordVectors, word: object) -> Floats:
    if (row := row_of(record, word)) is not None:
        return np.array(record.vectors[row])
    if record.analyser.pieces and isinstance(word, str):
        texts = to_arrow([word.encode(errors="replace").decode()])
        vectors, known = embed_tokenized(record, texts, Pooling())
        if known[0]:
            return np.asarray(vectors[0])
    elif (subwords := record.subwords) and isinstance(word, str):
        return np.asarray(subwords.compose([word.encode(errors="replace").decode()])[0])
    raise record.unknown_word(word)


def parse_query(record: WordVectors, query: object) -> Query:
    """A string may be a sum of words, unless it is a word itself."""
    if isinstance(query, str):
        is_word = any(row_of(record, each) is not None for each in (query, lower(query)))
        return add_up(record, [(1, query)] if is_word else parse_terms(query))
    if isinstance(query, int | np.integer):
        return add_up(record, [(1, int(query))])
    return Query(_as_vector(record, query), [])


def signed(positive: Terms = (), negative: Terms = ()) -> list[tuple[int, Any]]:
    return [*((1, each) for each in _listed(positive)), *((-1, each) for each in _listed(negative))]


def literal_query(record: WordVectors, query: object) -> Query:
    """One of many queries. A string is always one word."""
    if not isinstance(query, Mapping):
        return add_up(record, [(1, query)])
    if not query.keys() <= {"positive", "negative"}:
        raise InputError(f"a query's keys are positive and negative, not {[*query]!r:.60}")
    return add_up(record, signed(**query))


def add_up(record: WordVectors, terms: list[tuple[int, Any]]) -> Query:
    """The sum of the unit vectors of some words and vectors, each with its sign."""
    if not terms:
        raise InputError("the query is empty", "give a word, or positive and negative words")
    vectors, rows = [], []
    for _, term in terms:
        if not isinstance(term, str | int | np.integer):
            vectors.append(_as_vector(record, term))
            continue
        if isinstance(term, str) and row_of(record, term) is None:
            term = record.spelling_of(term)
        vectors.append(vector_of(record, term))
        if (row := row_of(record, term)) is not None:
            rows.append(row)
        elif not vectors[-1].any():
            raise record.unknown_word(term, composed=True)
    return Query(
        np.array([sign for sign, _ in terms], np.float32) @ unit_rows(np.stack(vectors)), rows
    )


def item_names(items: Words | None) -> list[str]:
    if hasattr(items, "columns"):
        raise InputError("expected items, such as one column of a table, not a whole table")
    listed = [] if items is None else _listed(items)
    for item in listed:
        if not isinstance(item, str | int | np.integer) or isinstance(item, bool):
            raise InputError(f"an item should be a string or an integer, not {item!r:.40}")
    return [str(item).encode(errors="replace").decode() for item in listed]


def rows_of_items(record: WordVectors, names: list[str]) -> Counts:
    """The row of each item, or -1. An unknown one is also tried as the corpus would spell it."""
    rows = record.rows_of(names)
    # The tokenizer is slow, and would leave most ids as they are.
    may_change = [at for at in np.flatnonzero(rows < 0) if not _is_plain(names[at], record)]
    if len(unknown := np.array(may_change, np.int64)):
        block = record.analyser.block(to_arrow([names[at]] for at in unknown))
        found = record.rows_of(block.spellings.to_pylist())[block.lines.words]
        firsts, is_whole = found[block.lines.offsets[:-1]], block.lines.lengths == 1
        rows[unknown[block.positions["line"].to_numpy()]] = np.where(is_whole, firsts, -1)
    return rows


def _is_plain(name: str, record: WordVectors) -> bool:
    return name.isascii() and (not record.analyser.settings.lowercase or name == name.lower())


def make_filter(record: WordVectors, exclude: Words, candidates: Words | None) -> Filter:
    """Unknown words are ignored, as a catalogue always has some."""

    def known(names: list[str]) -> Counts:
        rows = rows_of_items(record, names)
        return np.unique(rows[rows >= 0])

    excluded = known(item_names(exclude))
    if candidates is None:
        return Filter(excluded)
    if not len(rows := known(names := item_names(candidates))) and names:
        log.warning("none of the candidates is in the vocabulary; the first is %.60r", names[0])
    return Filter(excluded, rows)


def _listed(terms: object) -> list[Any]:
    is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind == "f"
    is_one = is_vector or isinstance(terms, str | bytes) or not isinstance(terms, Iterable)
    return [terms] if is_one else list(terms)  # type: ignore[call-overload]


def _as_vector(record: WordVectors, query: object) -> Floats:
    vector = np.asarray(query)
    if vector.dtype.kind not in "fi" or vector.shape != (record.dim,):
        raise InputError(
            f"expected a word, a sum such as 'king - man', or a vector of {record.dim} numbers, "
            f"not {query!r:.40}",
            "give a list of words as positive=" if vector.dtype.kind in "Ui" else "",
        )
    if not np.isfinite(vector).all():
        raise InputError("the query's vector holds NaN or an infinity")
    return vector.astype(np.float32)

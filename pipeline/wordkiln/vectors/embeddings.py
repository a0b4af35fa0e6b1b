"""`wordkiln.Embeddings`, the public view of a `WordVectors` record."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import cast, overload

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.config.value_types import Weighting
from wordkiln.errors import InputError, UnknownWordError
from wordkiln.storage.location import Address
from wordkiln.text.analyser import Text, require_texts
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.formats.destination import open_destination
from wordkiln.vectors.neighbours import nearest, row_norms, unit_rows
from wordkiln.vectors.prediction import DECAY, require_decay
from wordkiln.vectors.queries import (
    Query,
    Terms,
    Words,
    add_up,
    item_names,
    literal_query,
    make_filter,
    parse_query,
    row_of,
    rows_of_items,
    signed,
    vector_of,
)
from wordkiln.vectors.ranking import Filter, rank
from wordkiln.vectors.read_only import read_only_view, read_only_words
from wordkiln.vectors.text_vectors import Pooling, Unknown, embed_listed, embed_texts
from wordkiln.vectors.word_vectors import WordVectors

Ranked = list[tuple[str, float]]


class Embeddings:
    """Word vectors, as `wordkiln.load` returns them. They never change.

    The constructor copies the words and the matrix.
    """

    def __init__(self, words: Sequence[str], vectors: Floats) -> None:
        self._record = WordVectors(
            [str(word) for word in words], np.array(vectors, np.float32, order="C")
        )
        if self.vectors.ndim != 2 or len(self.vectors) != len(self):
            raise InputError(
                f"{len(self)} words need a matrix of as many rows, "
                f"not of shape {self.vectors.shape}"
            )

    @property
    def words(self) -> list[str]:
        """The words, most frequent first. The list is read-only."""
        return cast(list[str], self._words)

    @property
    def vectors(self) -> Floats:
        """A read-only float32 matrix with a row for each word."""
        return read_only_view(self._record.vectors)

    def __len__(self) -> int:
        return len(self._record)

    def __iter__(self) -> Iterator[str]:
        return iter(self._record.words)

    def __contains__(self, word: object) -> bool:
        return row_of(self._record, word) is not None

    def __getitem__(self, word: str | int) -> Floats:
        """A copy of the word's vector. fastText, WordPiece and `elmo` also compose new ones.

        An integer is an item's id, never a position. Raises `UnknownWordError`, a `KeyError`.
        """
        return vector_of(self._record, word)

    def __repr__(self) -> str:
        return f"<Embeddings of {len(self):,} words in {self.vectors.shape[1]} dimensions>"

    def similarity(self, one: str | int | Floats, other: str | int | Floats) -> float:
        """The cosine between two words, sums of words or vectors."""
        both = np.stack([parse_query(self._record, each).vector for each in (one, other)])
        return float(both[0] @ both[1] / np.prod(row_norms(both)))

    def most_similar(
        self,
        query: str | int | Floats | None = None,
        topn: int = 10,
        *,
        positive: Terms = (),
        negative: Terms = (),
        exclude: Words = (),
        candidates: Words | None = None,
    ) -> Ranked:
        """The `topn` other words with the highest cosine, best first.

        Args:
            query: A word, a vector, or a sum of unit vectors such as `"king - man + woman"`.
                A word that is unknown as it is spelled is first normalised as the corpus was.
            positive: Words or vectors whose unit vectors are added. A sign is part of the word.
            negative: Those that are subtracted.
            exclude: Words to leave out of the result.
            candidates: The only words that the result may hold.
        """
        record, terms = self._record, signed(positive, negative)
        parts = [] if query is None else [parse_query(record, query)]
        parts += [add_up(record, terms)] if terms or not parts else []
        rows = [row for each in parts for row in each.rows]
        total = Query(np.sum([each.vector for each in parts], axis=0), rows)
        return self._nearest(total, topn, make_filter(record, exclude, candidates))

    def most_similar_many(
        self,
        queries: Iterable[str | int | Floats | Mapping[str, Terms]],
        topn: int = 10,
        *,
        exclude: Words = (),
        candidates: Words | None = None,
    ) -> list[Ranked]:
        """`most_similar` for each query, by matrix products.

        Args:
            queries: Each is one word, a vector, or a dictionary with `positive` and `negative`.
        """
        if isinstance(queries, str | Mapping) or not isinstance(queries, Iterable):
            raise InputError(f"expected a list of queries, not {queries!r:.40}")
        asked = [literal_query(self._record, each) for each in queries]
        return self._nearest_of_each(asked, topn, make_filter(self._record, exclude, candidates))

    def analogy(self, a: str | int, b: str | int, c: str | int, topn: int = 10) -> Ranked:
        """`a` is to `b` as `c` is to which words? That is `most_similar("b - a + c")`."""
        return self._nearest(add_up(self._record, [(-1, a), (1, b), (1, c)]), topn, Filter())

    def recommend(
        self,
        items: Words,
        topn: int = 10,
        *,
        exclude: Words = (),
        candidates: Words | None = None,
        decay: float = DECAY,
    ) -> Ranked:
        """The `topn` other items that the model most expects next, with their scores, best first.

        A score is a log probability plus a constant, which is the same for all items of one call.

        Args:
            items: One item, or a history with the latest item last. Unknown items are skipped.
            exclude: More items to leave out of the result.
            candidates: The only items that the result may hold.
            decay: Scores are a weighted mean over the history, in which each item has this
                fraction of the next one's weight. 1 weights all alike, and 0 uses only the last.
                An `elmo` model reads the history in order, and ignores this.

        Raises:
            UnknownWordError: None of the items is known.
            InputError: The model has no output rows, or they did not come with the vectors.
        """
        require_decay(decay)
        record, names = self._record, item_names(items)
        predictor, rows = record.predictor, rows_of_items(record, names)
        if not names:
            raise InputError("there is no item to recommend for", "`words` lists the most popular")
        if not len(known := rows[(rows >= 0) & (rows < len(predictor.outputs))]):
            if rows[-1] >= 0:
                raise UnknownWordError(f"{names[-1]!r} has only a pretrained vector")
            raise record.unknown_word(names[-1])
        allowed = make_filter(record, exclude, candidates)
        return self._named(*predictor.recommend(Sentences.of([known]), topn, allowed, decay))[0]

    def prediction_vectors(self) -> tuple["Embeddings", "Embeddings"]:
        """Query vectors and item vectors, whose inner products are the scores of `recommend`.

        Both have one more dimension than the model. Put the item vectors in a vector index.
        """
        predictor = self._record.predictor
        words = self._record.words[: len(predictor.outputs)]
        queries = as_embeddings(WordVectors(words, predictor.item_queries()))
        return queries, as_embeddings(WordVectors(words, predictor.outputs))

    def tokenize(self, text: Text) -> list[str]:
        """Split a text as the corpus was split, with its phrases joined.

        A standalone vectors file does not record its tokenizer. The text is then split at white
        space, and a piece that is not a known word, even in lower case, is split into words.
        """
        return self._record.analyser.tokens(text)

    @overload
    def embed(  # type: ignore[overload-overlap]
        self,
        texts: str,
        weighting: Weighting = "mean",
        *,
        unknown: Unknown = "skip",
        normalize: bool = False,
    ) -> Floats | None: ...

    @overload
    def embed(
        self,
        texts: Iterable[Text | None],
        weighting: Weighting = "mean",
        *,
        unknown: Unknown = "skip",
        normalize: bool = False,
    ) -> Floats: ...

    def embed(
        self,
        texts: str | Iterable[Text | None],
        weighting: Weighting = "mean",
        *,
        unknown: Unknown = "skip",
        normalize: bool = False,
    ) -> Floats | None:
        """A vector for each text: a weighted mean of its known words' vectors.

        Args:
            texts: Strings, which are split as `tokenize` does, or lists of tokens.
            weighting: `mean`, `tfidf` or `sif`.
            unknown: With `zero`, an unknown word counts as a vector of zeros, as in Spark ML.
            normalize: Scale each vector to unit length.

        Returns:
            A float32 matrix with a row a text, and zeros for a text with no known word. For a
            single string, its vector, or None in place of those zeros if unknown words are skipped.
        """
        pooling = Pooling(weighting, unknown, normalize)
        if isinstance(texts, str):
            vectors, known = embed_listed(self._record, [texts], pooling)
            return np.asarray(vectors[0]) if known[0] else None
        return embed_texts(self._record, require_texts(texts), pooling)

    def save(
        self,
        path: Address,
        format: str | None = None,
        *,
        overwrite: bool = False,
        normalize: bool = False,
    ) -> None:
        """Write the vectors in one of `export.formats`. By default the extension chooses it.

        With `normalize`, they are written at unit length.
        """
        write = open_destination(path, format, overwrite)
        write(self._record.normalized() if normalize else self._record)

    def _nearest(self, query: Query, topn: int, allowed: Filter) -> Ranked:
        vector, skip = query.checked().vector, [*query.rows, *allowed.excluded]
        if allowed.candidates is not None:
            return self._nearest_of_each([query], topn, allowed)[0]
        found = nearest(self.vectors, self._norms, vector, topn, skip)
        return [(self._record.words[row], cosine) for row, cosine in found]

    def _nearest_of_each(self, asked: list[Query], topn: int, allowed: Filter) -> list[Ranked]:
        vectors = np.array([each.checked().vector for each in asked], np.float32)
        unit = unit_rows(vectors.reshape(len(asked), self._record.dim))
        given = Sentences.of([each.rows for each in asked])
        return self._named(*rank(unit, self.vectors, topn, given, allowed, unit_rows))

    def _named(self, found: Sentences, scores: Floats) -> list[Ranked]:
        words = map(self._record.words.__getitem__, found.words)
        pairs = [*zip(words, scores.tolist(), strict=True)]
        return [pairs[start:end] for start, end in pairwise(found.offsets)]

    @cached_property
    def _words(self) -> Sequence[str]:
        return read_only_words(self._record.words)

    @cached_property
    def _norms(self) -> Floats:
        return row_norms(self.vectors)


def as_embeddings(record: WordVectors) -> Embeddings:
    embeddings = Embeddings([], record.vectors[:0])
    embeddings._record = replace(record, contextual=None) if record.contextual else record
    return embeddings


def as_record(embeddings: Embeddings) -> WordVectors:
    return embeddings._record

"""`wordkiln.Embeddings`, the one class of word vectors.

It joins three parts: a `Lexicon` finds rows, a matrix holds them, and a `Serving` has what the
model's family adds. The functions at the end give the rest of the package those parts, so that the
class itself shows users only what the manual does.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from wordkiln import extras
from wordkiln.arrays import Floats
from wordkiln.config.value_types import Precision, Weighting
from wordkiln.errors import InputError
from wordkiln.storage.location import Address
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.analyser import Text, require_texts, to_arrow
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.writing import open_destination
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import Filter, rank, row_norms
from wordkiln.vectors.pooling import Pooling, Unknown
from wordkiln.vectors.precision import CompactRows, Matrix, precision_of
from wordkiln.vectors.queries import (
    Query,
    QueryParser,
    Terms,
    Words,
    as_sentences,
    make_filter,
    signed,
)
from wordkiln.vectors.recommending import Preferences, Recommender, read_history
from wordkiln.vectors.serving import ContextModel, Serving
from wordkiln.vectors.shortening import shortened
from wordkiln.vectors.text_vectors import TextEmbedder

Ranked = list[tuple[str, float]]

_PLAIN_MEAN = Pooling("mean", normalize=False)


class Embeddings:
    """Word vectors, as `wordkiln.load` returns them. They never change.

    The constructor copies the words and the matrix.
    """

    def __init__(self, words: Sequence[str], vectors: Floats) -> None:
        lexicon = Lexicon([str(word) for word in words])
        matrix = np.array(vectors, np.float32, order="C")
        if matrix.ndim != 2 or len(matrix) != len(lexicon):
            cause = f"{len(lexicon)} words need a matrix of as many rows"
            raise InputError(f"{cause}, not of shape {matrix.shape}")
        self._set_parts(lexicon, matrix, Serving(), None)

    @property
    def words(self) -> list[str]:
        """The words, most frequent first. The list is read-only."""
        return cast(list[str], self._lexicon.public_words)

    @property
    def vectors(self) -> Floats:
        """A read-only float32 matrix with a row for each word.

        At a lower `precision`, each call makes a copy.
        """
        if isinstance(self._matrix, RowBlocks):
            return cast(Floats, self._matrix)
        view: Floats = np.asarray(self._matrix).view()
        view.flags.writeable = False
        return view

    @property
    def dim(self) -> int:
        """The length of a word's vector."""
        return int(self._matrix.shape[1])

    @property
    def precision(self) -> Precision:
        """The type of the numbers in memory: `float32`, `float16` or `int8`."""
        return precision_of(self._matrix)

    def __len__(self) -> int:
        return len(self._lexicon)

    def __iter__(self) -> Iterator[str]:
        return iter(self._lexicon.words)

    def __contains__(self, word: object) -> bool:
        return word in self._lexicon

    def __getitem__(self, word: Words) -> Floats:
        """A copy of the word's vector. Models of characters or pieces also compose new ones.

        A list of words gives a matrix, with a row for each. An integer is an item's id, never a
        position. Raises `UnknownWordError`, a `KeyError`.
        """
        if isinstance(word, Iterable) and not isinstance(word, str | bytes):
            rows = [self._vector_of(each) for each in word]
            return np.array(rows, np.float32).reshape(len(rows), self.dim)
        return self._vector_of(word)

    def _vector_of(self, word: object) -> Floats:
        if (row := self._lexicon.row(word)) is not None:
            return np.array(self._matrix[row])
        if isinstance(word, str):
            spelling = word.encode(errors="replace").decode()
            if self._lexicon.analyser.pieces:
                vectors, known = self._embedder.embed_tokenized(to_arrow([spelling]), _PLAIN_MEAN)
                if known[0]:
                    return np.asarray(vectors[0])
            elif composer := self._serving.composer:
                return np.asarray(composer.compose([spelling])[0])
        raise self._lexicon.unknown_word(word)

    def __reduce__(self) -> tuple[Any, ...]:
        return assemble, (self._lexicon, self._matrix, self._serving, self._embedder.context)

    def __deepcopy__(self, _: object) -> "Embeddings":
        """They never change. scikit-learn would otherwise copy them for each fold."""
        return self

    def __repr__(self) -> str:
        return f"<Embeddings of {len(self):,} words in {self.dim} dimensions>"

    def similarity(self, one: str | int | Floats, other: str | int | Floats) -> float:
        """The cosine between two words, sums of words or vectors."""
        both = np.stack([self._parser.parse(query).vector for query in (one, other)])
        return float(both[0] @ both[1] / np.prod(row_norms(both)))

    def most_similar(
        self,
        query: Terms | None = None,
        topn: int = 10,
        *,
        positive: Terms = (),
        negative: Terms = (),
        exclude: Words = (),
        candidates: Words | None = None,
    ) -> Ranked:
        """The `topn` other words with the highest cosine, best first.

        Args:
            query: A word, a vector, a list of those to add, or a sum of unit vectors such as
                `"king - man + woman"`. A word that is unknown as it is spelled is first
                normalised as the corpus was.
            positive: Words or vectors whose unit vectors are added. A sign is part of the word.
            negative: Those that are subtracted.
            exclude: Words to leave out of the result.
            candidates: The only words that the result may hold.
        """
        parts = [] if query is None else [self._parser.parse(query)]
        terms = signed(positive, negative)
        if terms or not parts:
            parts.append(self._parser.add_up(terms))
        rows = [row for part in parts for row in part.rows]
        total = Query(np.sum([part.vector for part in parts], axis=0), rows)
        return self._nearest([total], topn, make_filter(self._lexicon, exclude, candidates))[0]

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
        asked = list(map(self._parser.literal, queries))
        return self._nearest(asked, topn, make_filter(self._lexicon, exclude, candidates))

    def analogy(self, a: str | int, b: str | int, c: str | int, topn: int = 10) -> Ranked:
        """`a` is to `b` as `c` is to which words? That is `most_similar("b - a + c")`."""
        return self._nearest([self._parser.add_up([(-1, a), (1, b), (1, c)])], topn, Filter())[0]

    def recommend(
        self,
        items: Words | Mapping[str, float] | Mapping[int, float],
        topn: int = 10,
        *,
        exclude: Words = (),
        candidates: Words | None = None,
        decay: float | None = None,
        repeats: bool | None = None,
    ) -> Ranked:
        """The `topn` items that the model most expects next, with their scores, best first.

        Args:
            items: One item, a history with the latest item last, or a dictionary with a weight for
                each item. Unknown items are skipped.
            exclude: Items to leave out of the result.
            candidates: The only items that the result may hold.
            decay: Each item of a history has this fraction of the next one's weight. 1 weights all
                alike, and 0 uses only the last. By default 0.4, or 1 for a model of baskets.
            repeats: Whether the given items may be returned. By default they are, as far as items
                came again in the training sequences.

        Raises:
            UnknownWordError: None of the items is known.
            InputError: The model has no output rows, or they did not come with the vectors.
        """
        preferences = Preferences(decay, repeats)
        recommender = self._recommender
        history, weights = read_history(items, self._lexicon, recommender.predictor, preferences)
        allowed = make_filter(self._lexicon, exclude, candidates)
        return self._named(*recommender.recommend(history, topn, allowed, preferences, weights))[0]

    def prediction_vectors(self) -> tuple["Embeddings", "Embeddings"]:
        """Query vectors and item vectors, whose inner products are the scores of new items.

        Both have one more dimension than the model. Put the item vectors in a vector index.
        """
        predictor = self._recommender.predictor
        lexicon = Lexicon(self._lexicon.words[: len(predictor.outputs)])
        return assemble(lexicon, predictor.item_queries()), assemble(lexicon, predictor.outputs)

    def tokenize(self, text: Text) -> list[str]:
        """Split a text as the corpus was split, with its phrases joined.

        A standalone vectors file does not record its tokenizer. The text is then split at white
        space, and a piece that is not a known word, even in lower case, is split into words.
        """
        return self._lexicon.analyser.tokens(text)

    def embed(
        self,
        texts: str | Iterable[Text | None],
        weighting: Weighting | None = None,
        *,
        unknown: Unknown = "skip",
        normalize: bool | None = None,
    ) -> Floats:
        """A vector for each text: a weighted mean of its known words' vectors.

        A version records the best `weighting` and `normalize` for its model, and those are the
        defaults. For other vectors, the default is the plain mean.

        Args:
            texts: Strings, which are split as `tokenize` does, or lists of tokens.
            weighting: `mean`, `tfidf`, `centered` or `sif`.
            unknown: With `zero`, an unknown word counts as a vector of zeros, and the default is
                the plain mean, as in Spark ML.
            normalize: Scale each vector to unit length.

        Returns:
            A float32 matrix with a row for each text, or the vector of a single string. A text with
            no known word gets zeros.
        """
        pooling = Pooling(weighting, unknown, normalize)
        if isinstance(texts, str):
            return np.asarray(self._embedder.embed_list([texts], pooling)[0][0])
        return self._embedder.embed(require_texts(texts), pooling)

    def to_gensim(self) -> Any:
        """A copy as gensim's `KeyedVectors`, with the words' counts if they are known."""
        extras.require("gensim", "to_gensim")
        from gensim.models import KeyedVectors

        keyed = KeyedVectors(self.dim)
        keyed.add_vectors(list(self), self.vectors)
        if vocabulary := self._lexicon.vocabulary:
            keyed.expandos["count"] = vocabulary.counts.copy()
        return keyed

    def save(
        self,
        path: Address,
        format: str | None = None,
        *,
        overwrite: bool = False,
        normalize: bool = False,
        precision: Precision | None = None,
        dim: int | None = None,
    ) -> None:
        """Write the vectors in one of `export.formats`. By default the extension chooses it.

        Args:
            normalize: Write them at unit length.
            precision: `float32`, `float16` or `int8`. By default their own, if the format has it.
            dim: Shorten them to this many dimensions.
        """
        write = open_destination(path, format, overwrite, precision=precision)
        write(content_of(self, normalize, dim))

    def _set_parts(
        self, lexicon: Lexicon, matrix: Any, serving: Serving, context: ContextModel | None
    ) -> None:
        self._lexicon = lexicon
        self._matrix = matrix
        self._serving = serving
        self._embedder = TextEmbedder(lexicon, matrix, serving, context)

    @property
    def _parser(self) -> QueryParser:
        return QueryParser(self._lexicon, self._vector_of, self.dim, bool(self._serving.composer))

    @cached_property
    def _recommender(self) -> Recommender:
        serving = self._serving
        predictor = serving.require_predictor()().first(len(self))
        return Recommender.of(predictor, serving.revisits, serving.reads_baskets)

    @cached_property
    def _norms(self) -> Floats:
        return row_norms(self._matrix)

    def _nearest(self, queries: list[Query], topn: int, allowed: Filter) -> list[Ranked]:
        vectors = np.array([query.checked().vector for query in queries], np.float32)
        vectors = vectors.reshape(len(queries), self.dim)
        given = as_sentences([query.rows for query in queries])
        return self._named(*rank(vectors, self._matrix, topn, given, allowed, self._norms))

    def _named(self, best: Sentences, scores: Floats) -> list[Ranked]:
        words = map(self._lexicon.words.__getitem__, best.words.tolist())
        pairs = list(zip(words, scores.tolist(), strict=True))
        return [pairs[start:end] for start, end in pairwise(best.offsets.tolist())]


def assemble(
    lexicon: Lexicon,
    matrix: Matrix | RowBlocks,
    serving: Serving | None = None,
    context: ContextModel | None = None,
) -> Embeddings:
    """Make vectors from their parts, without copying those.

    Args:
        matrix: `RowBlocks` stay in their files. Such vectors answer no query: they are for code
            that takes only slices and lists of rows from `vectors`.
        context: If given, texts are embedded with it, and not with the matrix.
    """
    if not isinstance(matrix, CompactRows | RowBlocks):
        matrix = np.ascontiguousarray(matrix, np.float32)
    vectors = Embeddings.__new__(Embeddings)
    vectors._set_parts(lexicon, matrix, serving or Serving(), context)
    return vectors


def lexicon_of(vectors: Embeddings) -> Lexicon:
    return vectors._lexicon


def matrix_of(vectors: Embeddings) -> Matrix:
    """Return the rows as they are held. Unlike `vectors`, this never copies them."""
    matrix: Matrix = vectors._matrix
    return matrix


def serving_of(vectors: Embeddings) -> Serving:
    return vectors._serving


def embedder_of(vectors: Embeddings) -> TextEmbedder:
    return vectors._embedder


def recommender_of(vectors: Embeddings) -> Recommender:
    """Read the model behind `recommend`, or raise `NoPredictionError`."""
    return vectors._recommender


def content_of(vectors: Embeddings, normalize: bool = False, dim: int | None = None) -> FileContent:
    """Return what a format writes of these vectors."""
    content = FileContent(vectors._lexicon, vectors._matrix, vectors._serving.composer)
    content = content if dim is None else shortened(content, dim)
    return content.normalized() if normalize else content


def detached(vectors: Embeddings, recommends: bool = True) -> Embeddings:
    """Return vectors that never read their version again, because it is gone or out of reach."""
    read_predictor = None
    if recommends and vectors._serving.read_predictor:
        read_predictor = partial(vectors._recommender.predictor.first, len(vectors))
    serving = replace(
        vectors._serving, read_predictor=read_predictor, context_model=None, read_classifier=None
    )
    lexicon = vectors._lexicon if recommends else replace(vectors._lexicon, provenance=None)
    return assemble(lexicon, vectors._matrix, serving)

"""A text's vector, as a weighted mean of its words' vectors.

    mean    every token counts alike
    tfidf   a token counts ln((1 + documents) / (1 + documents that hold it)) + 1
    sif     a token counts a / (a + its share of the corpus), and the common direction is removed
            (Arora, Liang and Ma 2017); contextual vectors keep that direction

All weights come from the training corpus, so a text's vector does not depend on the other texts.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.config.value_types import Weighting
from wordkiln.errors import InputError
from wordkiln.text.analyser import Text, to_arrow
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.word_vectors import WordVectors

if TYPE_CHECKING:
    from wordkiln.vectors.compiled_embedder import CompiledEmbedder

Unknown = Literal["skip", "zero"]
Embedded = tuple[Floats, NDArray[np.bool_]]

WEIGHTINGS: tuple[Weighting, ...] = get_args(Weighting)
_CHOICES = (("weighting", WEIGHTINGS), ("unknown", get_args(Unknown)))
TEXTS_AT_ONCE = 20_000
_SIF_A = 1e-3


class Weights(NamedTuple):
    of_rows: Floats
    of_unseen: float = 1.0  # for a word that fastText composes from n-grams
    common_direction: Floats | None = None

    def without_common(self, vectors: Floats) -> Floats:
        if (common := self.common_direction) is None:
            return vectors
        return np.asarray(vectors - np.einsum("ij,j->i", vectors, common)[:, None] * common)


_CACHED_WEIGHTS = WeakKeyDictionary[WordVectors, dict[str, Weights]]()
_CACHED_EMBEDDERS = WeakKeyDictionary[WordVectors, "CompiledEmbedder | None"]()


@dataclass(frozen=True)
class Pooling:
    """How the vectors of a text's words become one."""

    weighting: str = "mean"
    unknown: str = "skip"  # with `zero`, an unknown word is a vector of zeros, as in Spark ML
    normalize: bool = False

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES:
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"{name} should be one of {', '.join(allowed)}, not {value!r}")


def embed_texts(record: WordVectors, texts: Iterable[Text | None], pooling: Pooling) -> Floats:
    """A row for each text, with zeros for a text that has no known word."""
    if isinstance(texts, list) and (found := _embed_compiled(record, texts, pooling, threads=True)):
        return found[0]
    rest = iter(texts)
    batches = iter(lambda: list(islice(rest, TEXTS_AT_ONCE)), [])
    means = [embed_listed(record, batch, pooling)[0] for batch in batches]
    return np.concatenate(means) if means else np.zeros((0, record.text_dim), np.float32)


def embed_listed(record: WordVectors, texts: list[Any], pooling: Pooling) -> Embedded:
    """A row for each text, and which texts have a vector."""
    found = _embed_compiled(record, texts, pooling, threads=True)
    return found or embed_batch(record, to_arrow(texts), pooling)


def embed_batch(record: WordVectors, texts: pa.Array, pooling: Pooling) -> Embedded:
    """The same on one thread, for texts in Arrow."""
    if pa.types.is_string(texts.type) and _compiled(record):
        listed = texts.fill_null("").to_pylist()
        if found := _embed_compiled(record, listed, pooling, threads=False):
            return found
    return embed_tokenized(record, texts, pooling)


def _compiled(record: WordVectors) -> "CompiledEmbedder | None":
    try:
        return _CACHED_EMBEDDERS[record]
    except KeyError:
        analyser, embedder = record.analyser, None
    is_plain = not (
        analyser.passes or analyser.settings.markup or record.subwords or record.contextual
    )
    if is_plain and analyser.pieces and (rules := analyser.pieces.bert_rules):
        from wordkiln.vectors.compiled_embedder import CompiledEmbedder

        embedder = CompiledEmbedder(record, rules)
    return _CACHED_EMBEDDERS.setdefault(record, embedder)


def _embed_compiled(
    record: WordVectors, texts: list[Any], pooling: Pooling, threads: bool
) -> Embedded | None:
    """None if the kernel does not serve these vectors, or if a text is no valid string."""
    vectors, weights = record.vectors, word_weights(record, pooling.weighting)
    if pooling.unknown != "skip" or not (embedder := _compiled(record)):
        return None
    if len(vectors) != len(weights.of_rows):  # the kernel does not check bounds
        raise InputError(f"{len(weights.of_rows)} words need as many vectors, not {len(vectors)}")
    removes_common = weights.common_direction is not None
    try:
        means, known, left_out = embedder.embed(
            texts, vectors, weights.of_rows, pooling.normalize and not removes_common, threads
        )
    except (TypeError, UnicodeError):
        return None
    if removes_common:
        means[left_out] = 0
        means = weights.without_common(means)
        means = unit_rows(means) if pooling.normalize else means
    if left_out:
        others = to_arrow(texts[at] for at in left_out)
        means[left_out], known[left_out] = embed_tokenized(record, others, pooling)
    return means, known


def embed_tokenized(record: WordVectors, texts: pa.Array, pooling: Pooling) -> Embedded:
    """The general way, through the analyser's tokens."""
    from scipy.sparse import csr_array  # imported late because it is slow

    of_words, block = word_weights(record, pooling.weighting), record.analyser.block(texts)
    spellings, of_unseen = block.spellings.to_pylist(), of_words.of_unseen
    rows, (offsets, words) = record.rows_of(spellings), block.by_text(len(texts))
    weights = np.where(rows >= 0, of_words.of_rows[rows], np.float32(of_unseen))

    def add_up(of_spellings: Floats, values: Floats) -> Floats:
        shape = (len(texts), len(spellings))
        return np.asarray(csr_array((of_spellings[words], words, offsets), shape=shape) @ values)

    if record.contextual:
        known = record.contextual.knows(block.spellings)
        sums = record.contextual.add_up(block, weights * known, offsets)
    else:
        vectors, known = _static_vectors(record, spellings, rows)
        sums = of_words.without_common(add_up(weights * known, vectors))

    counts_unknown = pooling.unknown == "zero"
    totals = add_up(weights * (known | counts_unknown), np.ones(len(spellings), np.float32))
    if counts_unknown and pa.types.is_list(texts.type) and not record.analyser.passes:
        dropped = np.asarray(pc.list_value_length(texts).fill_null(0)) - np.diff(offsets)
        totals += of_unseen * dropped  # such as the empty tokens of Spark's Tokenizer
    means = np.asarray(sums / np.where(totals, totals, 1)[:, None], np.float32)
    return unit_rows(means) if pooling.normalize else means, (totals > 0) | counts_unknown


def _static_vectors(record: WordVectors, spellings: list[str], rows: Counts) -> Embedded:
    """A row for each spelling, and which spellings have a vector."""
    vectors, known = record.vectors[rows] * (rows >= 0)[:, None], rows >= 0
    unspelled = (pieces := record.analyser.pieces) and pieces.unknown
    unseen = [at for at in np.flatnonzero(~known).tolist() if spellings[at] != unspelled]
    if record.subwords and unseen:
        vectors[unseen] = record.subwords.compose([spellings[each] for each in unseen])
        known[unseen] = vectors[unseen].any(axis=1)
    return vectors, known


def word_weights(record: WordVectors, weighting: str) -> Weights:
    try:
        return _CACHED_WEIGHTS[record][weighting]
    except KeyError:
        found = _compute_weights(record, weighting)
        return _CACHED_WEIGHTS.setdefault(record, {}).setdefault(weighting, found)


def sif_weights(shares: Doubles, a: float = _SIF_A) -> Floats:
    return np.asarray(a / (a + shares), np.float32)


def _compute_weights(record: WordVectors, weighting: str) -> Weights:
    if weighting == "mean":
        return Weights(np.ones(len(record), np.float32))
    # Other tools' files keep the order of the words but no counts. Zipf's law estimates them.
    corpus = record.vocabulary
    ranks = np.arange(1, len(record) + 1) if record.is_by_frequency else np.ones(len(record))
    counts = corpus.counts if corpus else 1 / ranks
    shares = counts / (counts.sum() + (corpus.unknown_tokens if corpus else 0))
    if weighting == "sif":
        weights = sif_weights(shares)
        # The first principal direction of many texts is that of the mean text.
        common = (weights * shares).astype(np.float32) @ record.vectors
        common = common / max(np.linalg.norm(common), 1e-30)
        return Weights(weights.astype(np.float32), common_direction=common)
    if corpus and corpus.document_counts is not None:
        holding = np.minimum(corpus.document_counts, corpus.documents)
        weights = np.log((1 + corpus.documents) / (1 + holding)) + 1
    else:
        weights = 1 + np.log(shares[0] / shares)
    return Weights(weights.astype(np.float32), float(weights.max()))

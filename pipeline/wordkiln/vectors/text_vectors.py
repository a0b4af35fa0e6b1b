"""A text's vector, as a weighted mean of its words' vectors. `pooling.py` has the weights."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats
from wordkiln.config.value_types import Weighting
from wordkiln.text.analyser import Text, to_arrow
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.pooling import Pooling, Weights, compute_weights
from wordkiln.vectors.precision import Matrix
from wordkiln.vectors.serving import ContextModel, KnownTokens, Serving

if TYPE_CHECKING:
    from wordkiln.vectors.compiled_embedder import CompiledEmbedder

Embedded = tuple[Floats, NDArray[np.bool_]]  # a row for each text, and which texts have a vector

TEXTS_AT_ONCE = 20_000
_FEW_TOKENS = 256  # NumPy adds these up about as fast as SciPy, which is slow to import


class TextEmbedder:
    """Embeds texts with one set of vectors, and keeps the weights. Threads may share one."""

    def __init__(
        self, lexicon: Lexicon, matrix: Matrix, serving: Serving, context: ContextModel | None
    ) -> None:
        self.context = context  # if set, a text is the mean of its tokens in context
        self._lexicon = lexicon
        self._matrix = matrix
        self._serving = serving
        self._weights: dict[Weighting | None, Weights] = {}

    @property
    def dim(self) -> int:
        return self.context.dim if self.context else int(self._matrix.shape[1])

    def completed(self, pooling: Pooling) -> Pooling:
        """Fill in what the caller left open, from what the model records."""
        return pooling.completed(self._lexicon.text_vectors)

    def weights(self, weighting: Weighting | None) -> Weights:
        if weighting not in self._weights:
            self._weights[weighting] = compute_weights(self._lexicon, self._matrix, weighting)
        return self._weights[weighting]

    def embed(self, texts: Iterable[Text | None], pooling: Pooling) -> Floats:
        """Return a row for each of any number of texts, with zeros if it has no known word."""
        whole = isinstance(texts, list) and self._embed_compiled(texts, pooling, threads=True)
        if whole:
            return whole[0]
        rest = iter(texts)
        means = []
        while batch := list(islice(rest, TEXTS_AT_ONCE)):
            means.append(self.embed_list(batch, pooling)[0])
        return np.concatenate(means) if means else np.zeros((0, self.dim), np.float32)

    def embed_list(self, texts: list[Any], pooling: Pooling) -> Embedded:
        """Embed one batch of strings, or of lists of tokens."""
        if embedded := self._embed_compiled(texts, pooling, threads=True):
            return embedded
        return self.embed_batch(to_arrow(texts), pooling)

    def embed_batch(self, texts: pa.Array, pooling: Pooling) -> Embedded:
        """Embed one batch of texts in Arrow, on one thread."""
        if pa.types.is_string(texts.type) and self._compiled:
            listed = texts.fill_null("").to_pylist()
            if embedded := self._embed_compiled(listed, pooling, threads=False):
                return embedded
        return self.embed_tokenized(texts, pooling)

    def embed_tokenized(self, texts: pa.Array, pooling: Pooling) -> Embedded:
        """Embed texts in the general way, through the analyser's tokens."""
        pooling = self.completed(pooling)
        analyser = self._lexicon.analyser
        block = analyser.block(texts)
        spellings = block.spellings.to_pylist()
        tokens = block.by_text(len(texts))
        rows = self._lexicon.rows(spellings)
        of_words = self.weights(pooling.weighting)
        weights = np.where(rows >= 0, of_words.of_rows[rows], np.float32(of_words.of_unseen))

        if self.context:
            known = self.context.knows(block.spellings)
            sums = self.context.add_up(block, weights * known, tokens.offsets)
        else:
            vectors, known = self._static_vectors(spellings, rows)
            if self._serving.text_vector:
                spelled = KnownTokens(spellings, rows, vectors, weights)
                return self._pool_by_family(tokens, spelled, known, pooling)
            sums = of_words.without_common(_add_up(tokens, weights * known, vectors))

        counts_unknown = pooling.unknown == "zero"
        ones = np.ones(len(spellings), np.float32)
        totals = _add_up(tokens, weights * (known | counts_unknown), ones)
        if counts_unknown and pa.types.is_list(texts.type) and not analyser.passes:
            dropped = np.asarray(pc.list_value_length(texts).fill_null(0)) - tokens.lengths
            totals += of_words.of_unseen * dropped  # such as the empty tokens of Spark's Tokenizer
        means = np.asarray(sums / np.where(totals, totals, 1)[:, None], np.float32)
        return unit_rows(means) if pooling.normalize else means, (totals > 0) | counts_unknown

    def _pool_by_family(
        self, texts: Sentences, spelled: KnownTokens, known: NDArray[np.bool_], pooling: Pooling
    ) -> Embedded:
        """Call the family's `text_vector` for each text. `spelled` has each distinct token."""
        assert self._serving.text_vector
        texts = texts.mask_words(known[texts.words])
        means = np.zeros((len(texts.lengths), self.dim), np.float32)
        for text in np.flatnonzero(texts.lengths):
            places = texts.words[texts.offsets[text] : texts.offsets[text + 1]]
            tokens = KnownTokens(
                words=[spelled.words[place] for place in places],
                rows=spelled.rows[places],
                vectors=spelled.vectors[places],
                weights=spelled.weights[places],
            )
            means[text] = self._serving.text_vector(tokens)
        has_vector = (texts.lengths > 0) | (pooling.unknown == "zero")
        return unit_rows(means) if pooling.normalize else means, has_vector

    def _static_vectors(self, spellings: Sequence[str], rows: Counts) -> Embedded:
        """Return a row for each spelling, and which spellings have a vector."""
        known = rows >= 0
        vectors = self._matrix[rows] * known[:, None]
        if composer := self._serving.composer:
            pieces = self._lexicon.analyser.pieces
            unspelled = pieces and pieces.unknown
            unseen = [at for at in np.flatnonzero(~known).tolist() if spellings[at] != unspelled]
            if unseen:
                vectors[unseen] = composer.compose([spellings[at] for at in unseen])
                known[unseen] = vectors[unseen].any(axis=1)
        return vectors, known

    @cached_property
    def _compiled(self) -> "CompiledEmbedder | None":
        """The kernel, for plain means over a WordPiece tokenizer of BERT's kind."""
        analyser = self._lexicon.analyser
        if analyser.passes or (analyser.static and not analyser.static.is_model2vec):
            return None
        if self.context or self._serving.composer or self._serving.text_vector:
            return None
        if not (rules := analyser.pieces and analyser.pieces.bert_rules):
            return None
        from wordkiln.vectors.compiled_embedder import CompiledEmbedder

        return CompiledEmbedder(self._lexicon, rules, self._matrix)

    def _embed_compiled(self, texts: list[Any], pooling: Pooling, threads: bool) -> Embedded | None:
        """Return None if the kernel does not serve these vectors, or a text is no valid string."""
        if pooling.unknown != "skip" or not (embedder := self._compiled):
            return None
        recorded = self._lexicon.text_vectors  # `completed` would take a tenth of one text's time
        weights = self.weights(pooling.weighting or recorded.weighting)
        wants_units = recorded.normalize if pooling.normalize is None else pooling.normalize
        removes_common = weights.common_direction is not None
        normalize = bool(wants_units) and not removes_common
        try:
            means, known, left_out = embedder.embed(texts, weights.of_rows, normalize, threads)
        except (TypeError, UnicodeError):
            return None
        analyser = self._lexicon.analyser
        if analyser.static and (limit := analyser.static.max_length):  # the kernel cuts no text
            too_long = (at for at, text in enumerate(texts) if len(text) > limit)
            left_out = sorted({*left_out, *too_long})
        if removes_common:
            means[left_out] = 0
            means = weights.without_common(means)
            means = unit_rows(means) if wants_units else means
        if left_out:
            others = to_arrow(texts[at] for at in left_out)
            means[left_out], known[left_out] = self.embed_tokenized(others, pooling)
        return means, known


def _add_up(texts: Sentences, weights: Floats, values: Floats) -> Floats:
    """Sum the weighted values of each text's tokens. Both are given for each distinct token."""
    offsets, words = texts
    if len(words) > _FEW_TOKENS:
        from scipy.sparse import csr_array

        shape = (len(offsets) - 1, len(values))
        return np.asarray(csr_array((weights[words], words, offsets), shape=shape) @ values)
    terms = (values[words].T * weights[words]).T
    sums = np.zeros((len(offsets) - 1, *values.shape[1:]), np.float32)
    for text in np.flatnonzero(texts.lengths):
        # `cumsum` adds in the order of the tokens, as SciPy does, so both ways round alike.
        sums[text] = terms[offsets[text] : offsets[text + 1]].cumsum(axis=0)[-1]
    return sums

"""The features of a classifier's texts, and their weights. Training and predicting share them.

The table `word` has a row for each word, then for each n-gram that was kept, and last for the end
of a text. With `tfidf`, a feature that is in d of the N texts has the weight

    (1 + ln(its count in the text)) × (1 + ln((N + 1) / (d + 1)))

A character n-gram has a share of that, and a text's weights are then scaled to length 1. A feature
without a row counts towards that length, so a text of unknown words gets uncertain answers.
Stored versions depend on all of this.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Doubles, Floats, Ids
from wordkiln.kernels.hashed_features import (
    BucketIndex,
    find_buckets,
    hash_spellings,
    word_ngrams,
)
from wordkiln.kernels.weighted_texts import FeatureRows, Texts
from wordkiln.models.classifier.settings import ClassifierSettings
from wordkiln.text.arrow import as_numpy, as_strings
from wordkiln.text.subwords import Ngrams
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.word_list import buffers_of

FILE_NAME = "ngrams.parquet"
SCHEMA = pa.schema([("bucket", pa.int32()), ("documents", pa.int64())])

_CHARACTER_SHARE = np.float32(0.35)  # a word has many n-grams, which would drown it
_MARKS = as_strings(["<s>", "</s>"])


def ngrams_of_lines(
    settings: ClassifierSettings, spellings: pa.StringArray, lines: Sentences
) -> Sentences:
    """Return the buckets of each line's word n-grams. Its end is a word, as in fastText.

    With `tfidf` its start is one too, because the first word often tells most.
    """
    opening, closing = hash_spellings(*buffers_of(_MARKS))
    of_tokens = hash_spellings(*buffers_of(spellings))[lines.words]
    marks = 1 if settings.weighting == "mean" else 2
    offsets = lines.offsets + marks * np.arange(len(lines.offsets), dtype=np.int32)
    hashes = np.full(offsets[-1], opening)
    is_token = np.ones(len(hashes), np.bool_)
    is_token[offsets[:-1]] = marks == 1
    is_token[offsets[1:] - 1] = False
    hashes[is_token] = of_tokens
    hashes[offsets[1:] - 1] = closing
    return Sentences(*word_ngrams(offsets, hashes, settings.word_ngrams, settings.buckets))


def ngrams_of_words(settings: ClassifierSettings, words: pa.StringArray) -> tuple[Counts, Ids]:
    """Return the buckets of each word's character n-grams, after their offsets."""
    if not settings.max_n or not len(words):
        return np.zeros(len(words) + 1, np.int64), np.zeros(0, np.int32)
    return Ngrams(settings.min_n, settings.max_n, settings.buckets).hash(words)


@dataclass(frozen=True)
class Features:
    settings: ClassifierSettings
    vocabulary: Vocabulary
    ngrams: pa.Table  # in the order of their buckets

    @property
    def rows(self) -> int:
        return len(self.vocabulary) + len(self.ngrams) + 1

    @cached_property
    def buckets(self) -> Ids:
        return np.asarray(as_numpy(self.ngrams["bucket"]))

    def find(self, buckets: Ids) -> Ids:
        """Return the row of each bucket, or -1."""
        places = find_buckets(self._index, np.array(buckets))
        return np.where(places < 0, places, places + np.int32(len(self.vocabulary)))

    def rows_of_words(self, words: pa.StringArray, ids: Ids) -> tuple[FeatureRows, Doubles]:
        """Give each word a bag of rows. An id is -1 for a word that has no row of its own.

        Also return each bag's size, with the features that lack a row: see `_sizes`.
        """
        offsets, buckets = ngrams_of_words(self.settings, words)
        rows = np.insert(self.find(buckets), offsets[:-1], ids)
        offsets = offsets + np.arange(len(offsets))
        weights = self._weights[rows]
        if self._is_tfidf:
            weights *= _CHARACTER_SHARE
            weights[offsets[:-1]] = self._weights[ids]
        else:  # fastText does not count an unknown word
            weights[offsets[:-1]] = ids >= 0
        sizes = np.bincount(
            np.repeat(np.arange(len(words)), np.diff(offsets)), self._sizes(weights), len(words)
        )
        has_row = rows >= 0
        layout = FeatureRows(
            offsets=np.concatenate([[0], np.cumsum(has_row)])[offsets],
            bag_rows=rows[has_row],
            bag_weights=weights[has_row],
            shift=len(self.vocabulary) - len(words),
            weights=self._weights,
            sublinear=self._is_tfidf,
        )
        return layout, np.asarray(sizes, np.float64)

    def encode(self, spellings: pa.StringArray, lines: Sentences) -> tuple[Texts, FeatureRows]:
        """Find the features of each line. The first features are the spellings."""
        layout, word_sizes = self.rows_of_words(spellings, self.vocabulary.ids_of(spellings))
        ngrams = ngrams_of_lines(self.settings, spellings, lines)
        ngram_rows = self.find(ngrams.words)
        kept = Sentences(ngrams.offsets, ngram_rows - layout.shift).mask_words(ngram_rows >= 0)
        count = len(lines.lengths)
        keys = np.concatenate(
            [
                lines.owners << 32 | lines.words,
                kept.owners << 32 | kept.words,
                np.arange(count) << 32 | self.rows - 1 - layout.shift,
            ]
        )
        keys.sort()
        features = keys.astype(np.int32)

        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        copies = np.diff(firsts, append=len(keys)).astype(np.float32)
        frequencies = 1 + np.log(copies) if self._is_tfidf else copies
        distinct = features[firsts]
        is_word = distinct < len(spellings)
        sizes = self._sizes(self._weights[np.where(is_word, 0, distinct + layout.shift)])
        sizes[is_word] = word_sizes[distinct[is_word]]
        totals = np.bincount(keys[firsts] >> 32, self._sizes(frequencies) * sizes, count)
        totals = totals + (ngrams.lengths - kept.lengths) * self._sizes(self._weights[-1:])
        scales = 1 / (np.sqrt(totals) if self._is_tfidf else totals)
        offsets = lines.offsets + kept.offsets + np.arange(count + 1, dtype=np.int32)
        return Texts(offsets, features, scales.astype(np.float32)), layout

    @property
    def _is_tfidf(self) -> bool:
        return self.settings.weighting == "tfidf"

    def _sizes(self, weights: Floats) -> Floats:
        """What each weight adds to a text's length: its square, or for a mean itself."""
        return weights**2 if self._is_tfidf else weights

    @cached_property
    def _index(self) -> BucketIndex:
        return BucketIndex.of(self.buckets, self.settings.buckets)

    @cached_property
    def _weights(self) -> Floats:
        """The weight of each row, and last that of a feature without one."""
        if not self._is_tfidf:
            return np.ones(self.rows + 1, np.float32)
        texts = max(1, self.vocabulary.documents)
        of_words = self.vocabulary.document_counts
        of_words = self.vocabulary.counts if of_words is None else of_words
        # A character n-gram's count is the sum of its words', and those may share a text.
        of_ngrams = -texts * np.expm1(-as_numpy(self.ngrams["documents"]) / texts)
        documents = np.maximum(np.concatenate([of_words, of_ngrams, [texts, 1]]), 1)
        return np.asarray(1 + np.log((texts + 1) / (documents + 1)), np.float32)

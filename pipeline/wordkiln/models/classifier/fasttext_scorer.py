"""Predicts with a fastText model as fastText does, and turns a version into such a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.corpus.labelled import PREFIX
from wordkiln.kernels.hashed_features import BucketIndex, Hashing, index_words, mean_rows
from wordkiln.models.classifier.fasttext_file import FastTextModel, block_edges
from wordkiln.models.classifier.features import Features
from wordkiln.models.classifier.label_set import LabelSet, make_head
from wordkiln.models.classifier.scorer import Scorer, fold
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.arrow import as_binary, as_numpy, as_strings
from wordkiln.text.word_list import buffers_of
from wordkiln.vectors.formats.fasttext import LINE_END, MAGIC, SUPERVISED, VERSION, Header
from wordkiln.vectors.mapped import SharedArrays

# By fastText's number. After negative sampling, it predicts as after one-vs-all.
_LOSSES = {1: "hierarchical", 2: "one_vs_all", 3: "softmax", 4: "one_vs_all"}


@dataclass(frozen=True)
class _Inputs:
    arrays: SharedArrays

    def vectors(self, texts: pa.Array) -> tuple[Floats, NDArray[np.bool_]]:
        if not pa.types.is_string(texts.type):
            texts = pc.binary_join(texts, as_strings([" "])[0])
        table = self.arrays["table"]
        means = np.zeros((len(texts), table.shape[1]), np.float32)
        offsets, letters = buffers_of(texts)
        slots = self.arrays["slots"]
        has_rows = mean_rows(offsets, letters, slots, self._hashing, self._index, table, means) > 0
        return means, has_rows & as_numpy(texts.is_valid()) if texts.null_count else has_rows

    @cached_property
    def _hashing(self) -> Hashing:
        *sizes, is_pruned = self.arrays["hashing"].tolist()
        return Hashing(*sizes, bool(is_pruned))  # type: ignore[call-arg]

    @cached_property
    def _index(self) -> BucketIndex:
        return BucketIndex.of(self.arrays["buckets"], self._hashing.buckets)


def fasttext_scorer(read: Callable[[], FastTextModel], identity: str | None = None) -> Scorer:
    """With an `identity` of the file, processes share a large table, and read the file once."""
    arrays = SharedArrays.open(identity, lambda: _prepare(read()))
    labels = [name.decode(errors="replace") for name in arrays["labels"].tobytes().split(b"\0")]
    head = make_head(_LOSSES[int(arrays["loss"][0])], np.array(arrays["label_counts"]))
    outputs = np.array(arrays["outputs"])
    return Scorer(labels, _Inputs(arrays), outputs, head._replace(as_fasttext=True))


def _prepare(model: FastTextModel) -> dict[str, NDArray[Any]]:
    header = model.header
    words = header.words
    table, outputs = fold(model.inputs, model.outputs)
    buckets = np.zeros(0, np.int32)
    if model.kept_buckets is not None:
        order = np.argsort(model.kept_buckets)
        buckets = model.kept_buckets[order]
        table[words:] = table[words + order]
    hashing = Hashing(
        words=words,
        word_ngrams=header.word_ngrams,
        shortest=header.shortest,
        longest=header.longest,
        buckets=header.buckets,
        is_pruned=model.kept_buckets is not None,
    )
    index = BucketIndex.of(buckets, header.buckets)
    slots = index_words(*buffers_of(as_binary(model.entries)), hashing, index, table)
    return {
        "table": table,
        "outputs": outputs,
        "slots": slots,
        "buckets": buckets,
        "hashing": np.array(hashing, np.int64),
        "loss": np.array([header.loss]),
        "labels": np.frombuffer(b"\0".join(model.entries[words:]), np.uint8),
        "label_counts": model.counts[words:],
    }


@dataclass(frozen=True)
class Trained:
    """A classifier that was trained with `model.weighting = mean`, on tokens as written."""

    features: Features
    labels: LabelSet
    inputs: Floats
    outputs: Floats
    epochs: int
    min_count: int

    def as_fasttext(self) -> FastTextModel:
        """A bucket that no text had gets a row of zeros."""
        settings = self.features.settings
        vocabulary = self.features.vocabulary
        spelled = [word.encode() for word in vocabulary.word_list]
        # fastText would find neither of these in a text.
        kept = [row for row, word in enumerate(spelled) if word != LINE_END and b"\0" not in word]
        word_rows = np.array([len(self.inputs) - 1, *kept])
        buckets = settings.buckets if settings.max_n or settings.word_ngrams > 1 else 0
        entries = [LINE_END, *(spelled[row] for row in kept)]
        entries += [f"{PREFIX}{name}".encode() for name in self.labels.names]
        counts = np.concatenate([[vocabulary.lines], vocabulary.counts[kept], self.labels.counts])
        edges = block_edges(len(word_rows) + buckets, settings.dim)

        def read(block: int) -> Floats:
            start, stop = (edge - len(word_rows) for edge in edges[block : block + 2])
            of_buckets = self.features.find(np.arange(max(0, start), stop, dtype=np.int32))
            rows = np.append(word_rows[slice(*edges[block : block + 2])], of_buckets)
            return np.where(rows[:, None] >= 0, self.inputs[rows], np.float32(0))

        header = Header(
            magic=MAGIC,
            version=VERSION,
            dim=settings.dim,
            window=5,
            epochs=self.epochs,
            min_count=self.min_count,
            negatives=5,
            word_ngrams=settings.word_ngrams,
            loss={name: number for number, name in _LOSSES.items()}[self.labels.loss],
            model=SUPERVISED,
            buckets=buckets,
            shortest=settings.min_n if settings.max_n else 0,
            longest=settings.max_n,
            rate_interval=100,
            subsample=1e-4,
            entries=len(entries),
            words=len(word_rows),
            labels=len(self.labels.names),
            tokens=int(counts.sum()),
            pruned=-1,
        )
        inputs = RowBlocks(edges, settings.dim, read)
        return FastTextModel(header, entries, counts, None, inputs, self.outputs)

"""The stage `targets`, and the examples that it stores: texts with their target vectors.

It projects the teacher's vectors into the model's space, as its targets and as its first table.

The vectors of the texts lose most of their mean. The projection is their PCA. In a warm start, it
is the orthonormal map that brings them nearest to the base model's vectors of those texts. With
`model.space = teacher`, the vectors stay as they are.

A token's first row is its own vector, centred and projected, times its SIF weight in the corpus.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from wordkiln.arrays import Counts, Doubles, Floats, Ids
from wordkiln.blas import one_blas_thread
from wordkiln.config.sections import TokenizeSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.errors import InputError
from wordkiln.models.text_tables.teacher_stage import (
    TEACHER,
    TeacherResult,
    distilled_settings,
    read_vectors,
)
from wordkiln.models.text_tables.text_table import DistilledSettings, weighted_base_vectors
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import bit_packed
from wordkiln.storage.parts import Part, attempt_path, pack
from wordkiln.text import wordpiece
from wordkiln.text.analyser import Analyser
from wordkiln.text.hashing import hash_words, mix
from wordkiln.text.token_ids import Sentences, shuffle_words
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.wordpiece import WordPiece
from wordkiln.training.warm_start import require_dimensions
from wordkiln.vectors.alignment import procrustes
from wordkiln.vectors.embeddings import Embeddings, assemble, embedder_of
from wordkiln.vectors.formats.parquet import write_matrix
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.neighbours import row_norms, unit_rows
from wordkiln.vectors.pooling import Pooling, sif_weights

_TEXTS_FOR_PROJECTION = 50_000
_TEXTS_A_FILE = 20_000
_CHUNKS = 512
_SMALLEST_CHUNK = 8  # texts
_LARGEST_CHUNK = 1024
_MOST_HELD_OUT = 2000  # texts
_SIF_A = 2e-4
_MEAN_KEPT = 0.25
_WEIGHT_OF_TOKENS = 1e-3  # in the PCA; they fix the directions that a few texts leave open


SCHEMA = pa.schema([("words", pa.list_(pa.int32())), ("target", pa.list_(pa.float32()))])
ENCODING = bit_packed(["words.list.element"])


class TextTargets(NamedTuple):
    """A chunk of examples: texts as token ids, each with its target vector."""

    texts: Sentences  # none is empty, and each is sorted
    targets: Floats  # of unit length

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, ENCODING

    @staticmethod
    def from_table(chunk: pa.Table) -> "TextTargets":
        numbers = np.array(chunk["target"].combine_chunks().flatten())
        return TextTargets(Sentences.from_arrow(chunk["words"]), numbers.reshape(len(chunk), -1))

    @staticmethod
    def shuffled(
        chunks: Sequence["TextTargets"], word_counts: Counts, random: Generator
    ) -> list["TextTargets"]:
        mixed = shuffle_words([chunk.texts for chunk in chunks], random)
        return [
            chunk._replace(texts=texts.sorted()) for chunk, texts in zip(chunks, mixed, strict=True)
        ]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.texts.words)

    def renumbered(self, words: Ids, contexts: Ids) -> "TextTargets":
        return self._replace(texts=self.texts._replace(words=words.take(self.texts.words)))

    def to_table(self) -> pa.Table:
        offsets = np.arange(len(self.targets) + 1) * self.targets.shape[1]
        targets = pa.ListArray.from_arrays(offsets, self.targets.ravel())
        return pa.table([self.texts.to_arrow(), targets], schema=SCHEMA)


class _Projection(NamedTuple):
    """Maps the teacher's vectors into the model's space."""

    mean: Floats
    matrix: Floats  # of shape (the teacher's dimensions, model.dim)

    def __call__(self, vectors: Floats) -> Floats:
        with one_blas_thread():
            return np.asarray((vectors - self.mean) @ self.matrix)


def _make_targets(job: Job) -> Outcome:
    settings = job.settings
    taught = job.inputs[TEACHER]
    encoded = job.inputs[VOCABULARY]
    sample = TeacherResult.of(taught.manifest)
    parts = taught.parts_for("examples")
    encoded.require_intact(wordpiece.FILE_NAME)
    if settings.model.dim > sample.dimensions:
        cause = f"model.dim is {settings.model.dim}, and the teacher has only {sample.dimensions}"
        raise InputError(cause, "lower model.dim")
    if (
        distilled_settings(settings.model).space == "teacher"
        and settings.model.dim < sample.dimensions
    ):
        cause = f"the teacher's space has {sample.dimensions} dimensions"
        raise InputError(cause, f"set model.dim to {sample.dimensions}")
    sizes = [part.examples for part in parts]
    files = taught.files_for("examples")
    share = min(settings.vocabulary.held_out, _MOST_HELD_OUT / sample.texts)
    size = min(max(sample.texts // _CHUNKS, _SMALLEST_CHUNK), _LARGEST_CHUNK)
    writer = _Writer(
        model=distilled_settings(settings.model),
        tokenize=settings.tokenize,
        encoded=encoded.folder,
        folder=job.folder,
        held_out_share=share,
        chunk_texts=size,
    )
    first = pack(files, sizes, _TEXTS_FOR_PROJECTION)[0]
    projection, start = job.engine.run_alone(
        partial(writer.first_table, first, taught.files_for("tokens"), job.base_model)
    )
    groups = list(enumerate(pack(files, sizes, _TEXTS_A_FILE)))
    results = job.engine.map(partial(writer.examples, projection), groups, "targets")
    counts = sum((task_counts for _, task_counts in results), Counter[str]())
    if not counts["texts_examples"]:
        cause = f"the teacher's tokenizer knows no token of the sample of {settings.input.name}"
        raise InputError(cause, "choose a teacher for the corpus's language")
    held = HeldOut(
        unit="tokens", known=counts["tokens_held_out"], unknown=counts["unknown_held_out"]
    )
    statistics = encoded.manifest.account.without_tokens(held_out=held.known)
    left = max(0, statistics.tokens.kept - counts["tokens_examples"])
    return Outcome(
        "texts {texts_examples:,}, held out {texts_held_out:,}".format_map(counts),
        [start, *(part for written, _ in results for part in written)],
        statistics.without_tokens(outside_sample=left),
        WithHeldOut(held_out=held, **counts),
    )


@dataclass(frozen=True)
class _Writer:
    """The stage's tasks."""

    model: DistilledSettings
    tokenize: TokenizeSettings
    encoded: Location
    folder: Location
    held_out_share: float
    chunk_texts: int

    def first_table(
        self, of_texts: Sequence[Location], of_tokens: Sequence[Location], base: Pinned | None
    ) -> tuple[_Projection, Part]:
        """Fit the projection on some texts, and write the table that training starts from."""
        vocabulary = Vocabulary.cached(self.encoded)
        texts, vectors = _read(of_texts)
        tokens, rows = _read(of_tokens)
        ids = vocabulary.ids_of(tokens)
        mean = _offset(vectors)
        rows = rows[ids >= 0][np.argsort(ids[ids >= 0])]
        rows -= rows.mean(axis=0)
        with one_blas_thread():
            if self.model.space == "teacher":
                mean = np.zeros_like(mean)
                matrix = np.eye(self.model.dim, dtype=np.float32)
            elif base:
                matrix = procrustes((vectors - mean).T @ self._base_texts(base, texts))
            else:
                matrix = _principal_axes(vectors - mean, rows, self.model.dim)
            weights = sif_weights(vocabulary.counts / vocabulary.counts.sum(), _SIF_A)
            table = rows @ matrix * weights[:, None]
        path = attempt_path("start", ".parquet")
        write_matrix(self.folder / path, "word", vocabulary.words, table / row_norms(table).mean())
        part = Part.written(self.folder, path, use="start")
        return _Projection(mean.astype(np.float32), matrix), part

    def examples(
        self, projection: _Projection, task: tuple[int, Sequence[Location]]
    ) -> tuple[list[Part], Counter[str]]:
        """Write some of the teacher's texts as token ids, with their projected vectors."""
        number, files = task
        parts: list[Part] = []
        counts: Counter[str] = Counter()
        texts, vectors = _read(files)
        block = self._analyser.block(texts)
        targets = unit_rows(projection(vectors))
        offsets, spelled = block.by_text(len(texts))
        ids = Vocabulary.cached(self.encoded).ids_of(block.spellings)[spelled]
        known = Sentences(offsets, ids).mask_words(ids >= 0).sorted()
        held = mix(hash_words(texts)) < self.held_out_share * 2.0**32
        counts["unknown_held_out"] = int((np.diff(offsets) - known.lengths)[held].sum())
        for use, chosen in (("examples", ~held), ("held_out", held)):
            rows = np.flatnonzero(chosen & (known.lengths > 0))
            runs = np.array_split(rows, max(1, math.ceil(len(rows) / self.chunk_texts)))
            chunks = (TextTargets(known.take(run), targets[run]).to_table() for run in runs)
            tokens = int(known.lengths[rows].sum())
            stem = f"{use}/part-{number:06d}"
            parts += write_examples(self.folder, stem, TextTargets, chunks, use, tokens=tokens)
            counts.update({f"texts_{use}": len(rows), f"tokens_{use}": tokens})
        return parts, counts

    @property
    def _analyser(self) -> Analyser:
        """Tokenizes the sample, which has no markup left."""
        plain = self.tokenize.model_copy(update={"markup": False})
        return Analyser(plain, tokenizer=WordPiece.read(self.encoded))

    def _base_texts(self, base: Pinned, texts: pa.StringArray) -> Floats:
        """Compute the texts' unit vectors from the rows that the model will take over."""
        weighted: Embeddings = weighted_base_vectors(base, self.model)
        require_dimensions(base, weighted.dim, self.model.dim)
        lexicon = Lexicon(weighted.words, trained_analyser=self._analyser)
        embedder = embedder_of(assemble(lexicon, weighted.vectors[:]))
        return embedder.embed_batch(texts, Pooling(normalize=True))[0]


def _read(files: Sequence[Location]) -> tuple[pa.StringArray, Floats]:
    texts, vectors = zip(*map(read_vectors, files), strict=True)
    return pa.concat_arrays(texts), np.concatenate(vectors)


def _offset(vectors: Floats) -> Doubles:
    """Return what to subtract so that the mean is at most `_MEAN_KEPT` of a vector's length.

    Many teachers share so large a mean that all their cosines are near 1. A small one does no harm.
    """
    mean = vectors.mean(axis=0, dtype=np.float64)
    kept = _MEAN_KEPT * float(row_norms(vectors).mean()) / max(float(np.linalg.norm(mean)), 1e-12)
    return np.asarray(mean * max(0.0, 1 - kept))


def _principal_axes(texts: Doubles, tokens: Floats, dim: int) -> Floats:
    spread = texts.T @ texts / len(texts) + _WEIGHT_OF_TOKENS * tokens.T @ tokens / len(tokens)
    return np.asarray(np.linalg.eigh(spread)[1][:, ::-1][:, :dim], np.float32)


def _builds_on(settings: Settings) -> list[str]:
    return [start] if (start := settings.train.warm_start) else []


TARGETS = Stage(
    name="targets",
    summary="Project the teacher's vectors, for a distilled model.",
    run=_make_targets,
    revision=1,
    settings=lambda _: ("model.dim", "model.base_weighting", "vocabulary.held_out"),
    reads=lambda _: [VOCABULARY, TEACHER],
    builds_on=_builds_on,
    shares_base=True,
    chunks=TextTargets,
    disk=TEACHER.disk,
)

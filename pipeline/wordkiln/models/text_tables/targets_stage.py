"""Projects the teacher's vectors into the model's space, as its targets and as its first table.

The vectors of the texts lose most of their mean. The projection is their PCA. In a warm start, it
is the orthonormal map that brings them nearest to the base model's vectors of those texts.

A token's first row is its own vector, centred and projected, times its SIF weight in the corpus.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Doubles, Floats
from wordkiln.blas import one_blas_thread
from wordkiln.config.settings import Settings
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
from wordkiln.models.text_tables.text_table import weighted_base_vectors
from wordkiln.models.text_tables.text_targets import TextTargets
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, attempt_path, pack
from wordkiln.text import wordpiece
from wordkiln.text.analyser import Analyser
from wordkiln.text.hashing import hash_words, mix
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.wordpiece import WordPiece
from wordkiln.training.warm_start import require_dimensions
from wordkiln.vectors.alignment import procrustes
from wordkiln.vectors.embeddings import Embeddings, assemble, embedder_of
from wordkiln.vectors.formats.parquet import write_matrix
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.neighbours import row_norms, unit_rows
from wordkiln.vectors.text_vectors import Pooling, sif_weights

_TEXTS_FOR_PROJECTION, _TEXTS_A_FILE = 50_000, 20_000
_CHUNKS, _SMALLEST_CHUNK, _LARGEST_CHUNK = 512, 8, 1024  # texts
_MOST_HELD_OUT = 2000  # texts
_SIF_A, _MEAN_KEPT = 2e-4, 0.25
_WEIGHT_OF_TOKENS = 1e-3  # in the PCA; they fix the directions that a few texts leave open


class _Projection(NamedTuple):
    mean: Floats
    matrix: Floats  # of shape (the teacher's dimensions, model.dim)

    def __call__(self, vectors: Floats) -> Floats:
        with one_blas_thread():
            return np.asarray((vectors - self.mean) @ self.matrix)


def _make_targets(job: Job) -> Outcome:
    settings, taught, encoded = job.settings, job.inputs[TEACHER], job.inputs[VOCABULARY]
    sample, parts = TeacherResult.of(taught.manifest), taught.parts_for("examples")
    encoded.require_intact(wordpiece.FILE_NAME)
    if settings.model.dim > sample.dimensions:
        cause = f"model.dim is {settings.model.dim}, and the teacher has only {sample.dimensions}"
        raise InputError(cause, "lower model.dim")
    sizes, files = [part.examples for part in parts], taught.files_for("examples")
    share = min(settings.vocabulary.held_out, _MOST_HELD_OUT / sample.texts)
    size = min(max(sample.texts // _CHUNKS, _SMALLEST_CHUNK), _LARGEST_CHUNK)
    writer = _Writer(settings, encoded.folder, job.folder, share, size)
    first = pack(files, sizes, _TEXTS_FOR_PROJECTION)[0]
    projection, start = job.engine.run_alone(
        partial(writer.first_table, first, taught.files_for("tokens"), job.base_model)
    )
    groups = list(enumerate(pack(files, sizes, _TEXTS_A_FILE)))
    results = job.engine.map(partial(writer.examples, projection), groups, "targets")
    counts = sum((own for _, own in results), Counter[str]())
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
        [start, *(part for own, _ in results for part in own)],
        statistics.without_tokens(outside_sample=left),
        WithHeldOut(held_out=held, **counts),
    )


@dataclass(frozen=True)
class _Writer:
    """The stage's tasks."""

    settings: Settings
    encoded: Location
    folder: Location
    held_out_share: float
    chunk_texts: int

    def first_table(
        self, of_texts: Sequence[Location], of_tokens: Sequence[Location], base: Pinned | None
    ) -> tuple[_Projection, Part]:
        vocabulary, (texts, vectors) = Vocabulary.cached(self.encoded), _read(of_texts)
        tokens, rows = _read(of_tokens)
        ids, mean = vocabulary.ids_of(tokens), _offset(vectors)
        rows = rows[ids >= 0][np.argsort(ids[ids >= 0])]
        rows -= rows.mean(axis=0)
        with one_blas_thread():
            if base:
                matrix = procrustes((vectors - mean).T @ self._base_texts(base, texts))
            else:
                matrix = _principal_axes(vectors - mean, rows, self.settings.model.dim)
            table = (
                rows
                @ matrix
                * sif_weights(vocabulary.counts / vocabulary.counts.sum(), _SIF_A)[:, None]
            )
        path = attempt_path("start", ".parquet")
        write_matrix(self.folder / path, "word", vocabulary.words, table / row_norms(table).mean())
        part = Part.written(self.folder, path, use="start")
        return _Projection(mean.astype(np.float32), matrix), part

    def examples(
        self, projection: _Projection, task: tuple[int, Sequence[Location]]
    ) -> tuple[list[Part], Counter[str]]:
        (number, files), parts, counts = task, list[Part](), Counter[str]()
        texts, vectors = _read(files)
        block, targets = self._analyser.block(texts), unit_rows(projection(vectors))
        offsets, spelled = block.by_text(len(texts))
        ids = Vocabulary.cached(self.encoded).ids_of(block.spellings)[spelled]
        known = Sentences(offsets, ids).mask_words(ids >= 0).sorted()
        held = mix(hash_words(texts)) < self.held_out_share * 2.0**32
        counts["unknown_held_out"] = int((np.diff(offsets) - known.lengths)[held].sum())
        for use, chosen in (("examples", ~held), ("held_out", held)):
            rows = np.flatnonzero(chosen & (known.lengths > 0))
            runs = np.array_split(rows, max(1, math.ceil(len(rows) / self.chunk_texts)))
            chunks = (TextTargets(known.take(run), targets[run]).to_table() for run in runs)
            tokens, stem = int(known.lengths[rows].sum()), f"{use}/part-{number:06d}"
            parts += write_examples(self.folder, stem, TextTargets, chunks, use, tokens=tokens)
            counts.update({f"texts_{use}": len(rows), f"tokens_{use}": tokens})
        return parts, counts

    @property
    def _analyser(self) -> Analyser:
        """The sample has no markup left."""
        plain = self.settings.tokenize.model_copy(update={"markup": False})
        return Analyser(plain, tokenizer=WordPiece.read(self.encoded))

    def _base_texts(self, base: Pinned, texts: pa.StringArray) -> Floats:
        """The texts' unit vectors, from the rows that the model will take over."""
        found: Embeddings = weighted_base_vectors(base, distilled_settings(self.settings))
        require_dimensions(base, found.dim, self.settings.model.dim)
        lexicon = Lexicon(found.words, trained_analyser=self._analyser)
        embedder = embedder_of(assemble(lexicon, found.vectors[:]))
        return embedder.embed_batch(texts, Pooling(normalize=True))[0]


def _read(files: Sequence[Location]) -> tuple[pa.StringArray, Floats]:
    texts, vectors = zip(*map(read_vectors, files), strict=True)
    return pa.concat_arrays(texts), np.concatenate(vectors)


def _offset(vectors: Floats) -> Doubles:
    """What to subtract so that the mean is at most `_MEAN_KEPT` of a vector's length.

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
    defaults=TEACHER.defaults,
    disk=TEACHER.disk,
)

"""A fitted model, as tasks read it to export or measure it. They hold a block of it at a time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats, Ids
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.corpus.examples.held_out import HeldOut
from wordkiln.kernels.table_layout import padded
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.analyser import Analyser
from wordkiln.text.phrases import read_passes
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.wordpiece import WordPiece
from wordkiln.training.checkpoint import FitResult
from wordkiln.training.exported import combined_vectors, exported_width, rotated
from wordkiln.training.model import Model
from wordkiln.training.model_source import ModelSource
from wordkiln.training.stored_model import StoredModel
from wordkiln.training.tables import Tables
from wordkiln.vectors.embeddings import Embeddings, assemble
from wordkiln.vectors.lexicon import Lexicon, Provenance
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.postprocessing import FREQUENT_WORDS, Shrinkage
from wordkiln.vectors.precision import rounded
from wordkiln.vectors.serving import SavedModel, open_serving
from wordkiln.vectors.subwords import Subwords

_NUMBERS_A_BLOCK = 1 << 21  # a fastText word needs many more for its n-grams
_LARGE_MATRIX = 1 << 26  # numbers; the blocks of a smaller one would outweigh it as text
_NUMBERS_A_SMALL_BLOCK = 1 << 18


@dataclass(frozen=True)
class FittedModel:
    """Reads the model from its stages. It holds no weights, so it can be sent to any task."""

    settings: Settings
    trained: Artifact
    source: ModelSource
    phrases_folder: Location | None
    examples: Examples
    held_out: HeldOut
    version_files: Mapping[str, Artifact]  # by name, the stage that holds each
    rotation: Floats | None = None
    shrinkage: Shrinkage = field(default_factory=Shrinkage)
    normalizes: bool = False

    @property
    def model(self) -> Model:
        model: Model = self.source.open()
        return model

    @property
    def stored(self) -> StoredModel:
        parts = self.trained.manifest.parts
        return StoredModel(self.trained.folder, self.model.estimated_tables, parts)

    def post_processed(self, rotation: Floats | None = None) -> "FittedModel":
        """Rotate the model, and fit its shrinkage on the frequent words."""
        fitted = replace(self, rotation=rotation, shrinkage=Shrinkage(), normalizes=False)
        normalizes = self.settings.export.normalize
        if not self.settings.export.level:
            return replace(fitted, normalizes=normalizes)
        frequent = np.arange(min(FREQUENT_WORDS, len(self.model.vocabulary)), dtype=np.int32)
        contexts = None
        if self.settings.export.vector == "word":
            model, tables = fitted._working_set(fitted.weights, frequent)
            contexts = model.context_vectors(tables)
        plan = FitResult.of(self.trained.manifest).plan
        flattening = self.model.flattening(plan.replicas if plan else 1)
        shrinkage = Shrinkage.fit(fitted.vectors_of(frequent), contexts, flattening)
        return replace(fitted, shrinkage=shrinkage, normalizes=normalizes)

    def weights(self, name: str) -> RowBlocks:
        table = next(table for table in self.stored.tables if table.name == name)
        return self.stored.matrix(name).transformed(
            partial(rotated, table, self.rotation), table.columns
        )

    def vectors_of(self, words: Ids) -> Floats:
        """Return the exported vectors of some words, in ascending order of their ids."""
        return self._vectors_from(self.weights, words)

    def word_rows(self) -> RowBlocks:
        size = len(self.model.vocabulary)
        width = exported_width(self.model, self.settings.export)
        is_large = size * width >= _LARGE_MATRIX
        numbers = _NUMBERS_A_BLOCK if is_large else _NUMBERS_A_SMALL_BLOCK
        edges = [*range(0, size, max(1, numbers // width)), size]

        # Every block of words needs n-grams from all over the rows that follow the words.
        weights = cache(lambda name: self.weights(name).kept_from_row(size))

        def read(block: int) -> Floats:
            return self._vectors_from(weights, np.arange(*edges[block : block + 2], dtype=np.int32))

        return RowBlocks(edges, width, read)

    def _vectors_from(self, weights: Callable[[str], RowBlocks], words: Ids) -> Floats:
        model, tables = self._working_set(weights, words)
        return self.finished(combined_vectors(model, tables, self.settings.export))

    def finished(self, vectors: Floats) -> Floats:
        """Apply the last steps of the export."""
        shrunk = self.shrinkage(vectors)
        return unit_rows(shrunk) if self.normalizes else shrunk

    def _working_set(self, weights: Callable[[str], RowBlocks], words: Ids) -> tuple[Model, Tables]:
        working = self.model.working_set(DistinctIds(words))
        return working.model, _OnDemand(lambda name: padded(weights(name)[working.rows[name]]))

    def ngram_rows(self) -> RowBlocks:
        """Return the shrunk n-gram rows. A word's vector is still the mean of its rows."""
        rows = self.weights("word").from_row(len(self.model.vocabulary))
        return rows.transformed(self.shrinkage, self.model.dim)

    def subwords(self) -> Subwords | None:
        buckets = self.model.subwords()
        return Subwords(*buckets, self.ngram_rows().whole(), self.normalizes) if buckets else None

    def analyser(self) -> Analyser:
        settings = self.settings
        has_pieces = settings.tokenize.kind == "wordpiece"
        pieces = WordPiece.read(self.source.folder) if has_pieces else None
        passes = read_passes(self.phrases_folder) if self.phrases_folder else []
        return Analyser(settings.tokenize, passes, settings.input.document == "file", pieces)

    def embeddings(self, base_words: Iterable[tuple[pa.Array, Floats]] = ()) -> Embeddings:
        """Return the vectors as a test will get them after the export, with any words added."""
        vocabulary = self.model.vocabulary
        matrix = self.word_rows().whole()
        if added := list(base_words):
            words = pa.concat_arrays([vocabulary.words, *(words for words, _ in added)])
            vocabulary = vocabulary.extended_to(words)
            matrix = np.concatenate([matrix, *(vectors for _, vectors in added)])
        lexicon = Lexicon(
            vocabulary.word_list,
            vocabulary=vocabulary,
            trained_analyser=self.analyser(),
            provenance=Provenance(self.settings.input, self.source.folder),
            text_vectors=self.settings.model.text_vectors,
        )
        serving = open_serving(_BeforeExport(self), self.subwords())
        context = serving.context_model(None) if serving.context_model else None
        return assemble(lexicon, rounded(matrix, self.settings.export.precision), serving, context)

    def size_metrics(self, zero_vectors: int) -> dict[str, Any]:
        vocabulary = self.model.vocabulary
        known = int(vocabulary.counts.sum())
        return {
            "words": len(vocabulary),
            "dimensions": exported_width(self.model, self.settings.export),
            "zero_vectors": zero_vectors,
            "tokens": known + vocabulary.unknown_tokens,
            "coverage": known / (known + vocabulary.unknown_tokens),
        }


@dataclass(frozen=True)
class _BeforeExport(SavedModel):
    """Gives a family's `serve.py` what the version will hold."""

    fitted: FittedModel

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        return self.fitted.settings.sections()

    def vocabulary(self) -> Vocabulary:
        return self.fitted.model.vocabulary

    def weights(self, table: str) -> RowBlocks:
        return self.fitted.weights(table)

    def holds(self, name: str) -> bool:
        return name in self.fitted.version_files

    def read_file(self, name: str) -> bytes:
        stage = self.fitted.version_files[name]
        stage.require_intact(name)
        return (stage.folder / name).read_bytes()

    def ngram_buckets(self) -> tuple[Ngrams, Ids] | None:
        return self.fitted.model.subwords()


class _OnDemand(dict[str, Floats]):
    """Reads a table when the model first asks for it, because most exports need only one."""

    def __init__(self, read: Callable[[str], Floats]) -> None:
        self._read = read

    def __missing__(self, name: str) -> Floats:
        return self.setdefault(name, self._read(name))


def count_zero_rows(vectors: Floats) -> int:
    return int((~vectors.any(axis=1)).sum())

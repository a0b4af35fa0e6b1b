"""Writes the files of a version. Each is streamed from the shards by a task of its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.config.value_types import LARGEST_WINDOW
from wordkiln.engines.base import Engine
from wordkiln.storage.chunks import ChunkReader
from wordkiln.storage.layout import weights_path
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import open_parquet, write_parquet
from wordkiln.storage.parts import Part, attempt_path, pack
from wordkiln.storage.read_ahead import read_ahead
from wordkiln.storage.segments import read_arrays, write_arrays
from wordkiln.text import phrases, vocabulary, wordpiece
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.training.fitted import FittedModel, count_zero_rows
from wordkiln.training.stored_model import Shard, StoredModel
from wordkiln.training.tables import Table
from wordkiln.vectors.embeddings import matrix_of
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.fasttext import Arguments
from wordkiln.vectors.formats.parquet import DOCUMENT_SHRINKAGE_FILE, SUBWORDS_FILE, write_matrix
from wordkiln.vectors.formats.word2vec import numbers_as_text
from wordkiln.vectors.formats.writing import Format, writers
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.loading import Pinned

_Writer = Callable[[Location], list[str]]  # it returns the paths that it wrote in the folder
_MOST_TASKS_WITH_NGRAMS = 32  # each reads them all
_NUMBERS_A_FILE = 1 << 23  # of the documents


class StagedVectors(NamedTuple):
    """The exported vectors, which are computed once for all formats."""

    stored: StoredModel
    as_text: list[Part]  # the same blocks with their numbers spelled, if that is worth doing
    zeros: int  # the vectors that are zero

    def read_text(self) -> Iterator[pa.StringArray]:
        folder = self.stored.folder
        for offsets, utf8 in read_ahead(
            partial(read_arrays, folder), self.as_text, folder, depth=4
        ):
            rows = len(offsets.view(np.int32)) - 1
            yield pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(utf8))


def stage_vectors(fitted: FittedModel, staged: Location, engine: Engine) -> StagedVectors:
    """Compute the vectors in parallel. A file of text is then only joined by its one task."""
    matrix = fitted.word_rows()
    tasks = min(matrix.block_count, engine.capacity.cores)
    if fitted.model.subword_bytes(("parquet",)):
        tasks = min(tasks, _MOST_TASKS_WITH_NGRAMS)
    formats = fitted.settings.export.formats
    spells = tasks > 1 and any(name.endswith("_text") for name in formats)

    def write(blocks: range) -> tuple[list[Part], list[Part], int]:
        parts = []
        as_text = []
        zeros = 0
        for rows, values in fitted.word_rows().blocks(blocks):
            path = attempt_path("vectors/block", ".rows")
            where = ("vectors", rows.start, rows.stop)
            parts.append(write_arrays(staged, path, [values], shard=where))
            zeros += count_zero_rows(values)
            if spells:
                as_text.append(_write_as_text(staged, values))
        return parts, as_text, zeros

    edges = (matrix.block_count * task // tasks for task in range(tasks + 1))
    results = engine.map(write, [range(*pair) for pair in pairwise(edges)])
    parts, as_text, zeros = zip(*results, strict=True)
    stored = StoredModel(staged, [Table("vectors", *matrix.shape)], [*chain(*parts)])
    return StagedVectors(stored, [*chain(*as_text)], sum(zeros))


def _write_as_text(staged: Location, vectors: Floats) -> Part:
    _, offsets, utf8 = numbers_as_text(vectors).buffers()
    ends = np.frombuffer(offsets, np.int32, len(vectors) + 1)
    arrays: list[NDArray[Any]] = [ends, np.frombuffer(utf8, np.uint8, ends[-1])]
    return write_arrays(staged, attempt_path("vectors/text", ".rows"), arrays)


class StagedWords(NamedTuple):
    """For `train.keep_base_words`: the base model's words that the corpus lacks.

    They follow the trained words, with the vectors that they had. They have no rows in the model.
    """

    file: Location  # of the words
    parts: list[Part]  # of their vectors
    size: int

    def read(self) -> pa.StringArray:
        with open_parquet(self.file) as reader:
            return reader.read(use_threads=False)["word"].combine_chunks()


def stage_base_words(fitted: FittedModel, base_model: Pinned, staged: Location) -> StagedWords:
    """Copy those words in one task, because a file of vectors has to be read from its start."""
    first = end = len(fitted.model.vocabulary)
    all_words = []
    parts = []
    for words, vectors in absent_words(fitted, base_model):
        where = ("vectors", end, end + len(words))
        end += len(words)
        parts.append(
            write_arrays(staged, attempt_path("vectors/base", ".rows"), [vectors], shard=where)
        )
        all_words.append(words)
    file = staged / attempt_path("vectors/words", ".parquet")
    write_parquet(file, pa.table({"word": pa.chunked_array(all_words, pa.string())}))
    return StagedWords(file, parts, end - first)


def absent_words(fitted: FittedModel, base_model: Pinned) -> Iterator[tuple[pa.Array, Floats]]:
    """Yield the base model's words that the corpus lacks, with their vectors as exported."""
    base = fitted.model.base_vectors(base_model)
    trained = fitted.model.vocabulary.word_list
    for start in range(0, len(base), WORDS_AT_ONCE):
        words = pa.array(base.words[start : start + WORDS_AT_ONCE], pa.string())
        if (is_absent := trained.find(words) < 0).any():
            vectors = matrix_of(base)[start : start + WORDS_AT_ONCE][is_absent]
            yield words.filter(is_absent), fitted.finished(vectors)


@dataclass(frozen=True)
class VersionFiles:
    """Writes the vectors in each format, the weights, and what turns text into words."""

    fitted: FittedModel
    vectors: StagedVectors
    staged: Location
    base_words: StagedWords | None = None

    def write(self, engine: Engine) -> list[tuple[Location, list[Part]]]:
        """Return each task's folder with its files. Each attempt writes a folder of its own."""
        export = self.fitted.settings.export
        values = self.fitted.settings.sections()
        recorded = values["model"] | values["train"] | values["vocabulary"]
        if recorded.get("window") == "all":
            recorded["window"] = LARGEST_WINDOW
        known = (key for key in Arguments._fields if recorded.get(key) is not None)
        header = Arguments(**{key: recorded[key] for key in known})
        catalog = writers(export.spark_columns, header)
        # The text formats take longest, so they start first.
        names = sorted({"parquet", *export.formats}, key=lambda name: ("text" not in name, name))
        tasks: list[_Writer] = [partial(self._format, name, catalog[name]) for name in names]
        if self.fitted.model.stores_weights:
            shared = (table for table in self.fitted.stored.tables if not table.owned)
            tasks += [partial(self._weights, table.name) for table in shared]
        return engine.map(self._attempt, [*tasks, self._words], "export")

    def _attempt(self, write: _Writer) -> tuple[Location, list[Part]]:
        folder = self.staged / attempt_path("export", "")
        return folder, [Part.checksummed(folder, path) for path in write(folder)]

    def _format(self, name: str, chosen: Format, folder: Location) -> list[str]:
        fitted = self.fitted
        words = fitted.model.vocabulary
        vectors = self.vectors.stored
        if base := self.base_words:
            words = words.extended_to(pa.concat_arrays([words.words, base.read()]))
            vectors = StoredModel(vectors.folder, vectors.tables, [*vectors.parts, *base.parts])
        subwords = fitted.subwords() if name in ("fasttext_binary", "model2vec") else None
        analyser = fitted.analyser() if name == "model2vec" else None
        outputs = None
        if name == "fasttext_binary":
            unshrink = fitted.shrinkage.inverse
            outputs = fitted.weights("context").transformed(unshrink, fitted.model.dim)
        lexicon = Lexicon(
            words.word_list,
            vocabulary=words,
            trained_analyser=analyser,
            text_vectors=fitted.settings.model.text_vectors,
        )
        target = folder / chosen.name_in_version
        matrix = vectors.matrix("vectors")
        precision = fitted.settings.export.precision
        content = FileContent(lexicon, matrix, subwords, outputs, self.vectors.read_text, precision)
        chosen.write(content, target)
        return [file.path.removeprefix(f"{folder.path}/") for file in chosen.files(target)]

    def _weights(self, table: str, folder: Location) -> list[str]:
        values = self.fitted.weights(table)
        rows = np.arange(len(values), dtype=np.int32)
        write_matrix(folder / weights_path(table), "row", rows, values)
        return [weights_path(table)]

    def _words(self, folder: Location) -> list[str]:
        """Write what turns text into the model's words and n-grams."""
        fitted = self.fitted
        paths = [vocabulary.FILE_NAME]
        fitted.model.vocabulary.write(folder)
        if fitted.phrases_folder:
            with open_parquet(fitted.phrases_folder / phrases.FILE_NAME) as reader:
                write_parquet(folder / phrases.FILE_NAME, reader.read(use_threads=False))
            paths.append(phrases.FILE_NAME)
        if pieces := fitted.analyser().pieces:
            pieces.write(folder)
            paths.append(wordpiece.FILE_NAME)
        if subwords := fitted.model.subwords():
            precision = fitted.settings.export.precision
            write_matrix(
                folder / SUBWORDS_FILE, "bucket", subwords[1], fitted.ngram_rows(), precision
            )
            paths.append(SUBWORDS_FILE)
        return paths


def write_document_vectors(fitted: FittedModel, folder: Location, engine: Engine) -> list[Part]:
    """Write each owned table, such as `document`, to a folder of small files: `documents`."""
    model = fitted.stored
    rotation = fitted.rotation
    examples = fitted.examples
    source = examples.folder
    precision = fitted.settings.export.precision
    shrinkage = fitted.shrinkage  # the words', to keep one space

    def write(task: tuple[int, list[tuple[Shard, Part]]]) -> Part:
        number, pairs = task
        shards, parts = zip(*pairs, strict=True)
        ids = pa.concat_tables(ChunkReader(source).read_all(parts))["id"].combine_chunks()
        path = attempt_path(f"{shards[0].table.name}s/part-{number:06d}", ".parquet")
        rows = np.concatenate([*map(model.read, shards)])
        vectors = shrinkage(rows if rotation is None else rows @ rotation)
        write_matrix(folder / path, "id", ids, vectors, precision)
        return Part.checksummed(folder, path, examples=len(ids))

    tasks = []
    for shards in model.owned.values():
        sizes = [(shard.stop - shard.start) * shard.table.columns for shard in shards]
        tasks += pack(list(zip(shards, examples.passes[0], strict=True)), sizes, _NUMBERS_A_FILE)
    if not tasks:
        return []
    return [*engine.map(write, list(enumerate(tasks)), "export"), _write_shrinkage(fitted, folder)]


def _write_shrinkage(fitted: FittedModel, folder: Location) -> Part:
    """Write the shrinkage as a matrix. Inferred vectors come from raw weights, and need it too."""
    dim = fitted.settings.model.dim
    path = DOCUMENT_SHRINKAGE_FILE
    matrix = fitted.shrinkage(np.eye(dim, dtype=np.float32))
    write_matrix(folder / path, "row", np.arange(dim), matrix)
    return Part.checksummed(folder, path)

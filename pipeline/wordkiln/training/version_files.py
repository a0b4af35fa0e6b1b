"""Writes the files of a version. Each is streamed from the shards by a task of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import pyarrow as pa

from wordkiln.config.value_types import LARGEST_WINDOW
from wordkiln.engines.base import Engine
from wordkiln.storage.layout import weights_path
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import open_parquet, write_parquet
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.segments import write_arrays
from wordkiln.text import phrases, vocabulary, wordpiece
from wordkiln.training.base_words import StagedWords
from wordkiln.training.fitted import FittedModel, count_zero_rows
from wordkiln.training.stored_model import StoredModel
from wordkiln.training.tables import Table
from wordkiln.training.weight_files import write_weights
from wordkiln.vectors.formats.catalog import Format, writers
from wordkiln.vectors.formats.fasttext import Arguments
from wordkiln.vectors.formats.parquet import SUBWORDS_FILE, write_matrix
from wordkiln.vectors.word_vectors import WordVectors

_Writer = Callable[[Location], list[str]]  # it returns the paths that it wrote in the folder
_MOST_TASKS = 32  # with fastText, each reads all the n-grams


def stage_vectors(fitted: FittedModel, staged: Location, engine: Engine) -> tuple[StoredModel, int]:
    """Compute the exported vectors once for all formats. Also count those that are zero."""

    def write(blocks: range) -> tuple[list[Part], int]:
        matrix, parts, zeros = fitted.word_rows(), [], 0
        for rows, values in matrix.blocks(blocks):
            path, where = attempt_path("vectors/block", ".rows"), ("vectors", rows.start, rows.stop)
            parts.append(write_arrays(staged, path, [values], shard=where))
            zeros += count_zero_rows(values)
        return parts, zeros

    matrix = fitted.word_rows()
    tasks = min(matrix.block_count, engine.capacity.cores, _MOST_TASKS)
    edges = (matrix.block_count * task // tasks for task in range(tasks + 1))
    results = engine.map(write, [range(*pair) for pair in pairwise(edges)])
    parts = [part for own, _ in results for part in own]
    vectors = StoredModel(staged, [Table("vectors", *matrix.shape)], parts)
    return vectors, sum(zeros for _, zeros in results)


@dataclass(frozen=True)
class VersionFiles:
    fitted: FittedModel
    vectors: StoredModel
    staged: Location
    base_words: StagedWords | None = None

    def write(self, engine: Engine, with_weights: bool) -> list[tuple[Location, list[Part]]]:
        """Return each task's folder with its files. Each attempt writes a folder of its own."""
        export, values = self.fitted.settings.export, self.fitted.settings.sections()
        recorded = values["model"] | values["train"] | values["vocabulary"]
        if recorded.get("window") == "all":
            recorded["window"] = LARGEST_WINDOW
        header = Arguments(**{key: recorded[key] for key in Arguments._fields if key in recorded})
        catalog = writers(export.spark_columns, header)
        # The text formats take longest, so they start first.
        names = sorted({"parquet", *export.formats}, key=lambda name: ("text" not in name, name))
        tasks: list[_Writer] = [partial(self._format, name, catalog[name]) for name in names]
        if with_weights:
            shared = (table for table in self.fitted.stored.tables if not table.owned)
            tasks += [partial(self._weights, table.name) for table in shared]
        return engine.map(self._attempt, [*tasks, self._words], "export")

    def _attempt(self, write: _Writer) -> tuple[Location, list[Part]]:
        folder = self.staged / attempt_path("export", "")
        return folder, [Part.checksummed(folder, path) for path in write(folder)]

    def _format(self, name: str, chosen: Format, folder: Location) -> list[str]:
        fitted, words = self.fitted, self.fitted.model.vocabulary
        vectors = self.vectors
        if base := self.base_words:
            words = words.extended_to(pa.concat_arrays([words.words, base.read()]))
            vectors = StoredModel(vectors.folder, vectors.tables, [*vectors.parts, *base.parts])
        record = WordVectors(words.word_list, vectors.matrix("vectors"), vocabulary=words)
        if name == "fasttext_binary":
            outputs = fitted.weights("context").transformed(
                fitted.shrinkage.inverse, fitted.model.dim
            )
            record.subwords, record.output_rows = fitted.subwords(), outputs
        if name == "model2vec":
            record.subwords, record.trained_analyser = fitted.subwords(), fitted.analyser()
        chosen.write(record, target := folder / chosen.name_in_version)
        return [file.path.removeprefix(f"{folder.path}/") for file in chosen.files(target)]

    def _weights(self, table: str, folder: Location) -> list[str]:
        write_weights(folder / weights_path(table), self.fitted.weights(table))
        return [weights_path(table)]

    def _words(self, folder: Location) -> list[str]:
        """Write what turns text into the model's words and n-grams."""
        fitted, paths = self.fitted, [vocabulary.FILE_NAME]
        fitted.model.vocabulary.write(folder)
        if fitted.phrases_folder:
            with open_parquet(fitted.phrases_folder / phrases.FILE_NAME) as reader:
                write_parquet(folder / phrases.FILE_NAME, reader.read(use_threads=False))
            paths.append(phrases.FILE_NAME)
        if pieces := fitted.analyser().pieces:
            pieces.write(folder)
            paths.append(wordpiece.FILE_NAME)
        if subwords := fitted.model.subwords():
            write_matrix(folder / SUBWORDS_FILE, "bucket", subwords[1], fitted.ngram_rows())
            paths.append(SUBWORDS_FILE)
        return paths

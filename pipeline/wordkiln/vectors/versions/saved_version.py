"""Opens a version: its vectors, and through its family's `serve.py` whatever else it can do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.config.sections import InputSettings, TextVectors
from wordkiln.errors import InputError
from wordkiln.storage.layout import WORK, weights_path
from wordkiln.storage.location import Location
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.arrow import as_numpy
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.word_list import WordList
from wordkiln.vectors.embeddings import Embeddings, assemble
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.parquet import (
    PARQUET_FILE,
    SUBWORDS_FILE,
    open_matrix,
    read_compact,
    read_keys,
)
from wordkiln.vectors.formats.reading import read_standalone
from wordkiln.vectors.lexicon import Lexicon, Provenance
from wordkiln.vectors.mapped import mapped_copy, stamp_of
from wordkiln.vectors.serving import SavedModel, open_serving
from wordkiln.vectors.subwords import Subwords
from wordkiln.vectors.versions.version import TEXT_FILES, Lineage, Version

LARGE_BYTES = 256 << 20  # commands and jobs map a version whose vectors are larger
_MATRICES = (PARQUET_FILE, SUBWORDS_FILE)


@dataclass(frozen=True)
class SavedVersion(SavedModel):
    """Reads the model in a version. Each file is first checked against the manifest."""

    version: Version
    mapped_as: str | None = None  # the identity of its mapped copy, if the vectors are mapped

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        return self.version.settings

    @property
    def metrics(self) -> Mapping[str, Any]:
        return self.version.export_metrics

    @property
    def kind(self) -> str:
        return str(self.version.setting("model", "kind"))

    def vocabulary(self) -> Vocabulary:
        self.version.require_as_listed(*TEXT_FILES)
        return Vocabulary.read(self.version.folder)

    def weights(self, table: str) -> RowBlocks:
        return open_matrix(self._checked(weights_path(table)))

    def holds(self, name: str) -> bool:
        return self.version.holds(name)

    def read_file(self, name: str) -> bytes:
        if not self.version.holds(name):
            raise InputError(f"{self.version.folder} has no file {name}", "repeat the run")
        return self._checked(name).read_bytes()

    def ngram_buckets(self) -> tuple[Ngrams, Ids] | None:
        if not self.version.holds(SUBWORDS_FILE):
            return None
        sizes = (self.version.setting("model", key) for key in ("min_n", "max_n", "buckets"))
        buckets = read_keys(self.version.folder / SUBWORDS_FILE, "bucket")
        return Ngrams(*sizes), as_numpy(buckets)

    def hold(self, name: str, read: Callable[[], RowBlocks]) -> Floats:
        if not self.mapped_as:
            return read().whole(pageable=False)

        def content() -> FileContent:
            return FileContent(Lexicon(self.vocabulary().word_list), read())

        return np.asarray(mapped_copy(f"{self.mapped_as} {name}", content).vectors)

    def _checked(self, path: str) -> Location:
        self.version.require_as_listed(path)
        return self.version.folder / path


def open_version(
    version: Version, mmap: bool | None, limit: int | None, in_context: bool
) -> Embeddings:
    """Load a version. The options are those of `loading.load_from`."""
    version.require_as_listed(*TEXT_FILES)
    parts = [part for part in version.manifest.parts if part.path in _MATRICES]
    if mmap or (mmap is None and sum(part.size for part in parts) > LARGE_BYTES):
        paths = filter(version.holds, _MATRICES)
        stamps = [stamp_of((version.folder / path).describe()) for path in paths]
        identity = repr((stamps, version.manifest.finished))
        saved = SavedVersion(version, identity)
        content = mapped_copy(identity, partial(_open_in_blocks, saved))
    else:
        saved = SavedVersion(version)
        content = _read_whole(saved, limit)
    content = content.first(limit)

    lexicon = content.lexicon.with_corpus(
        trained_analyser=version.analyser,
        provenance=_provenance(version),
        text_vectors=version.section("text_vectors", TextVectors),
    ).as_limited(limit)
    serving = open_serving(saved, content.composer)
    context = serving.context_model(None) if in_context and serving.context_model else None
    return assemble(lexicon, content.vectors, serving, context)


def open_rows(folder: Location) -> FileContent:
    """Read the words of a version. Its vectors are read a block at a time, as they are needed."""
    vectors = open_matrix(folder / PARQUET_FILE)
    words = WordList(read_keys(folder / PARQUET_FILE, "word"))
    return FileContent(Lexicon(words), vectors)


def with_counts(lexicon: Lexicon, version: Version) -> Lexicon:
    """Add a count for each row of the version's vectors. Words from a base model have 0."""
    vocabulary = Vocabulary.read(version.folder).first(len(lexicon))
    if len(vocabulary) < len(lexicon):
        vocabulary = vocabulary.extended_to(WordList.of(lexicon.words).array)
    return lexicon.with_corpus(vocabulary=vocabulary)


def _read_whole(saved: SavedVersion, limit: int | None) -> FileContent:
    # With a limit, the caller does not want the whole file to be read.
    saved.version.require_as_listed(*_MATRICES, sizes_only=limit is not None)
    return _completed(read_standalone(saved.version.folder / PARQUET_FILE, limit), saved)


def _open_in_blocks(saved: SavedVersion) -> FileContent:
    if saved.settings["export"]["precision"] != "float32":  # it stays as small when it is read
        return _read_whole(saved, None)
    saved.version.require_as_listed(*_MATRICES)
    return _completed(open_rows(saved.version.folder), saved)


def _completed(content: FileContent, saved: SavedVersion) -> FileContent:
    """Add the version's word counts, and its n-grams. Those stay in their file if the words do."""
    subwords = None
    if ngram_buckets := saved.ngram_buckets():
        ngrams, buckets = ngram_buckets
        file = saved.version.folder / SUBWORDS_FILE
        vectors: Any = np.zeros((0, content.dim), np.float32)
        if len(buckets):
            in_blocks = isinstance(content.vectors, RowBlocks)
            vectors = open_matrix(file) if in_blocks else read_compact(file, "bucket")[1]
        subwords = Subwords(ngrams, buckets, vectors)
    return FileContent(with_counts(content.lexicon, saved.version), content.vectors, subwords)


def _provenance(version: Version) -> Provenance:
    lineage = Lineage.read(version.folder)
    stage = lineage.stages["vocabulary"].fingerprint if lineage else "unknown"
    encoded = version.folder.parent.parent / WORK / "vocabulary" / stage
    return Provenance(version.section("input", InputSettings), encoded)

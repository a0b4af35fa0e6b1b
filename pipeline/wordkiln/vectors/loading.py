"""Loads vectors from an output folder, a version or a standalone file."""

import hashlib
import sys
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from numbers import Integral

from wordkiln.config.sections import InputSettings
from wordkiln.errors import InputError, WordkilnError
from wordkiln.models.language.bilm import BiLm
from wordkiln.storage.archives import locate
from wordkiln.storage.layout import WORK, is_own_folder, weights_path
from wordkiln.storage.location import Address, Location
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.storage.stored_file import StoredFile, unchanged
from wordkiln.text.analyser import Analyser
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.word_list import WordList
from wordkiln.vectors.embeddings import Embeddings, as_embeddings
from wordkiln.vectors.formats import model2vec, numpy_files, spark_ml
from wordkiln.vectors.formats.catalog import PARQUET_FILE
from wordkiln.vectors.formats.parquet import SUBWORDS_FILE, open_matrix, read_keys, read_subwords
from wordkiln.vectors.formats.reading import read_standalone
from wordkiln.vectors.mapped import mapped_copy
from wordkiln.vectors.prediction import (
    ItemPredictor,
    Predictor,
    predictor_rows,
    require_output_rows,
)
from wordkiln.vectors.subwords import Subwords
from wordkiln.vectors.versions.listed_files import TEXT_FILES, require_as_listed
from wordkiln.vectors.versions.version import Lineage, Version, find_version, following_pointer
from wordkiln.vectors.word_vectors import AnyVectors, Provenance, WordVectors

LARGE_BYTES = 256 << 20  # commands and jobs map a version whose vectors are larger


def load(path: Address, limit: int | None = None, *, mmap: bool = False) -> Embeddings:
    """Read word vectors, without starting Spark.

    Args:
        path: An output folder, for its current version; a version's folder; a folder that Spark
            or model2vec saved; or a file of word2vec, GloVe, fastText, Parquet or NumPy, which may
            be compressed or in an archive. It may be an address such as `s3://bucket/folder`.
        limit: Read only this many of the first words. Except in Spark, they are the most frequent.
        mmap: Map a read-only copy on the local disk, instead of reading the vectors into memory.
            The first call makes the copy, and processes share it.

    Raises:
        InputError: There are no vectors at the path, or they are damaged.
    """
    if limit is not None and (
        isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 1
    ):
        raise InputError(f"limit should be a whole number of 1 or more, not {limit!r:.40}")
    return as_embeddings(load_from(Location.parse(path), mmap, limit and min(limit, sys.maxsize)))


def load_any_size(path: Address) -> Embeddings:
    return as_embeddings(load_from(Location.parse(path)))


def load_from(
    location: Location, mmap: bool | None = None, limit: int | None = None
) -> WordVectors:
    """By default, a large version is mapped."""
    if not is_standalone(location := locate(location)):
        return following_pointer(location, partial(_read_version, mmap, limit))
    if not mmap:
        return read_standalone(location, limit)
    pinned = pin(location)
    record = mapped_copy(repr((pinned.stamps, limit)), partial(pinned.load, limit))
    record.trained_analyser = analyser_at(location)
    return record


def analyser_at(location: Location) -> Analyser | None:
    """How these vectors split text, if they record it."""
    if not is_standalone(location):
        return find_version(location).analyser
    return model2vec.read_analyser(location) if model2vec.is_model(location) else None


def open_plain(location: Location) -> AnyVectors:
    """Only the words and vectors. Those of a version are read a block at a time, as needed."""
    if is_standalone(location):
        return load_from(location)
    vectors = open_matrix(location / PARQUET_FILE)
    return WordVectors(WordList(read_keys(location / PARQUET_FILE, "word")), vectors)


def is_standalone(location: Location) -> bool:
    """Whether this is a file or another tool's folder, and not a version or an output folder."""
    location = locate(location)
    with location.reporting_read_errors():
        if not location.is_folder():
            return True
        if is_own_folder(location):
            return False
        return spark_ml.is_model(location) or model2vec.is_model(location)


@dataclass(frozen=True)
class Pinned:
    """Vectors as they were when a job started."""

    location: Location  # a version's folder, or a standalone file
    version_name: str | None = None
    files: tuple[StoredFile, ...] = ()  # of standalone vectors; a version never changes
    stamps: tuple[str, ...] = ()  # for caches: they differ once anything else lies at the location

    @property
    def name(self) -> str:
        """A name that follows the content, for fingerprints. Standalone files are read for it."""
        if self.version_name:
            return self.version_name
        size = sum(file.size for file in self.files)
        return f"{self.location} ({size} bytes, checksum {_checksum(self)})"

    def load(self, limit: int | None = None) -> WordVectors:
        with unchanged(self.files):
            record = load_from(self.location, limit=limit)
        # Workers load at different times, and a deployment may put another version at the path.
        if self.version_name and self.stamps and pin(self.location).stamps != self.stamps:
            cause = f"{self.location} was replaced while this run was using it"
            raise WordkilnError(cause, "repeat the command")
        return record

    def require_unchanged(self) -> None:
        """Call where the vectors were pinned, because a stamp may differ between machines."""
        if self.files and pin(self.location).stamps != self.stamps:
            cause = f"{self.location} changed while this run was using it"
            raise WordkilnError(cause, "repeat the command once it is complete")

    def open_plain(self) -> AnyVectors:
        with unchanged(self.files):
            return open_plain(self.location)


def pin(location: Location) -> Pinned:
    """Resolve a path to the vectors that it holds now."""
    if not is_standalone(location := locate(location)):
        version = find_version(location)
        made = f"{version.manifest.finished:%Y%m%d-%H%M%S}-{version.manifest.fingerprint}"
        is_named = version.folder.name.endswith(version.manifest.fingerprint)
        name = version.folder.name if is_named else made
        return Pinned(version.folder, name, stamps=(version.manifest.finished.isoformat(),))
    places = [location]
    if location.is_folder():
        places = [location / path for path in sorted(location.file_sizes())] or places
    elif location.suffix == ".npy":
        places.append(numpy_files.words_file(location))
    files = tuple(place.describe() for place in places)
    return Pinned(location, files=files, stamps=tuple(map(_stamp, files)))


def _stamp(file: StoredFile) -> str:
    """An object's time has only whole seconds, so the store's own mark of its content is added."""
    if not file.location.store.has_objects:
        return file.stamp
    stored = (file.location.stored_as or file).location
    with stored.reporting_read_errors(), stored.open() as source:
        metadata = source.metadata()
    return repr((file.stamp, metadata.get("ETag"), metadata.get("generation")))


@lru_cache(maxsize=4)
def _checksum(standalone: Pinned) -> str:
    stored = dict.fromkeys(file.location.stored_as or file for file in standalone.files)
    with unchanged(stored), standalone.location.reporting_read_errors():
        checksums = [file.location.crc32() for file in stored]
    return hashlib.sha256(repr(checksums).encode()).hexdigest()[:16]


def _read_version(mmap: bool | None, limit: int | None, version: Version) -> WordVectors:
    file = version.folder / PARQUET_FILE
    matrices = [PARQUET_FILE, SUBWORDS_FILE] if version.holds(SUBWORDS_FILE) else [PARQUET_FILE]
    size = sum(part.size for part in version.manifest.parts if part.path in matrices)
    require_as_listed(version, *TEXT_FILES)
    identity = None
    if mmap or (mmap is None and size > LARGE_BYTES):
        stamps = [_stamp((version.folder / path).describe()) for path in matrices]
        identity = repr((stamps, version.manifest.finished))
        record = mapped_copy(identity, partial(_open_in_blocks, version))
    else:
        # With a limit, the caller does not want the whole file to be read.
        require_as_listed(version, *matrices, sizes_only=limit is not None)
        record = _completed(read_standalone(file, limit), version)
    record.trained_analyser = version.analyser
    if (normalizes := bool(version.settings["export"].get("normalize"))) and record.subwords:
        record.subwords = replace(record.subwords, normalizes=True)
    lineage = Lineage.read(version.folder)
    stage = lineage.stages["vocabulary"].fingerprint if lineage else "unknown"
    record.provenance = Provenance(
        version.section("input", InputSettings),
        version.folder.parent.parent / WORK / "vocabulary" / stage,
        partial(_read_predictor, version, identity),
    )
    trained = partial(_read_vocabulary, version)
    network = BiLm.of(version.settings["model"], trained, partial(_open_weights, version))
    record.add_network(network, normalizes)
    return record.first(limit)


def _open_in_blocks(version: Version) -> AnyVectors:
    require_as_listed(version, PARQUET_FILE, SUBWORDS_FILE)
    return _completed(open_plain(version.folder), version)


def _open_weights(version: Version, table: str) -> RowBlocks:
    require_as_listed(version, weights_path(table))
    return open_matrix(version.folder / weights_path(table))


def _read_vocabulary(version: Version) -> Vocabulary:
    require_as_listed(version, *TEXT_FILES)
    return Vocabulary.read(version.folder)


def _read_predictor(version: Version, mapped_as: str | None) -> Predictor:
    def read() -> AnyVectors:
        weights, vocabulary = partial(_open_weights, version), _read_vocabulary(version)
        subwords = _read_subwords(version, version.setting("model", "dim"), in_blocks=True)
        rows = predictor_rows(version.settings, weights, vocabulary, subwords)
        return WordVectors(vocabulary.word_list, rows)

    require_output_rows(version.settings["model"])
    if mapped_as:
        return ItemPredictor.of(mapped_copy(f"{mapped_as} predictor", read).vectors)
    return ItemPredictor.of(read().vectors.whole(pageable=False))


def _completed(record: AnyVectors, version: Version) -> AnyVectors:
    """Add the version's n-gram vectors and word counts."""
    record.subwords = _read_subwords(version, record.dim, isinstance(record.vectors, RowBlocks))
    record.vocabulary = vocabulary_for(record, version)
    return record


def vocabulary_for(record: AnyVectors, version: Version) -> Vocabulary:
    """A count for each row of the version's vectors. Words from a base model have 0."""
    trained = Vocabulary.read(version.folder).first(len(record))
    is_whole = len(trained) == len(record)
    return trained if is_whole else trained.extended_to(WordList.of(record.words).array)


def _read_subwords(version: Version, dim: int, in_blocks: bool) -> Subwords | None:
    if not version.holds(SUBWORDS_FILE):
        return None
    ngrams = Ngrams(*(version.setting("model", key) for key in ("min_n", "max_n", "buckets")))
    return read_subwords(version.folder, ngrams, dim, in_blocks)

"""Loads vectors from an output folder, a version or a standalone file."""

import hashlib
import sys
from dataclasses import dataclass
from functools import lru_cache, partial
from numbers import Integral

from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.archives import locate
from wordkiln.storage.layout import is_own_folder
from wordkiln.storage.location import Address, Location
from wordkiln.storage.stored_file import StoredFile, unchanged
from wordkiln.text.analyser import Analyser
from wordkiln.vectors.embeddings import Embeddings, assemble
from wordkiln.vectors.formats import embedded_rows, model2vec, numpy_files, parquet, spark_ml
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.reading import read_standalone
from wordkiln.vectors.mapped import mapped_copy, stamp_of
from wordkiln.vectors.serving import Serving
from wordkiln.vectors.versions.saved_version import open_rows, open_version, with_counts
from wordkiln.vectors.versions.version import Version, find_version, following_pointer


def load(path: Address, limit: int | None = None, *, mmap: bool = False) -> Embeddings:
    """Read word vectors, without starting Spark.

    Args:
        path: An output folder, for its current version; a version's folder; a folder that Spark
            or model2vec saved; a result of `embed`; or a file of word2vec, GloVe, fastText, Parquet
            or NumPy, which may be compressed or in an archive. It may be an address such as
            `s3://bucket/folder`.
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
    limit = limit and min(limit, sys.maxsize)
    return load_from(Location.parse(path), mmap, limit, in_context=False)


def load_any_size(path: Address) -> Embeddings:
    """Like `load`, but a large version is mapped."""
    return load_from(Location.parse(path), in_context=False)


def load_from(
    location: Location, mmap: bool | None = None, limit: int | None = None, in_context: bool = True
) -> Embeddings:
    """Load vectors for a job or a test.

    Args:
        mmap: By default, a large version is mapped.
        in_context: Embed texts with the version's `context_model`, if it has one.
    """
    location = locate(location)
    if not is_standalone(location):
        read = partial(open_version, mmap=mmap, limit=limit, in_context=in_context)
        return following_pointer(location, read)
    if mmap:
        pinned = pin(location)
        content = mapped_copy(repr((pinned.stamps, limit)), partial(_read_pinned, pinned, limit))
        lexicon = content.lexicon
        if model2vec.is_model(location):
            lexicon = lexicon.with_corpus(
                trained_analyser=model2vec.read_analyser(location),
                text_vectors=model2vec.read_text_vectors(location),
            )
        elif location.suffix == ".parquet" and location.is_file():
            lexicon = lexicon.with_corpus(**parquet.text_handling(location, lexicon.words))
    else:
        content = read_standalone(location, limit)
        lexicon = content.lexicon
    lexicon = lexicon.as_limited(limit)
    return assemble(lexicon, content.vectors, Serving(composer=content.composer))


def _read_pinned(standalone: "Pinned", limit: int | None) -> FileContent:
    with unchanged(standalone.files):
        return read_standalone(standalone.location, limit)


def analyser_at(location: Location) -> Analyser | None:
    """Return how these vectors split text, if they record it."""
    if not is_standalone(location):
        return find_version(location).analyser
    return model2vec.read_analyser(location) if model2vec.is_model(location) else None


def open_plain(location: Location, counted_by: Version | None = None) -> Embeddings:
    """Open only the words and vectors. Those of a version are read a block at a time, as needed.

    Give that version as `counted_by` to read the words' counts too.
    """
    if is_standalone(location):
        return load_from(location)
    content = open_rows(location)
    lexicon = with_counts(content.lexicon, counted_by) if counted_by else content.lexicon
    return assemble(lexicon, content.vectors)


def is_standalone(location: Location) -> bool:
    """Whether this is a file or another tool's folder, and not a version or an output folder."""
    location = locate(location)
    with location.reporting_read_errors():
        if not location.is_folder():
            return True
        if is_own_folder(location):
            return False
        if embedded_rows.result_in(location):
            return True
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

    def load(self) -> Embeddings:
        with unchanged(self.files):
            vectors = load_from(self.location)
        # Workers load at different times, and a deployment may put another version at the path.
        if self.version_name and self.stamps and pin(self.location).stamps != self.stamps:
            cause = f"{self.location} was replaced while this run was using it"
            raise WordkilnError(cause, "repeat the command")
        return vectors

    def require_unchanged(self) -> None:
        """Refuse changed files. Call it where they were pinned: machines differ in their stamps."""
        if self.files and pin(self.location).stamps != self.stamps:
            cause = f"{self.location} changed while this run was using it"
            raise WordkilnError(cause, "repeat the command once it is complete")

    def open_plain(self) -> Embeddings:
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
    if location.is_folder() and (result := embedded_rows.result_in(location)):
        places = [location / part.path for part in result.parts]
    elif location.is_folder():
        places = [location / path for path in sorted(location.file_sizes())] or places
    elif location.suffix == ".npy":
        places.append(numpy_files.words_file(location))
    files = tuple(place.describe() for place in places)
    return Pinned(location, files=files, stamps=tuple(map(stamp_of, files)))


@lru_cache(maxsize=4)
def _checksum(standalone: Pinned) -> str:
    stored = dict.fromkeys(file.location.stored_as or file for file in standalone.files)
    with unchanged(stored), standalone.location.reporting_read_errors():
        checksums = [file.location.crc32() for file in stored]
    return hashlib.sha256(repr(checksums).encode()).hexdigest()[:16]

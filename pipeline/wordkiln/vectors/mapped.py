"""Uncompressed copies of vectors and classifiers on the local disk, which processes map and share.

A copy is a folder in the cache. It is only a cache: any copy may be deleted at any time.
"""

import functools
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.stored_file import StoredFile
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.word_list import WordList
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.precision import Matrix, of_stored, stored_form
from wordkiln.vectors.subwords import Subwords

CACHE_VARIABLE = "WORDKILN_CACHE"
_ADVICE = f"set {CACHE_VARIABLE} to a local folder that you can write"
_PREFIX = "vectors-1-"  # the number is the version of this layout
_NAMES = "arrays.json"
_COPIES_KEPT = 4
SMALLEST_SHARED = 8 << 20  # bytes
_NUMBERS_AT_ONCE = 1 << 23

Array = NDArray[Any]
Arrays = Mapping[str, Any]  # by name. To be written, one may also be in blocks


class _Header(BaseModel):
    ngrams: Ngrams | None
    totals: tuple[int, int, int] | None  # of the vocabulary
    is_by_frequency: bool


class SharedArrays(dict[str, Array]):
    """Arrays by name. Large ones are mapped from the cache, also after they have been pickled."""

    identity: str | None = None

    @staticmethod
    def open(identity: str | None, read: Callable[[], Arrays]) -> "SharedArrays":
        """Without an identity, or without a cache that can be written, they stay in memory."""
        read_once = functools.cache(read)
        arrays = None
        with suppress(WordkilnError, OSError):
            arrays = _reuse(_copy_folder(identity)) if identity else None
        if identity and not arrays and _size_of(read_once()) >= SMALLEST_SHARED:
            with suppress(WordkilnError, OSError):
                arrays = _mapped(identity, read_once)
        shared = SharedArrays(arrays or read_once())
        shared.identity = identity
        return shared

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedArrays.open, (self.identity, functools.partial(dict, dict(self)))


def _size_of(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


def mapped_copy(identity: str, read: Callable[[], FileContent]) -> FileContent:
    """Map the copy with this identity. If there is none, make it from what `read` returns."""
    return _as_content(_mapped(identity, lambda: _as_arrays(read())))


def _copy_folder(identity: str) -> Path:
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]
    return _cache_folder() / f"{_PREFIX}{digest}"


def _mapped(identity: str, read: Callable[[], Arrays]) -> Arrays:
    copy = _copy_folder(identity)
    cache = copy.parent
    draft = cache / f"{_PREFIX}draft"
    if (content := _reuse(copy)) is not None:
        return content
    # The lock makes the workers of one machine wait for one copy, instead of each making its own.
    with _locked(cache):
        if (content := _reuse(copy)) is not None:
            return content
        source = read()
        copies = filter(Path.is_dir, cache.glob(f"{_PREFIX}*"))
        newest_first = sorted(copies, key=lambda folder: -folder.stat().st_mtime_ns)
        for old in (copy, draft, *newest_first[_COPIES_KEPT - 1 :]):
            shutil.rmtree(old, ignore_errors=True)  # processes that have mapped it go on
        _write(source, draft)
        return _open(draft.rename(copy))


def stamp_of(file: StoredFile) -> str:
    """Return a text that changes with the file.

    An object's time has only whole seconds, so the store's own mark of its content is added.
    """
    if not file.location.store.has_objects:
        return file.stamp
    stored = (file.location.stored_as or file).location
    with stored.reporting_read_errors(), stored.open() as source:
        metadata = source.metadata()
    return repr((file.stamp, metadata.get("ETag"), metadata.get("generation")))


def _reuse(copy: Path) -> Arrays | None:
    with suppress(OSError):  # a cache that is filled may be read-only
        os.utime(copy)
    try:
        return _open(copy)
    except (OSError, ValueError, EOFError):  # it is missing, or was partly cleaned away
        return None


def _locked(cache: Path) -> AbstractContextManager[Any]:
    """Wait for the cache's lock. The system releases it if its holder is killed."""
    from filelock import FileLock  # imported late because it imports asyncio, which is slow

    try:
        cache.mkdir(parents=True, exist_ok=True)
        return FileLock(cache / f"{_PREFIX}lock").acquire()
    except OSError as error:
        raise InputError(f"cannot copy the vectors to {cache}: {error}", _ADVICE) from None


def _cache_folder() -> Path:
    if "://" in (chosen := os.environ.get(CACHE_VARIABLE, "")):
        raise InputError("the cache of vectors cannot be on an object store", _ADVICE)
    if chosen:
        return Path(chosen)
    if not hasattr(os, "getuid"):  # on Windows, each user has a temporary folder of their own
        return Path(tempfile.gettempdir(), "wordkiln-cache")
    folder = Path(tempfile.gettempdir(), f"wordkiln-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise InputError(f"{folder} belongs to another user", _ADVICE)
    return folder


def _as_arrays(content: FileContent) -> Arrays:
    words = WordList.of(content.lexicon.words)
    vocabulary = content.lexicon.vocabulary
    subwords = content.composer if isinstance(content.composer, Subwords) else None
    offsets, letters = words.buffers()
    arrays: dict[str, Any] = {
        **_with_scales("vectors", content.vectors),
        "offsets": offsets,
        "letters": letters,
        "keys": words.keys,
    }
    if subwords:
        arrays |= {"buckets": subwords.buckets, **_with_scales("ngram_vectors", subwords.vectors)}
    if vocabulary:
        arrays |= {"counts": vocabulary.counts, "document_counts": vocabulary.document_counts}
    totals = vocabulary and (vocabulary.unknown_tokens, vocabulary.lines, vocabulary.documents)
    ngrams = subwords.ngrams if subwords else None
    header = _Header(
        ngrams=ngrams, totals=totals or None, is_by_frequency=content.lexicon.is_by_frequency
    )
    return arrays | {"header": np.frombuffer(header.model_dump_json().encode(), np.uint8)}


def _with_scales(name: str, matrix: Any) -> dict[str, Any]:
    values, scales = stored_form(matrix)
    return {name: values} if scales is None else {name: values, f"{name}_scales": scales}


def _matrix_in(arrays: Arrays, name: str) -> Matrix:
    return of_stored(arrays[name], arrays.get(f"{name}_scales"))


def _write(arrays: Arrays, folder: Path) -> None:
    try:
        folder.mkdir()
        for name, array in arrays.items():
            _save(folder / f"{name}.npy", array)
        (folder / _NAMES).write_text(json.dumps(list(arrays)))
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError) and error.errno:
            advice = f"free some space, or set {CACHE_VARIABLE} to another folder"
            raise WordkilnError(
                f"cannot copy the vectors to {folder.parent}: {error}", advice
            ) from error
        raise


def _save(file: Path, array: Any) -> None:
    step = max(1, _NUMBERS_AT_ONCE // int(np.prod(array.shape[1:])))
    header = {"descr": array[:0].dtype.str, "fortran_order": False, "shape": array.shape}
    with file.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        for start in range(0, len(array), step):
            stream.write(np.ascontiguousarray(array[start : start + step]).data)
        stream.flush()
        os.fsync(stream.fileno())  # or a power cut could leave a whole copy with wrong values


def _open(folder: Path) -> Arrays:
    names = json.loads((folder / _NAMES).read_bytes())
    return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names}


def _as_content(arrays: Arrays) -> FileContent:
    array = arrays.__getitem__
    header = _Header.model_validate_json(array("header").tobytes())
    offsets = array("offsets")
    buffers = map(pa.py_buffer, (offsets, array("letters")))
    words = WordList(pa.StringArray.from_buffers(len(offsets) - 1, *buffers))
    words.keys = array("keys")
    subwords = None
    if header.ngrams:
        subwords = Subwords(header.ngrams, array("buckets"), _matrix_in(arrays, "ngram_vectors"))
    vocabulary = None
    if header.totals:
        documents = array("document_counts")
        vocabulary = Vocabulary(words.array, array("counts"), *header.totals, documents)
    lexicon = Lexicon(words, header.is_by_frequency, vocabulary)
    return FileContent(lexicon, _matrix_in(arrays, "vectors"), subwords)

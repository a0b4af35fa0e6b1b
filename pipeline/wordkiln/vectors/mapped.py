"""Uncompressed copies of vectors on the local disk, which processes map and so share.

A copy is a folder in the cache. It is only a cache: any copy may be deleted at any time.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.stored_file import StoredFile
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.word_list import WordList
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.subwords import Subwords

CACHE_VARIABLE = "WORDKILN_CACHE"
_ADVICE = f"set {CACHE_VARIABLE} to a local folder that you can write"
_PREFIX = "vectors-1-"  # the number is the version of this layout
_COPIES_KEPT = 4
_NUMBERS_AT_ONCE = 1 << 23


class _Header(BaseModel):
    ngrams: Ngrams | None
    totals: tuple[int, int, int] | None  # of the vocabulary
    is_by_frequency: bool


def mapped_copy(identity: str, read: Callable[[], FileContent]) -> FileContent:
    """Map the copy with this identity. If there is none, make it from what `read` returns."""
    cache = _cache_folder()
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]
    copy = cache / f"{_PREFIX}{digest}"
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


def _reuse(copy: Path) -> FileContent | None:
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


def _write(content: FileContent, folder: Path) -> None:
    words = WordList.of(content.lexicon.words)
    vocabulary = content.lexicon.vocabulary
    subwords = content.composer if isinstance(content.composer, Subwords) else None
    offsets, letters = words.buffers()
    arrays = {
        "vectors": content.vectors,
        "offsets": offsets,
        "letters": letters,
        "keys": words.keys,
    }
    if subwords:
        arrays |= {"buckets": subwords.buckets, "ngram_vectors": subwords.vectors}
    if vocabulary:
        arrays |= {"counts": vocabulary.counts, "document_counts": vocabulary.document_counts}
    totals = vocabulary and (vocabulary.unknown_tokens, vocabulary.lines, vocabulary.documents)
    ngrams = subwords.ngrams if subwords else None
    header = _Header(
        ngrams=ngrams, totals=totals or None, is_by_frequency=content.lexicon.is_by_frequency
    )
    try:
        folder.mkdir()
        for name, array in arrays.items():
            _save(folder / f"{name}.npy", array)
        (folder / "header.json").write_text(header.model_dump_json())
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


def _open(folder: Path) -> FileContent:
    def array(name: str) -> Any:
        return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

    header = _Header.model_validate_json((folder / "header.json").read_bytes())
    offsets = array("offsets")
    buffers = map(pa.py_buffer, (offsets, array("letters")))
    words = WordList(pa.StringArray.from_buffers(len(offsets) - 1, *buffers))
    words.keys = array("keys")
    subwords = None
    if header.ngrams:
        subwords = Subwords(header.ngrams, array("buckets"), array("ngram_vectors"))
    vocabulary = None
    if header.totals:
        documents = array("document_counts")
        vocabulary = Vocabulary(words.array, array("counts"), *header.totals, documents)
    lexicon = Lexicon(words, header.is_by_frequency, vocabulary)
    return FileContent(lexicon, array("vectors"), subwords)

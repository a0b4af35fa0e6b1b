"""Reads standalone vectors: a file, an archive that holds one, or another tool's folder."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wordkiln.errors import InputError
from wordkiln.storage.archives import Member, as_folder
from wordkiln.storage.location import Location
from wordkiln.vectors.formats import (
    embedded_rows,
    fasttext,
    model2vec,
    numpy_files,
    parquet,
    projector,
    spark_ml,
    word2vec,
)
from wordkiln.vectors.formats.content import FileContent, without_repeats
from wordkiln.vectors.formats.detection import Kind, detect, require_no_pickle
from wordkiln.vectors.precision import CompactRows, in_blocks, of_stored

log = logging.getLogger(__name__)

_READERS: dict[Kind, Callable[[Location, int | None], FileContent]] = {
    "parquet": parquet.read,
    "numpy": numpy_files.read,
    "fasttext": fasttext.read_binary,
    "word2vec_binary": word2vec.read_binary,
    "text": word2vec.read_text,
}
# The reader that the name suggests explains best what is wrong with a file of no known format.
_BY_SUFFIX: dict[str, Kind] = {".parquet": "parquet", ".npy": "numpy", ".bin": "word2vec_binary"}
_MOST_MEMBERS = 1000
_MOST_LISTED = 10


def read_standalone(path: Location, limit: int | None = None) -> FileContent:
    """Read and check the first `limit` rows. The others are skipped if the format allows."""
    if isinstance(root := as_folder(path), Member) and root is not path:
        path = _only_vectors_in(root)
    with path.reporting_read_errors(), np.errstate(over="ignore", invalid="ignore"):
        if path.is_folder() and (result := embedded_rows.result_in(path)):
            return embedded_rows.read(path, result).first(limit)
        if not path.is_folder():
            content = _read_file(path, limit)
        else:
            content = (model2vec if model2vec.is_model(path) else spark_ml).read(path)
        content = content.first(limit)
        if not isinstance(content.vectors, CompactRows):
            content = replace(content, vectors=of_stored(content.vectors))
        content = without_repeats(path, content)
        by_block = [np.isfinite(values).all(axis=1) for _, values in in_blocks(content.vectors)]
    if not (finite := np.concatenate(by_block)).all():
        word = content.lexicon.words[int(finite.argmin())]
        raise InputError(f"{path}: the vector of {word!r} holds NaN or infinity")
    if not content.lexicon.is_by_frequency and not content.lexicon.trained_analyser:
        log.warning(
            "%s: Spark does not store words by frequency, so their order is unknown; analogies "
            "use the whole vocabulary, and the weights of sif and tfidf are equal",
            path,
        )
    return content


def _read_file(file: Location, limit: int | None) -> FileContent:
    file.describe()
    require_no_pickle(file, kind := detect(file))
    if file.name == projector.FILES[0] and (file.parent / projector.FILES[2]).is_file():
        raise InputError(f"{file} is the projector's, and holds no words", "load another format")
    return _READERS[_BY_SUFFIX.get(file.suffix, "text") if kind == "unknown" else kind](file, limit)


def _only_vectors_in(root: Member) -> Location:
    """Find the one file of vectors. Published archives also hold such files as a README."""
    paths = [path for path in root.file_sizes() if not {".", "_"} & {*_initials(path)}]
    advice = "name the one to load, as in {}"
    if len(paths) > _MOST_MEMBERS:
        raise InputError(f"{root} holds {len(paths):,} files", advice.format(root / paths[0]))
    with root.reporting_read_errors():
        kinds = {root / path: detect(root / path) for path in paths}
    files = (file for file, kind in kinds.items() if kind in _READERS or spark_ml.is_part(file))
    candidates = [*dict.fromkeys(file.parent if spark_ml.is_part(file) else file for file in files)]
    candidates = [place for place in candidates if place.name != "metadata"]
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        for file, kind in kinds.items():
            require_no_pickle(file, kind)
        raise InputError(f"{root} holds no file of vectors, only {', '.join(paths):.300}")
    names = ", ".join(
        place.path.removeprefix(f"{root.path}/") for place in candidates[:_MOST_LISTED]
    )
    raise InputError(
        f"{root} holds several files of vectors: {names}", advice.format(candidates[0])
    )


def _initials(path: str) -> list[str]:
    return [name[0] for name in path.split("/")]

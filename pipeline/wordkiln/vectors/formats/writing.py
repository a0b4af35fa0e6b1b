"""The formats that can be written, by their names in `export.formats`, and where they may go."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from wordkiln.config.sections import ExportSettings
from wordkiln.config.value_types import Precision
from wordkiln.errors import Advice, InputError
from wordkiln.storage.archives import is_archive
from wordkiln.storage.layout import require_outside_results
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.formats import (
    fasttext,
    model2vec,
    numpy_files,
    parquet,
    projector,
    spark_ml,
    word2vec,
)
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.fasttext import Arguments
from wordkiln.vectors.precision import PRECISIONS, require_precision

log = logging.getLogger(__name__)

USUAL_COLUMNS = ExportSettings().spark_columns
_BINARY_FORMATS = {".parquet": "parquet", ".npy": "numpy", ".bin": "word2vec_binary"}
_BY_SUFFIX = _BINARY_FORMATS | {".txt": "word2vec_text", ".vec": "fasttext_text"}
_SUFFIXES = {name: suffix for suffix, name in _BINARY_FORMATS.items()} | {"fasttext_binary": ".bin"}
_PRECISIONS = {"parquet": PRECISIONS, "model2vec": PRECISIONS, "numpy": ("float32", "float16")}


@dataclass(frozen=True)
class Format:
    name_in_version: str
    write: Callable[[FileContent, Location], None]
    files: Callable[[Location], Sequence[Location]] = lambda file: [file]  # that `write` makes


def writers(spark_columns: Sequence[str], arguments: Arguments) -> dict[str, Format]:
    def inside(names: Sequence[str]) -> Callable[[Location], list[Location]]:
        return lambda folder: [folder / name for name in names]

    for_spark = partial(spark_ml.write, columns=spark_columns)
    for_fasttext = partial(fasttext.write_binary, arguments=arguments)
    return {
        "parquet": Format(parquet.PARQUET_FILE, parquet.write),
        "word2vec_binary": Format("vectors.bin", word2vec.write_binary),
        "word2vec_text": Format("vectors.txt", word2vec.write_text),
        "glove_text": Format("vectors.glove.txt", partial(word2vec.write_text, header=False)),
        "fasttext_text": Format("fasttext.vec", word2vec.write_text),
        "fasttext_binary": Format("fasttext.bin", for_fasttext),
        "numpy": Format(
            "vectors.npy", numpy_files.write, lambda file: [file, numpy_files.words_file(file)]
        ),
        "projector": Format("projector", projector.write, inside(projector.FILES)),
        "spark_ml": Format("spark_ml", for_spark, inside(spark_ml.FILES)),
        "model2vec": Format("model2vec", model2vec.write, inside(model2vec.FILES)),
    }


def open_destination(
    destination: Address,
    to: str | None,
    overwrite: bool,
    spark_columns: tuple[str, str] = USUAL_COLUMNS,
    precision: Precision | None = None,
) -> Callable[[FileContent], Location]:
    """Check the destination before any work is done, and return the function that writes it."""
    if not all(spark_columns):
        raise InputError("a column of a Spark ML model needs a name")
    target = Location.parse(destination)
    formats = writers(spark_columns, Arguments())
    if target.codec or is_archive(target):
        raise InputError("wordkiln does not compress", f"leave that extension off {target.name}")
    if not (name := to or _BY_SUFFIX.get(target.suffix)):
        raise InputError(
            f"{target.name} does not tell the format", f"name one of {'|'.join(formats)}"
        )
    if name not in formats:
        raise InputError(f"the format should be one of {', '.join(formats)}, not {name!r}")
    if precision is not None:
        require_precision(precision)
        if precision not in _PRECISIONS.get(name, ["float32"]):
            takers = " or ".join(other for other, own in _PRECISIONS.items() if precision in own)
            raise InputError(f"{name} cannot hold {precision}", f"choose {takers}")
    # Other programs choose their reader by the extension.
    if (suffix := _SUFFIXES.get(name)) and target.suffix != suffix:
        raise InputError(f"name a {name} file {suffix}, not {target.name}")
    if not suffix and target.suffix in _BINARY_FORMATS:
        raise InputError(f"{target.name} would not be read as {name}", "choose another extension")
    require_outside_results(target)
    files = formats[name].files(target)
    inside = (target / path for path in target.file_sizes()) if target.is_folder() else ()
    if other := next((file for file in inside if file not in files), None):
        raise InputError(f"{target} is a folder that holds {other.name}", "name a new one")
    if target.exists() and target.is_folder() == (target in files):
        needed = "file" if target in files else "folder"
        raise InputError(f"{target} is in the way: {name} is a {needed}")
    if not overwrite and (taken := next((file for file in files if file.exists()), None)):
        advice = Advice("give overwrite=True to replace it", "give --overwrite to replace it")
        raise InputError(f"{taken} exists", advice)

    def write(content: FileContent) -> Location:
        analyser = content.lexicon.trained_analyser
        if analyser and analyser.pieces and name not in ("parquet", "model2vec"):
            log.warning("%s has no place for the tokenizer, so it will embed texts badly", target)
        formats[name].write(
            replace(content, asked_precision=precision or content.precision), target
        )
        return target

    return write

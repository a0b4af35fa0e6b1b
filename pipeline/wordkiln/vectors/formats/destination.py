"""Chooses the format of a standalone vectors file, and checks that it can be written."""

from collections.abc import Callable

from wordkiln.config.sections import ExportSettings
from wordkiln.errors import InputError
from wordkiln.storage.archives import is_archive
from wordkiln.storage.layout import require_outside_results
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.formats.catalog import writers
from wordkiln.vectors.formats.fasttext import Arguments
from wordkiln.vectors.word_vectors import WordVectors

USUAL_COLUMNS = ExportSettings().spark_columns
_BINARY_FORMATS = {".parquet": "parquet", ".npy": "numpy", ".bin": "word2vec_binary"}
_BY_SUFFIX = _BINARY_FORMATS | {".txt": "word2vec_text", ".vec": "fasttext_text"}
_SUFFIXES = {name: suffix for suffix, name in _BINARY_FORMATS.items()} | {"fasttext_binary": ".bin"}


def open_destination(
    destination: Address,
    to: str | None,
    overwrite: bool,
    spark_columns: tuple[str, str] = USUAL_COLUMNS,
) -> Callable[[WordVectors], Location]:
    """Check the destination before any work is done, and return the function that writes it."""
    if not all(spark_columns):
        raise InputError("a column of a Spark ML model needs a name")
    target, formats = Location.parse(destination), writers(spark_columns, Arguments())
    if target.codec or is_archive(target):
        raise InputError("wordkiln does not compress", f"leave that extension off {target.name}")
    if not (name := to or _BY_SUFFIX.get(target.suffix)):
        raise InputError(
            f"{target.name} does not tell the format", f"name one of {'|'.join(formats)}"
        )
    if name not in formats:
        raise InputError(f"the format should be one of {', '.join(formats)}, not {name!r}")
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
        raise InputError(f"{taken} exists", "give --overwrite, or overwrite=True, to replace it")

    def write(vectors: WordVectors) -> Location:
        formats[name].write(vectors, target)
        return target

    return write

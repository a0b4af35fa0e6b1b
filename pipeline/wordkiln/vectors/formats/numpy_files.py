"""`NAME.npy` holds the matrix. The words are in `NAME.words.json`, as NumPy would pad them."""

import io
import json

import numpy as np

from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.word2vec import in_batches
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.precision import rounded, stored_form


def words_file(matrix: Location) -> Location:
    return matrix.parent / f"{matrix.name[: matrix.name.lower().rindex('.npy')]}.words.json"


def write(content: FileContent, file: Location) -> None:
    kind = "<f2" if content.precision == "float16" else "<f4"
    header = {"descr": kind, "fortran_order": False, "shape": content.vectors.shape}
    with file.create() as stream, words_file(file).create() as listing:
        np.lib.format.write_array_header_1_0(stream, header)
        listing.write(b"[")
        for number, (words, vectors) in enumerate(in_batches(content, {})):
            values, _ = stored_form(rounded(vectors, "float16" if kind == "<f2" else "float32"))
            stream.write(np.ascontiguousarray(values, kind).data)
            listing.write(b"," * bool(number) + json.dumps(words, indent=0)[1:-2].encode())
        listing.write(b"\n]\n")
        file.remove()  # or a kill could leave the new words beside the earlier matrix


def read(file: Location, _limit: int | None = None) -> FileContent:
    if file.suffix != ".npy":
        raise InputError(
            f"{file} is a NumPy array, without words", "name it NAME.npy, beside NAME.words.json"
        )
    try:
        words = _read_words(words_file(file))
        stored = io.BytesIO(file.read_bytes())
        _check_header(file, stored, len(words))
        stored.seek(0)
        return FileContent(Lexicon(words), np.lib.format.read_array(stored, allow_pickle=False))
    except ValueError as error:
        raise InputError(f"cannot read {file}: {error!s:.300}") from None


def _read_words(file: Location) -> list[str]:
    try:
        words = json.loads(file.read_text())
        if isinstance(words, list):
            "".join(words).encode()  # fails unless every item is valid text
            return words
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{file.name} should hold a list of words ({error})") from None
    raise ValueError(f"{file.name} should hold a list of words")


def _check_header(file: Location, stored: io.BytesIO, rows: int) -> None:
    """Refuse a header that does not fit the file. NumPy would allocate whatever it declares."""
    npy = np.lib.format
    is_first = npy.read_magic(stored) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    try:
        shape, _, dtype = read_header(stored)
    except Exception:  # it is Python source, whose parser fails in many ways
        raise ValueError("its header is cut short or damaged") from None
    if dtype.hasobject:
        cause = f"cannot read {file}: it holds a pickle, which could run any code"
        raise InputError(cause, "save an array of numbers")
    if dtype.kind not in "fiubSU" or not dtype.itemsize:
        raise ValueError(f"it should hold real numbers, not {dtype}")
    if len(shape) != 2 or shape[0] != rows or min(shape) < 1 or bool in map(type, shape):
        raise ValueError(f"its shape is {shape}, for {rows:,} words")
    if rows * shape[1] * dtype.itemsize > len(stored.getvalue()) - stored.tell():
        raise ValueError(f"it is cut short or damaged: it declares the shape {shape}")

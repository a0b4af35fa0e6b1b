"""Tells the format of a vectors file by its first bytes, whatever the file is called."""

import re
from typing import Literal

from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.vectors.formats import fasttext
from wordkiln.vectors.formats.word2vec import NUMBER

Kind = Literal["parquet", "numpy", "fasttext", "word2vec_binary", "text", "pickle", "unknown"]

_START = 1 << 20
_HEADER = re.compile(rb"[ \t]*[0-9]{1,30}[ \t]+([0-9]{1,30})[ \t\r]*\n")
_PICKLE = re.compile(rb"\x80[\x02-\x05]|ccopy_?reg\n")
_ROW = re.compile(rf"[^\n]*?(?:[ \t]+{NUMBER.pattern}){{2}}[ \t]*(?:[\r\n]|\Z)".encode())
_NOT_ASCII_TEXT = re.compile(rb"[^\t\n\r -~]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def detect(file: Location) -> Kind:
    with file.open_stream() as stream:
        start = bytes(stream.read(_START))
    file.require_no_pointer(start)
    if start.startswith(b"PAR1") and _CONTROL.search(start):
        return "parquet"
    if start.startswith(b"\x93NUMPY"):
        return "numpy"
    if fasttext.is_model(start):
        return "fasttext"
    if _PICKLE.match(start):
        return "pickle"
    if header := _HEADER.match(start):
        rest = start[header.end() :]
        dim = int(header[1])
        if _starts_with_text_row(rest, dim):
            return "text"
        numbers = rest.partition(b" ")[2][: 4 * dim]
        is_binary = _NOT_ASCII_TEXT.search(numbers) and _CONTROL.search(rest)
        return "word2vec_binary" if is_binary or file.suffix == ".bin" else "text"
    top = [line for line in start.splitlines() if line.strip()][:2]
    return "text" if top and all(_ROW.match(line[-200:]) for line in top) else "unknown"


def _starts_with_text_row(content: bytes, dim: int) -> bool:
    cells = content.lstrip().partition(b"\n")[0].split()
    return 0 < dim <= len(cells) and all(
        NUMBER.fullmatch(cell.decode("latin-1")) for cell in cells[-dim:]
    )


def require_no_pickle(file: Location, kind: Kind) -> None:
    if kind == "pickle":
        raise InputError(
            f"{file} is a pickle, which could run any code",
            "in gensim, load it and call save_word2vec_format",
        )

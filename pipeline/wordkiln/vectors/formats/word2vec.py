"""word2vec's text and binary files: a line `words dimensions`, then a word and its vector a row."""

import io
import logging
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.storage.compression import READ_SIZE
from wordkiln.storage.location import Location
from wordkiln.text.arrow import bytes_of
from wordkiln.vectors.formats.text_checks import NUMBER, ROWS_SAMPLED, check_ending, check_has_words
from wordkiln.vectors.formats.words import count_of_words, decode_words
from wordkiln.vectors.word_vectors import AnyVectors, WordVectors

log = logging.getLogger(__name__)

_LIMIT = "word2vec format cannot hold spaces"
_SEPARATOR = re.compile(r"[ \t\n\r\v\f]")
_HEADER = re.compile(r"\s*([0-9]{1,30})\s+([0-9]{1,30})\s*")
_BATCH_NUMBERS, _LARGEST_ROW = 1 << 18, 1 << 28


def write_text(record: AnyVectors, file: Location, header: bool = True) -> None:
    """Without the header, this is GloVe's text. Numbers read back as the same float32."""
    with file.create() as stream:
        stream.write(_header(record) if header else b"")
        for words, vectors in in_batches(record, without_separators(record)):
            stream.write(format_rows(vectors, " ", words))


def format_rows(vectors: Floats, separator: str, words: list[str] | None = None) -> memoryview:
    """A line for each vector. Arrow does all the work, so other threads can run meanwhile."""
    numbers = pa.array(vectors.ravel()).cast(pa.string())
    offsets = np.arange(0, vectors.size + 1, vectors.shape[1])
    rows = pc.binary_join(pa.ListArray.from_arrays(offsets, numbers), separator)
    lines = pc.binary_join_element_wise(
        *([pa.array(words), separator] if words else []), rows, "\n", ""
    )
    return bytes_of(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), ""))


def write_binary(record: AnyVectors, file: Location) -> None:
    with file.create() as stream:
        stream.write(_header(record))
        for words, vectors in in_batches(record, without_separators(record)):
            rows = zip(words, vectors.astype("<f4"), strict=True)
            stream.write(b"".join(b"%b %b\n" % (word.encode(), row.data) for word, row in rows))


def _header(record: AnyVectors) -> bytes:
    return b"%d %d\n" % record.vectors.shape


def in_batches(
    record: AnyVectors, respelled: Mapping[int, str]
) -> Iterator[tuple[list[str], Floats]]:
    size = max(1, _BATCH_NUMBERS // record.dim)
    for start in range(0, len(record), size):
        batch = slice(start, start + size)
        yield spelled(record, respelled, batch), record.vectors[batch]


def spelled(record: AnyVectors, respelled: Mapping[int, str], rows: slice) -> list[str]:
    words = enumerate(record.words[rows], rows.start)
    return [respelled.get(row, word) for row, word in words]


def without_separators(
    record: AnyVectors, limit: str = _LIMIT, separator: re.Pattern[str] = _SEPARATOR
) -> dict[int, str]:
    """By row, new spellings in which each separator has become _."""
    return new_spellings(record, limit, partial(separator.sub, "_"))


def new_spellings(record: AnyVectors, limit: str, respell: Callable[[str], str]) -> dict[int, str]:
    """By row, the words that `respell` changes, with _ appended until unique. Warns of `limit`."""
    respelled, taken = dict[int, str](), set()
    for row, word in enumerate(record.words):
        if (new := respell(word)) != word:
            while new in taken or new in record.rows:
                new += "_"
            respelled[row] = new
            taken.add(new)
    if respelled:
        first, count = min(respelled), count_of_words(len(respelled))
        log.warning(
            "%s: wrote %.80r as %.80r (%s)", limit, record.words[first], respelled[first], count
        )
    return respelled


def read_text(file: Location, limit: int | None = None) -> WordVectors:
    """Also reads GloVe's text, which is the same without the first line."""
    words: list[bytes] = []
    rows: list[Floats] = []
    last_rows: deque[list[str]] = deque(maxlen=ROWS_SAMPLED)  # their numbers as text
    with io.TextIOWrapper(file.open_stream(), "utf-8-sig", "surrogateescape", "") as stream:
        numbered = enumerate(_whole_rows(stream), 1)
        lines = ((number, line) for number, line in numbered if not line.isspace())
        top, declared = list(islice(lines, 2)), None
        if top and (header := _HEADER.fullmatch(top[0][1])):
            declared, dim, top = int(header[1]), int(header[2]), top[1:]
        else:  # the row of an empty word starts with a space, and seems one number short
            flush = (line for _, line in sorted(top, key=lambda each: each[1].startswith(" ")))
            dim = len(_split_row(next(flush, ""), 0)[1])
        for number, line in islice(chain(top, lines), limit):
            word, numbers = _split_row(line, dim)
            try:
                if not dim or len(numbers) != dim:
                    raise ValueError(f"found {len(numbers)}")
                rows.append(np.array(numbers, np.float32))
            except ValueError as error:
                if "\0" in line:
                    advice = "if it is text, save it as UTF-8"
                    raise InputError(f"{file} is in no known format of vectors", advice) from None
                raise InputError(
                    f"{file}, line {number}: expected a word and {dim or 'its'} numbers "
                    f"({error!s:.100})",
                    _advice_on_limit(len(words)) if declared and line[-1] not in "\r\n" else "",
                ) from None
            words.append(word.encode(errors="surrogateescape"))
            last_rows.append(numbers)
    if declared is not None and len(words) not in (declared, limit):
        advice = _advice_on_limit(len(words)) if len(words) < declared else ""
        raise InputError(f"{file} declares {declared:,} words but holds {len(words):,}", advice)
    if not words:
        raise InputError(f"{file} holds no vectors")
    decoded = decode_words(file, words)
    if declared is None:
        check_has_words(file, decoded, last_rows)
    if not line[-1].isspace():
        check_ending(file, number, [each for row in last_rows for each in row])
    return WordVectors(decoded, np.stack(rows))


def _whole_rows(lines: Iterator[str]) -> Iterator[str]:
    """A carriage return ends a line, unless it is part of the row's word."""
    start = ""
    for line in lines:
        line, start = start * (start != "\r" or line.startswith(" ")) + line, ""
        if line.endswith("\r") and " " not in line and "\t" not in line:
            start = line
        else:
            yield line
    yield from filter(None, [start])


def _split_row(line: str, dim: int) -> tuple[str, list[str]]:
    word, *numbers = line.rstrip().split(" ")
    if dim and len(numbers) == dim and all(numbers) and "\t" not in word:
        return word, numbers
    # Only ASCII separates: U+00A0 and the like may sit inside a word.
    word, *rest = _SEPARATOR.split(line.lstrip(" \t"), maxsplit=1)
    numbers = "".join(rest).split()
    if dim and len(numbers) > dim and not NUMBER.fullmatch(numbers[-dim - 1]):
        # Stanford's largest GloVe file has words such as ". . ."
        word, *numbers = line.strip(" \t\r\n").rsplit(" ", dim)
    elif len(numbers) == dim - 1 and line.startswith("\t "):  # the word is a tab
        return "\t", [word, *numbers]
    return word, numbers


def _advice_on_limit(rows: int) -> str:
    if not rows:
        return ""
    return f"to use the first rows, call load(path, limit={rows}) or `convert --limit {rows}`"


def read_binary(file: Location, limit: int | None = None) -> WordVectors:
    with io.BufferedReader(file.open_stream(), READ_SIZE) as stream:
        header = _HEADER.fullmatch(stream.readline(100).decode("latin-1"))
        if not header or not int(header[1]) or not int(header[2]):
            raise InputError(f"{file} is not a binary file of word2vec or fastText")
        declared, dim = int(header[1]), int(header[2])
        words, numbers = list[bytes](), bytearray()  # it grows, since the header may be wrong
        for word, row in islice(_binary_rows(stream, 4 * dim), min(declared, limit or sys.maxsize)):
            words.append(word)
            numbers += row
        if len(words) not in (declared, limit):
            cause = f"{file} is cut short: it declares {declared:,} words of {dim} numbers"
            raise InputError(cause, _advice_on_limit(len(words)))
        if len(words) == declared and stream.read(READ_SIZE).strip():
            raise InputError(f"{file} goes on after its {declared:,} words of {dim} numbers")
    return WordVectors(decode_words(file, words), np.frombuffer(numbers, "<f4").reshape(-1, dim))


def _binary_rows(stream: io.BufferedReader, size: int) -> Iterator[tuple[bytes, bytes]]:
    while size <= _LARGEST_ROW:
        word = bytearray()
        while (byte := stream.read(1)) not in b" ":  # which is also true at the end
            word += byte
        if len(row := stream.read(size)) < size:
            return
        yield bytes(word).lstrip(b"\n"), row  # the C tool ends a row with \n, and gensim does not

"""word2vec's text and binary files: a line `words dimensions`, then a word and its vector a row."""

import io
import logging
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Floats
from wordkiln.errors import Advice, InputError
from wordkiln.storage.compression import READ_SIZE
from wordkiln.storage.location import Location
from wordkiln.text.arrow import bytes_of
from wordkiln.vectors.formats.content import FileContent, count_of_words, decode_words
from wordkiln.vectors.lexicon import Lexicon

log = logging.getLogger(__name__)

_LIMIT = "word2vec format cannot hold spaces"
_SEPARATOR = re.compile(r"[ \t\n\r\v\f]")
_HEADER = re.compile(r"\s*([0-9]{1,30})\s+([0-9]{1,30})\s*")
_BATCH_NUMBERS = 1 << 18
_LARGEST_ROW = 1 << 28
NUMBER = re.compile(r"[-+]?(?>\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
ROWS_SAMPLED = 100
_ENOUGH_PADDED_NUMBERS = 20
_ENOUGH_NUMBERS = 1000  # then the last of a whole file is hardly ever the very shortest
_DECIMALS_OF_NO_CODE = 4


def write_text(content: FileContent, file: Location, header: bool = True) -> None:
    """Write text whose numbers read back as the same float32. GloVe's has no header."""
    respelled = without_separators(content)
    with file.create() as stream:
        stream.write(_header(content) if header else b"")
        start = 0
        for rows in content.rows_as_text() if content.rows_as_text else ():
            words = spelled(content, respelled, slice(start, start + len(rows)))
            stream.write(_as_lines(rows, " ", words))
            start += len(rows)
        for words, vectors in in_batches(content, respelled, start):
            stream.write(format_rows(vectors, " ", words))


def format_rows(vectors: Floats, separator: str, words: list[str] | None = None) -> memoryview:
    """A line for each vector. Arrow does all the work, so other threads can run meanwhile."""
    return _as_lines(numbers_as_text(vectors, separator), separator, words)


def numbers_as_text(vectors: Floats, separator: str = " ") -> pa.StringArray:
    """Spell each row. This takes nearly all the time of writing a text format."""
    numbers = pa.array(vectors.ravel()).cast(pa.string())
    offsets = np.arange(0, vectors.size + 1, vectors.shape[1])
    return pc.binary_join(pa.ListArray.from_arrays(offsets, numbers), separator)


def _as_lines(rows: pa.StringArray, separator: str, words: list[str] | None) -> memoryview:
    lines = pc.binary_join_element_wise(
        *([pa.array(words), separator] if words else []), rows, "\n", ""
    )
    return bytes_of(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), ""))


def write_binary(content: FileContent, file: Location) -> None:
    with file.create() as stream:
        stream.write(_header(content))
        for words, vectors in in_batches(content, without_separators(content)):
            rows = zip(words, vectors.astype("<f4"), strict=True)
            stream.write(b"".join(b"%b %b\n" % (word.encode(), row.data) for word, row in rows))


def _header(content: FileContent) -> bytes:
    return b"%d %d\n" % content.vectors.shape


def in_batches(
    content: FileContent, respelled: Mapping[int, str], first: int = 0
) -> Iterator[tuple[list[str], Floats]]:
    size = max(1, _BATCH_NUMBERS // content.dim)
    for start in range(first, len(content), size):
        batch = slice(start, start + size)
        yield spelled(content, respelled, batch), content.vectors[batch]


def spelled(content: FileContent, respelled: Mapping[int, str], rows: slice) -> list[str]:
    words = enumerate(content.lexicon.words[rows], rows.start)
    return [respelled.get(row, word) for row, word in words]


def without_separators(
    content: FileContent, limit: str = _LIMIT, separator: re.Pattern[str] = _SEPARATOR
) -> dict[int, str]:
    """By row, new spellings in which each separator has become _."""
    return new_spellings(content, limit, partial(separator.sub, "_"))


def new_spellings(
    content: FileContent, limit: str, respell: Callable[[str], str]
) -> dict[int, str]:
    """By row, the words that `respell` changes, with _ appended until unique. Warns of `limit`."""
    respelled = dict[int, str]()
    taken = set()
    for row, word in enumerate(content.lexicon.words):
        if (new := respell(word)) != word:
            while new in taken or content.lexicon.rows([new])[0] >= 0:
                new += "_"
            respelled[row] = new
            taken.add(new)
    if respelled:
        first = min(respelled)
        count = count_of_words(len(respelled))
        log.warning(
            "%s: wrote %.80r as %.80r (%s)",
            limit,
            content.lexicon.words[first],
            respelled[first],
            count,
        )
    return respelled


def read_text(file: Location, limit: int | None = None) -> FileContent:
    """Read word2vec's text, or GloVe's, which is the same without the first line."""
    words: list[bytes] = []
    rows: list[Floats] = []
    last_rows: deque[list[str]] = deque(maxlen=ROWS_SAMPLED)  # their numbers as text
    with io.TextIOWrapper(file.open_stream(), "utf-8-sig", "surrogateescape", "") as stream:
        numbered = enumerate(_whole_rows(stream), 1)
        lines = ((number, line) for number, line in numbered if not line.isspace())
        top = list(islice(lines, 2))
        declared = None
        if top and (header := _HEADER.fullmatch(top[0][1])):
            declared = int(header[1])
            dim = int(header[2])
            top = top[1:]
        else:  # the row of an empty word starts with a space, and seems one number short
            flush = (line for _, line in sorted(top, key=lambda row: row[1].startswith(" ")))
            dim = len(_split_row(next(flush, ""), 0)[1])
        for number, line in islice(chain(top, lines), limit):
            word, numbers = _split_row(line, dim)
            try:
                if not dim or len(numbers) != dim:
                    raise ValueError(f"found {len(numbers)}")
                rows.append(np.array(numbers, np.float32))
            except ValueError as error:
                if "\0" in line:
                    cause = f"{file} is in no known format of vectors"
                    raise InputError(cause, "if it is text, save it as UTF-8") from None
                raise InputError(
                    f"{file}, line {number}: expected a word and {dim or 'its'} numbers "
                    f"({error!s:.100})",
                    _advice_on_limit(len(words)) if declared and line[-1] not in "\r\n" else "",
                ) from None
            words.append(word.encode(errors="surrogateescape"))
            last_rows.append(numbers)
    if declared is not None and len(words) not in (declared, limit):
        advice = _advice_on_limit(len(words) if len(words) < declared else 0)
        raise InputError(f"{file} declares {declared:,} words but holds {len(words):,}", advice)
    if not words:
        raise InputError(f"{file} holds no vectors")
    decoded = decode_words(file, words)
    if declared is None:
        check_has_words(file, decoded, last_rows)
    if not line[-1].isspace():
        check_ending(file, number, [cell for row in last_rows for cell in row])
    return FileContent(Lexicon(decoded), np.stack(rows))


def _whole_rows(lines: Iterator[str]) -> Iterator[str]:
    """A carriage return ends a line, unless it is part of the row's word."""
    start = ""
    for line in lines:
        line = start * (start != "\r" or line.startswith(" ")) + line
        start = ""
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


def _advice_on_limit(rows: int) -> str | Advice:
    if not rows:
        return ""
    return Advice(
        f"to use the first rows, call load(path, limit={rows})",
        f"to use the first rows, run `convert --limit {rows}`",
    )


def read_binary(file: Location, limit: int | None = None) -> FileContent:
    with io.BufferedReader(file.open_stream(), READ_SIZE) as stream:
        header = _HEADER.fullmatch(stream.readline(100).decode("latin-1"))
        if not header or not int(header[1]) or not int(header[2]):
            raise InputError(f"{file} is not a binary file of word2vec or fastText")
        declared = int(header[1])
        dim = int(header[2])
        words: list[bytes] = []
        numbers = bytearray()  # it grows, since the header may be wrong
        for word, row in islice(_binary_rows(stream, 4 * dim), min(declared, limit or sys.maxsize)):
            words.append(word)
            numbers += row
        if len(words) not in (declared, limit):
            cause = f"{file} is cut short: it declares {declared:,} words of {dim} numbers"
            raise InputError(cause, _advice_on_limit(len(words)))
        if len(words) == declared and stream.read(READ_SIZE).strip():
            raise InputError(f"{file} goes on after its {declared:,} words of {dim} numbers")
    lexicon = Lexicon(decode_words(file, words))
    return FileContent(lexicon, np.frombuffer(numbers, "<f4").reshape(-1, dim))


def _binary_rows(stream: io.BufferedReader, size: int) -> Iterator[tuple[bytes, bytes]]:
    while size <= _LARGEST_ROW:
        word = bytearray()
        while (byte := stream.read(1)) not in b" ":  # which is also true at the end
            word += byte
        if len(row := stream.read(size)) < size:
            return
        yield bytes(word).lstrip(b"\n"), row  # the C tool ends a row with \n, and gensim does not


def check_ending(file: Location, line: int, numbers: Sequence[str]) -> None:
    """Check the last numbers of a file with no final line end. It may be truncated, or typed."""
    *others, last = numbers
    widths = set(map(_decimals, others))
    # A zero at the end shows that the writer pads every number to one width.
    is_padded = len(widths) == 1 and min(widths) > 1 and any(number[-1] == "0" for number in others)
    enough = _ENOUGH_PADDED_NUMBERS if is_padded else _ENOUGH_NUMBERS
    if len(others) >= enough and _decimals(last) < min(widths):
        raise InputError(
            f"{file} is cut short in line {line}: its last number, {last:.40}, lacks decimals "
            "that the others have",
            "copy the file again, or end the line if it is whole",
        )
    log.warning(
        "%s: line %d has no line end; if the file was cut short, its last number, %.40s, is wrong",
        *(file, line, last),
    )


def check_has_words(file: Location, words: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Check that a file without a header starts its rows with words, which may be numeric ids."""
    if not all(map(NUMBER.fullmatch, words)):
        return
    if 2 * len(set(words)) <= len(words) or _are_coordinates(words[-len(rows) :], rows):
        raise InputError(
            f"{file} has only numbers, like the projector's vectors.tsv",
            "put a word before each row, or, if the first numbers are words, add the first line "
            f"'{len(words)} {len(rows[0])}'",
        )


def _are_coordinates(words: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Coordinates have about as many decimals as the next column, and are precise or small."""
    decimals = np.mean([_decimals(word) for word in words])
    if not decimals or abs(decimals - np.mean([_decimals(row[0]) for row in rows])) > max(
        1, decimals / 3
    ):
        return False
    size = np.median(np.abs(np.array(words, float)))
    return bool(decimals >= _DECIMALS_OF_NO_CODE or size <= np.abs(np.array(rows, float)).max())


def _decimals(number: str) -> int:
    return len(number.lower().partition("e")[0].partition(".")[2])

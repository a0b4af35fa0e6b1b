"""Detects text files of vectors that parse, but are truncated or have no words."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from wordkiln.errors import InputError
from wordkiln.storage.location import Location

log = logging.getLogger(__name__)

NUMBER = re.compile(r"[-+]?(?>\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
ROWS_SAMPLED = 100
_ENOUGH_PADDED_NUMBERS = 20
_ENOUGH_NUMBERS = 1000  # then the last of a whole file is hardly ever the very shortest
_DECIMALS_OF_NO_CODE = 4


def check_ending(file: Location, line: int, numbers: Sequence[str]) -> None:
    """Check the last numbers of a file with no final line end. It may be truncated, or typed."""
    *others, last = numbers
    widths = set(map(_decimals, others))
    # A zero at the end shows that the writer pads every number to one width.
    is_padded = len(widths) == 1 and min(widths) > 1 and any(each[-1] == "0" for each in others)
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
    own = np.mean([_decimals(word) for word in words])
    if not own or abs(own - np.mean([_decimals(row[0]) for row in rows])) > max(1, own / 3):
        return False
    size = np.median(np.abs(np.array(words, float)))
    return bool(own >= _DECIMALS_OF_NO_CODE or size <= np.abs(np.array(rows, float)).max())


def _decimals(number: str) -> int:
    return len(number.lower().partition("e")[0].partition(".")[2])

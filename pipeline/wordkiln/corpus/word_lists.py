"""Reads lists of words, and lists of word pairs."""

import json
import re
from collections.abc import Mapping
from typing import Any

from wordkiln.corpus.formats.small_tables import LARGEST_FILE, read_rows
from wordkiln.errors import InputError
from wordkiln.storage.archives import locate
from wordkiln.storage.location import Location

_LETTER = re.compile(r"[^\W\d]")
_PAIR_HEADING = re.compile(r"word[ _]?[12ab]|source|target", re.IGNORECASE)


def read_json(file: Location) -> Any:
    try:
        content = json.loads(file.read_text(LARGEST_FILE))
        json.dumps(content, ensure_ascii=False).encode()  # rejects unpaired surrogates
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None
    return content


def read_word_rows(file: Location, columns: int, only: bool = False) -> list[list[str]]:
    """Read the first words of each row of a table, or of each item of a JSON list.

    only: refuse a row with more words. Numbers may follow.
    """
    if file.suffix != ".json":
        rows = [(f"line {row.line}", row.cells) for row in read_rows(file, columns)]
        first = rows[0][1] if rows else []
        if sum(bool(_PAIR_HEADING.fullmatch(cell)) for cell in first[:columns]) == columns:
            del rows[0]
    elif isinstance(content := read_json(file), list):
        items = (item if isinstance(item, list) else [item] for item in content)
        rows = [(f"item {number}", cells) for number, cells in enumerate(items, 1)]
    else:
        rows = []
    for where, cells in rows:
        words = cells[:columns]
        has_more = only and any(_LETTER.search(str(cell)) for cell in cells[columns:])
        if has_more or len(words) < columns or not is_word_list(words) or not all(words):
            raise InputError(
                f"{file}, {where}: expected {columns} word{'s' * (columns > 1)}, not {cells!r:.200}"
            )
    if not rows:
        raise InputError(f"{file} holds no list of words")
    return [cells[:columns] for _, cells in rows]


def with_pairs_of_files(given: object) -> list[Any]:
    """Replace each path in a list of pairs by the pairs in that file."""
    items = given if isinstance(given, list | tuple) else [given]
    pairs: list[Any] = []
    for item in items:
        if not isinstance(item, str):
            pairs.append(item)
        elif (file := locate(item)).is_file():
            pairs += read_word_rows(file, 2, only=True)
        else:
            advice = 'name a file, several as ["a.txt", "b.txt"], or pairs as [["she", "he"]]'
            raise InputError(f"substitution.pairs: {file} is not a file", advice)
    return pairs


def word_files_in(values: Mapping[str, Any]) -> tuple[str, ...]:
    """List the files that these settings, by dotted name, give in place of lists of words."""
    pairs = values.get("substitution.pairs")
    stop_words = values.get("tokenize.stop_words")
    given = list(pairs) if isinstance(pairs, list | tuple) else [pairs]
    if str(stop_words).lower() != "english":
        given.append(stop_words)
    return tuple(item for item in given if item and isinstance(item, str))


def read_words(file: Location) -> list[str]:
    """Read one word a row, or several separated by commas. Numbers are ignored."""
    if file.suffix == ".json":
        return [word for (word,) in read_word_rows(file, 1)]
    cells = (
        cell for row in read_rows(file, 1) for text in row.cells for cell in re.split("[,;]", text)
    )
    if words := [cell.strip() for cell in cells if _LETTER.search(cell)]:
        return words
    raise InputError(f"{file} holds no list of words")


def is_word_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)

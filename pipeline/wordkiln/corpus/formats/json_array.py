"""Reads JSON whose records are not one a line: an array of them, or objects with indentation.

The file may be larger than memory. So it is cut into its records, which are then read as lines.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

from wordkiln.config.sections import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.formats.json_lines import read_json_blocks
from wordkiln.corpus.formats.records import ColumnFilter, Records
from wordkiln.corpus.splits import FileSplit, join_pieces, open_text
from wordkiln.errors import InputError
from wordkiln.text.token_block import Counters

_AT_ONCE = 1 << 20  # characters
_LONGEST_NUMBER = 400  # characters; one that the buffer cuts short would still parse
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


def read_json_array(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """Read the whole file. Its records are numbered as rows."""
    split = replace(split, unit="row")
    return read_json_blocks(split, _as_lines(split, settings), settings, counts, keeps)


def _as_lines(split: FileSplit, settings: InputSettings) -> Iterator[bytearray]:
    with open_text(split, settings) as stream:
        records = _Scanner(stream, split).records()
        for batch in join_pieces(records, lambda _: 0, lambda record: len(record) / _AT_ONCE):
            # A line break in JSON is always outside the strings.
            yield bytearray("".join(record.replace("\n", " ") + "\n" for record in batch), "utf-8")


class _Scanner:
    def __init__(self, stream: TextIO, split: FileSplit) -> None:
        self._stream = stream
        self._split = split
        self._text = ""
        self._place = 0
        self._row = 0

    def records(self) -> Iterator[str]:
        """Yield the text of each record. Several arrays may follow each other."""
        while opening := self._next_character():
            if opening != "[":
                yield self._value()
                continue
            self._place += 1
            is_plain = self._next_character() not in "[{]"
            yield from self._items()
            if is_plain and self._next_character():
                cause = f"{self._split.file} goes on after its first list"
                raise InputError(cause, "for a list on each line, set input.format to jsonl")

    def _items(self) -> Iterator[str]:
        while self._next_character() != "]":
            yield self._value()
            if (following := self._next_character()) == ",":
                self._place += 1
            elif following != "]":
                raise self._broken("Expecting ',' or ']'" if following else "the file is cut short")
        self._place += 1

    def _value(self) -> str:
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._place)
            except (ValueError, RecursionError) as error:
                # Unless the text is broken, the buffer ends inside the value.
                if self._read_more():
                    continue
                raise self._broken(getattr(error, "msg", error)) from None
            if len(self._text) - end > _LONGEST_NUMBER or not self._read_more():
                value = self._text[self._place : end]
                self._place = end
                self._row += 1
                return value

    def _next_character(self) -> str:
        """Skip white space, and look at what follows. That is nothing at the file's end."""
        while not (found := _NOT_SPACE.search(self._text, self._place)):
            self._place = len(self._text)
            if not self._read_more():
                return ""
        self._place = found.start()
        return found[0]

    def _read_more(self) -> bool:
        waiting = len(self._text) - self._place
        if waiting > splits.LARGEST_RECORD:
            raise self._broken(f"it is broken, or has over {splits.LARGEST_RECORD:,} characters")
        if more := self._stream.read(max(_AT_ONCE, waiting)):
            self._text = self._text[self._place :] + more
            self._place = 0
        return bool(more)

    def _broken(self, reason: object) -> InputError:
        return InputError(
            f"{self._split.describe_line(self._row)}: expected a JSON value ({reason})"
        )

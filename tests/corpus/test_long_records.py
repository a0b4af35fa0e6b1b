"""A record of many megabytes is parsed in pieces, with the result of parsing it whole."""

import csv
import json
import random

from wordkiln.corpus import splits
from wordkiln.corpus.delimited import split_rows
from wordkiln.corpus.long_json import as_python, parse_long
from wordkiln.corpus.long_text import LongText

CSV_PIECES = ["a", "x", "x", " ", ",", ",", "\t", '"', '""', ',"', '",', "\\", "\n", "é", "😀"]
JSON_PIECES = [*'a "\\/\n,[]{é北😀', "NaN", "\\u", "\ud83d", "\ude00", "word " * 60]
JSON_FAULTS = [*'"\\,:[]{}-\t\f', "", "NaN", "\\u12", "\\uD83D\\uDE00"]


def outcome(read, *arguments):
    try:
        return repr(read(*arguments))
    except (csv.Error, ValueError) as error:
        return str(error)


def read_in_pieces(lines, *dialect):
    lines = [LongText(line) if len(line) > splits.LONGEST_LINE else line for line in lines]
    return [([*map(str, cells)], number) for cells, number in split_rows(lines, *dialect)]


def read_whole(lines, separator, quote, escape):
    rows = csv.reader(lines, delimiter=separator, quotechar=quote, escapechar=escape, strict=True)
    return [(cells, rows.line_num) for cells in rows]


def test_rows_in_pieces_are_those_of_the_csv_module(monkeypatch):
    rng = random.Random(0)
    for _ in range(5000):
        monkeypatch.setattr(splits, "LONGEST_LINE", rng.randint(1, 8))
        dialect = rng.choice(",\t"), rng.choice(['"', '"', None]), rng.choice(["\\", None])
        text = "".join(rng.choices(CSV_PIECES, k=rng.randrange(25)))
        # The module refuses a last cell with an escaped line end in it and none after it.
        text += "\n" if "\\\n" in text else rng.choice(["", "\n"])
        lines = text.splitlines(keepends=True)
        expected = outcome(read_whole, lines, *dialect)
        assert outcome(read_in_pieces, lines, *dialect) == expected, text


def random_value(rng, depth=0):
    def text():
        return "".join(rng.choices(JSON_PIECES, k=rng.randrange(8)))

    def scalar():
        return rng.choice([None, True, 7, 2**70, 0.5, float("nan"), float("-inf"), text()])

    def nested():
        return random_value(rng, depth + 1)

    item = rng.choice([text, scalar, lambda: rng.choice([None, -1, 2**62]), nested][: 4 - depth])
    items = [item() for _ in range(rng.randrange(5))]
    return rng.choice([text(), items, {rng.choice(["a", "b", text()]): each for each in items}])


def load_in_pieces(line):
    return as_python(parse_long(LongText(line)))


def test_json_in_pieces_is_that_of_the_json_module(monkeypatch):
    rng = random.Random(0)
    for _ in range(3000):
        monkeypatch.setattr(splits, "LONGEST_LINE", rng.choice([4, 20, 600]))
        line = json.dumps({"a": random_value(rng)}, ensure_ascii=rng.random() < 0.5)
        if rng.random() < 0.5:
            at = rng.randrange(len(line))
            line = line[:at] + rng.choice(JSON_FAULTS) + line[at + rng.randrange(2) :]
        assert outcome(load_in_pieces, line) == outcome(json.loads, line), line

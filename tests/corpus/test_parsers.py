"""Whichever parser takes a block, the records are those of the csv and json modules."""

import csv
import io
import json
import random
from collections import Counter

import pytest

from size_limits import shrink
from wordkiln import InputError
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.formats.dialect import choose_separator
from wordkiln.corpus.sources.files import file_readers
from wordkiln.corpus.splits import FileSplit
from wordkiln.storage.location import Location

CELLS = [
    "a",
    "é 😀",
    "",
    " ",
    "007",
    "NA",
    '"a,b"',
    '"a\nb"',
    '"""a"""',
    '""',
    '5" disk',
    "\ufeffa",
]
BROKEN_CELLS = ['"a', '"a"b', "a,b", "a\n", "\\", '"a\\"b"']
VALUES = ["a", "é\n😀", "", "2024-03-17", "007"]
ODD_VALUES = [None, 7, 2**70, 0.5, True, "\ud83d", "\ude00", {"a": 1}]
ODD_LINES = ["", " ", "null", '{"text": "a"} {"text": "b"}', '{"text": "a", "text": "b"}', '{"n":']


def read(file, content, keeps=None, **options):
    """Return the line, the text and the kept cells of each record, or None if it is refused."""
    file.write_bytes(content.encode())
    split = FileSplit(0, Location.parse(file))
    (reader,) = file_readers([split], InputSettings(column="text", **options))
    try:
        batches = list(reader.records(Counter(), keeps))
    except InputError:
        return None
    records = [row for batch in batches for row in batch.table.to_pylist()]
    kept = [row for batch in batches for row in batch.kept.to_pylist()]
    return [(record["line"], record["text"]) for record in records], kept if keeps else None


def read_with_csv_module(content, quoted, backslash):
    rows = csv.reader(
        io.StringIO(content),
        quotechar='"' if quoted else None,
        escapechar="\\" if backslash else None,
        strict=True,
    )
    names = next(rows)
    records, kept = [], []
    line = rows.line_num
    try:
        for cells in rows:
            if "".join(cells[2:]).strip():
                return None
            if cells:
                records.append((line, cells[0]))
                kept.append(dict(zip(names, [*cells, ""], strict=False)))
            line = rows.line_num
    except csv.Error:
        return None
    return records, kept


def test_csv_records_are_those_of_the_csv_module(tmp_path, monkeypatch):
    draw = random.Random(0)
    refused = 0
    for _ in range(500):
        shrink(monkeypatch, block_size=draw.choice([3, 20, 1000]))
        cells = CELLS + draw.choice([[], [], BROKEN_CELLS])
        widths = draw.choices([2, 1, 0], [20, 1, 1], k=draw.randrange(6))
        content = "text,n\n" + "".join(",".join(draw.choices(cells, k=n)) + "\n" for n in widths)
        options = {"quoted": draw.random() < 0.8, "backslash": draw.random() < 0.2}
        expected = read_with_csv_module(content, **options)
        assert read(tmp_path / "a.csv", content, bool, **options) == expected, content
        refused += expected is None
    assert 20 < refused < 250


def read_with_json_module(content):
    records = []
    for line, text in enumerate(content.split("\n")):
        if text.strip():
            try:
                value = json.loads(text)["text"]
                if value is not None and type(value) not in (str, int):
                    return None
                records.append((line, None if value is None else str(value).encode().decode()))
            except (ValueError, TypeError):
                return None
    return records, None


def test_json_records_are_those_of_the_json_module(tmp_path, monkeypatch):
    draw = random.Random(0)
    refused = 0
    for _ in range(500):
        shrink(monkeypatch, block_size=draw.choice([3, 60, 1000]))
        values = VALUES * 4 + draw.choice([[], ODD_VALUES])
        lines = [
            json.dumps({"n": draw.choice(ODD_VALUES), "text": value})
            for value in draw.choices(values, k=draw.randint(1, 6))
        ]
        if draw.random() < 0.3:
            lines.insert(draw.randint(1, len(lines)), draw.choice(ODD_LINES))
        content = "\n".join(lines)
        expected = read_with_json_module(content)
        assert read(tmp_path / "a.jsonl", content) == expected, content
        refused += expected is None
    assert 20 < refused < 250


@pytest.mark.parametrize(
    ("lines", "columns", "separator"),
    [
        (["Ratings, May, 2024", "cat;dog;7,5", "car;tea;1,5"], 3, ";"),
        (["a b\tc, d, e\t1"], 3, "\t"),
        (['"name, first";text'], 2, ";"),
        (["cat  dog 1"], 3, " "),
        (["one", "column"], 2, "\t"),
    ],
    ids=["decimal commas", "a tie", "a quoted comma", "spaces", "no separator"],
)
def test_the_separator_is_the_first_that_splits_the_most_lines(lines, columns, separator):
    assert choose_separator(lines, "\t,; ", columns) == separator

"""Files and tables give the same tokens and the same rows, as texts and as events."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.csv
import pytest

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.files import find_corpus
from wordkiln.corpus.reader import read_blocks
from wordkiln.corpus.sources import open_source
from wordkiln.engines.local import LocalEngine
from wordkiln.storage.location import Location

ROWS = pa.table({"user": ["u", "v", "u"], "time": [10, 5, 9], "text": ["tea", "jam", "bread"]})
EVENTS = {"column": "text", "group_by": "user", "order_by": "time"}


class TableInMemory:
    """Each row is a partition."""

    schema = ROWS.schema

    def map_partitions(self, task, columns=()):
        batches = ROWS.select(columns or ROWS.schema.names).to_batches(1)
        return [task(number, [batch]) for number, batch in enumerate(batches)]


class EngineWithTable(LocalEngine):
    def open_table(self, name):
        return TableInMemory()


@dataclass
class CopiesUsers:
    job: str = "copy"
    checked: tuple[str, ...] = ()

    def keeps(self, name):
        return name == "user"

    def check(self, schema):
        self.checked = tuple(schema.names)

    def write(self, number, pieces):
        return [
            (row, text)
            for rows, texts, _, _ in pieces
            for row, text in zip(rows.to_pylist(), texts.to_pylist(), strict=True)
        ]


@pytest.fixture(params=["files", "table"])
def source_with(request, tmp_path):
    pyarrow.csv.write_csv(ROWS, tmp_path / "a.csv")
    place = {"files": {"paths": str(tmp_path / "a.csv")}, "table": {"table": "rows"}}

    def open_with(**options):
        settings = InputSettings(**place[request.param], **options)
        engine = EngineWithTable(cores=1)
        return open_source(settings, find_corpus(settings), engine, Location.parse(tmp_path))

    return open_with


def joined(results):
    return [item for result in results for item in result]


def texts_in(portion):
    blocks = read_blocks(portion.splits, Counter())
    return [text for block in blocks for text in block["text"].to_pylist()]


def test_tasks_get_the_lines_of_a_source_in_order(source_with):
    assert joined(source_with().map(texts_in, "test")) == ["tea", "jam", "bread"]


def test_tasks_get_the_sequences_of_events(source_with):
    sequences = joined(source_with(**EVENTS).map(texts_in, "test"))
    assert sorted(sequences) == [["bread", "tea"], ["jam"]]


def test_a_copier_gets_the_columns_that_it_keeps_with_each_text(source_with):
    copier = CopiesUsers()
    copied = joined(source_with().copy_rows(copier))
    assert copied == [({"user": "u"}, "tea"), ({"user": "v"}, "jam"), ({"user": "u"}, "bread")]
    assert copier.checked == ("user",)


def test_a_copier_gets_each_sequence_of_events_with_its_group(source_with):
    copied = joined(source_with(**EVENTS).copy_rows(CopiesUsers()))
    assert {row["user"]: items for row, items in copied} == {"u": ["bread", "tea"], "v": ["jam"]}

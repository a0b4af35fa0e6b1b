import gzip
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from size_limits import shrink
from wordkiln import InputError
from wordkiln.config.sections import InputSettings, TokenizeSettings
from wordkiln.corpus.files import find_files
from wordkiln.corpus.reader import read_blocks
from wordkiln.corpus.sources.files import file_readers
from wordkiln.corpus.splits import plan_splits
from wordkiln.text.block_tokenizer import tokenize_block

CSV = 'id,text\n1,"Un café, ""noir""\nou non"\n2,\n3,deux thés\n'
ROWS = [
    {"id": 1, "text": 'Un café, "noir"\r\nou non'},
    {"id": 2, "text": None},
    {"id": 3, "text": "deux thés"},
]
JSONL = "".join(f"{json.dumps(row)}\n" for row in ROWS)
LINES = [("1", ["un", "café", "noir"]), ("1", ["ou", "non"]), ("3", ["deux", "thés"])]


@pytest.fixture
def read(tmp_path):
    def read_file(name, content, place="id", **options):
        if isinstance(content, pa.Table):
            pq.write_table(content, tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        settings = InputSettings(id_column="id" if place == "id" else None, **options)
        (splits,) = plan_splits(find_files([str(tmp_path / name)]), settings)
        read_lines = []
        for lines in read_blocks(file_readers(splits, settings), Counter()):
            block = tokenize_block(lines, TokenizeSettings())
            words = block.spellings.to_pylist()
            tokens = [[words[each] for each in line] for line in block.lines.to_arrow().to_pylist()]
            read_lines += zip(block.positions[place].to_pylist(), tokens, strict=True)
        return read_lines

    return read_file


def typed(kind):
    return pa.Table.from_pylist(ROWS).cast(pa.schema([("id", pa.uint8()), ("text", kind)]))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CSV),
        ("WINDOWS.CSV", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("mac.csv", CSV.replace("\n", "\r")),
        ("loose.csv", "\n,\n" + CSV.replace("id,text", "ID, Text ,").replace("2,", "2\n")),
        ("excel.csv", CSV.replace(",", ";").replace("é;", "é,")),
        ("packed.csv.gz", gzip.compress(CSV.encode())),
        (
            "tabs.tsv",
            CSV.replace("id,", "id\t")
            .replace("1,", "1\t")
            .replace("2,", "2\t")
            .replace("3,", "3\t"),
        ),
        ("rows.jsonl", JSONL),
        ("rows.ndjson", ("\n" + JSONL.replace(', "text": null', "")).encode("utf-8-sig")),
        ("rows.parquet", typed(pa.string())),
        ("large.parquet", typed(pa.large_string())),
        ("categories.parquet", typed(pa.dictionary(pa.int32(), pa.string()))),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_every_kind_of_table_gives_the_same_lines(read, name, content):
    assert read(name, content) == LINES


def test_without_ids_a_record_goes_by_the_line_that_it_starts_on(read):
    assert [line for line, _ in read("a.csv", CSV, "line")] == [1, 1, 4]
    assert [line for line, _ in read("a.jsonl", "\n" + JSONL, "line")] == [1, 1, 3]
    many = pa.table({"anything": [None] * 2500 + ["word"]})
    assert read("a.parquet", many, "line") == [(2500, ["word"])]


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
def test_a_list_holds_ready_tokens(read, kind):
    numbers = pa.array([[2**62, None, -1], [], None, [7]], kind(pa.int64()))
    expected = [(0, [str(2**62), "-1"]), (3, ["7"])]
    assert read("a.parquet", pa.table({"items": numbers}), "line") == expected
    rows = "".join(f"{json.dumps({'items': row})}\n" for row in numbers.to_pylist())
    assert read("a.jsonl", rows, "line") == expected
    assert read("b.jsonl", '{"x": ["SKU-1", "ice cream"]}', "line") == [(0, ["sku-1", "ice cream"])]


def test_a_field_that_the_first_record_lacks_is_still_the_text(read):
    assert read("a.jsonl", '{"id": 1, "title": "t"}\n{"id": 2, "text": "a"}') == [("2", ["a"])]


def test_quotes_in_a_tsv_file_never_swallow_rows_unasked(read):
    rows = 'id\ttext\n1\t"a\n2\tb\n3\tc"\n'
    with pytest.raises(InputError, match=r"lines 2 to 4: .*input\.quoted"):
        read("a.tsv", rows)
    assert read("a.tsv", rows, quoted=False) == [("1", ["a"]), ("2", ["b"]), ("3", ["c"])]
    assert {name for name, _ in read("a.tsv", rows, quoted=True)} == {"1"}


def test_a_cell_of_many_lines_is_not_copied_for_each(read):
    assert len(read("a.parquet", pa.table({"id": [1], "text": ["word\n" * 50_000]}))) == 50_000


def test_large_cells_beside_the_text_end_a_batch_that_keeps_them(tmp_path, monkeypatch):
    shrink(monkeypatch, block_size=100)
    (tmp_path / "a.csv").write_text("text,page\n" + f"a,{'b' * 60}\n" * 6)
    ((split,),) = plan_splits(find_files([str(tmp_path / "a.csv")]), InputSettings())
    (reader,) = file_readers([split], InputSettings())
    batches = reader.records(Counter(), keeps=lambda name: True)
    assert [len(batch.kept) for batch in batches] == [2, 2, 2]


def test_cells_that_cross_the_ends_of_blocks_do_not_make_one_large_batch(tmp_path, monkeypatch):
    shrink(monkeypatch, block_size=102)
    (tmp_path / "a.csv").write_text("text\n" + ('"' + "word\n" * 30 + '"\n') * 20)
    (splits,) = plan_splits(find_files([str(tmp_path / "a.csv")]), InputSettings())
    (reader,) = file_readers(splits, InputSettings())
    assert [len(batch.table) for batch in reader.records(Counter())] == [1] * 20


def test_every_row_is_accounted_for(run, tmp_path):
    (tmp_path / "rows.csv").write_text(CSV + "4,?!\n")
    counts = run("tokenize", {"input.paths": str(tmp_path / "rows.csv")}).manifest.counts
    names = ("rows_without_text", "documents", "documents_without_tokens", "lines")
    assert [counts[name] for name in names] == [1, 3, 1, 3]


def test_input_column_names_the_column_of_text(read):
    assert read("a.csv", "id,title,text\n1,A b,c\n", column="Title") == [("1", ["a", "b"])]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,title,abstract\n1,a,b", r"no obvious.*input\.column.*'title', 'abstract'"),
        ("a.csv", "id,text,body\n1,a,b", "no obvious column"),
        ("a.csv", "key,text\n1,a", r"no single column 'id'.*; set input\.id_column"),
        ("a.csv", "My title\nid,note\n1,a", "in its headings.*'id', 'note'"),
        ("a.csv", "id,text\n1,a\n2,b, c\n", "line 3: 3 cells under 2 headings"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: broken quoting"),
        ("a.csv", "id,text\n1,a\n ,b\n", "line 3: no id"),
        ("a.csv", "id,text\n1,é".encode("latin-1"), r"input\.encoding"),
        ("a.csv", "id,text\n1,a".encode("utf-16-le"), r"input\.encoding"),
        ("a.jsonl", '{"id": 1, "text": "a"}\n["b"]', "line 2: expected one JSON object a line"),
        ("a.jsonl", '{"id": 1, "text": "a"}\n{"id": 2, "te', "line 2: expected one JSON object"),
        ("a.jsonl", '{"id": 1.5, "text": "a"}', "line 1: expected a string or an integer, not 1.5"),
        ("a.jsonl", '{"id": 1, "text": "a"}\n{"id": 2, "text": ["b"]}', "line 2: text and lists"),
        ("a.jsonl", '{"id": 1, "text": "\\ud83d"}', "line 1: .*surrogate"),
        ("a.parquet", pa.table({"id": [1.5], "text": ["a"]}), "id holds double"),
        ("a.parquet", pa.table({"id": [1], "text": [[0.5]]}), "text holds double"),
        ("a.parquet", pa.table({"id": [1, None], "text": ["a", "b"]}), "row 2: no id"),
        ("a.parquet", b"PAR1 cut short", r"cannot read .*a\.parquet"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_table_is_explained(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_plain_text_has_no_id_column(run):
    with pytest.raises(InputError, match=r"topics\.txt is plain text"):
        run("tokenize", {"input.id_column": "id"})

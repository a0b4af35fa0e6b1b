"""One id is one item, whatever type a program exported it as."""

import json
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wordkiln
from corpora import EVENTS, write_events
from event_tables import sequences_in
from size_limits import shrink
from wordkiln.corpus.written_lists import written_lists
from wordkiln.text.ids import plain_ids

IDS = [0, 17, 100_000, 12_345_670, 4_006_381_333_931]
UUID = "0190f3a2-7b1c-7def-8a34-56789abcdef0"
# Each id is the group and the item of an event, in a clean file and in an exported one.
CLEAN = {"a.csv": "user,time,item\n" + "".join(f"{n},1,{n}\n" for n in IDS)}
JOINED = sorted(f"{n} {n}" for n in IDS)
PROPERTY = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def events_of(ids):
    return pa.table({"user": ids, "time": [2] * len(ids), "item": ids})


@pytest.mark.parametrize("batch_bytes", [100, 1 << 20])
def test_one_odd_item_does_not_change_the_others_in_its_batch(sequences, monkeypatch, batch_bytes):
    shrink(monkeypatch, block_size=64, event_bytes_a_batch=batch_bytes)
    rows = "".join(f"u,{n},{n % 100}.0\n" for n in range(200))
    (items,) = sequences({"a.csv": f"user,time,item\n{rows}u,200,POST\n"})
    assert items.split() == [*map(str, range(100))] * 2 + ["POST"]


def test_json_lines_from_pandas_give_whole_ids_and_count_the_empty_row(tokenize_events):
    frame = pd.DataFrame({"user": [7, 7, 7, None], "time": range(4), "item": [17, None, 18, 19]})
    lines = "\n".join(map(json.dumps, frame.to_dict("records")))
    assert "17.0" in lines
    assert "NaN" in lines
    tokenized = tokenize_events({"a.jsonl": lines, "b.csv": "user,time,item\n7,9,17\n"})
    dropped = tokenized.manifest.account.tokens.dropped
    assert sequences_in(tokenized) == [["17", "18", "17"]]
    assert (dropped["no_item"], dropped["no_group"]) == (1, 1)


@pytest.mark.parametrize(
    "ids",
    [
        *(pa.array(IDS, kind) for kind in (pa.uint64(), pa.float64())),
        *(pa.array(map(Decimal, IDS), pa.decimal128(38, scale)) for scale in (0, 2, 10)),
        pa.array(map(Decimal, IDS), pa.decimal256(76, 38)),
        pa.array(map(str, IDS), pa.large_string()).dictionary_encode(),
        pa.array(IDS, pa.float64()).dictionary_encode(),
        pa.array([str(n).encode() for n in IDS]),
    ],
    ids=lambda ids: str(ids.type),
)
def test_each_type_in_parquet_gives_the_same_ids(sequences, ids):
    assert sequences(CLEAN | {"b.parquet": events_of(ids)}) == JOINED


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
@pytest.mark.parametrize("kind", ["UBIGINT", "HUGEINT", "DOUBLE", "DECIMAL(38, 9)", "VARCHAR"])
def test_each_type_of_duckdb_gives_the_same_ids(sequences, data, kind, suffix):
    rows = f"SELECT n::{kind} AS user, 2 AS time, n::{kind} AS item FROM unnest({IDS}) AS t(n)"
    duckdb.connect().execute(f"COPY ({rows}) TO '{data}/b.{suffix}'")
    assert sequences(CLEAN) == JOINED


@pytest.mark.parametrize("writer", ["csv", "ndjson", "json", "parquet", "ipc"])
@pytest.mark.parametrize(
    "kind", [pl.Float64, pl.Decimal(20, 2), pl.Categorical, pl.String], ids=str
)
def test_each_type_of_polars_gives_the_same_ids(sequences, data, kind, writer):
    ids = pl.Series([*map(str, IDS)]).cast(kind)
    frame = pl.DataFrame({"user": ids, "time": 2, "item": ids})
    getattr(frame, f"write_{writer}")(data / f"b.{writer.replace('ipc', 'arrow')}")
    assert sequences(CLEAN) == JOINED


@pytest.mark.parametrize("kind", ["float64", "Int64", "category", "string", "object"])
def test_each_type_of_pandas_gives_the_same_ids(sequences, data, kind):
    ids = pd.Series(IDS).astype(kind)
    frame = pd.DataFrame({"user": ids, "time": 2, "item": ids})
    frame.to_csv(data / "b.csv")
    frame.to_json(data / "c.json", orient="records")
    frame.to_parquet(data / "d.parquet")
    assert sequences(CLEAN) == sorted(" ".join([str(n)] * 4) for n in IDS)


@pytest.mark.spark
def test_each_type_of_spark_gives_the_same_ids(sequences, data, session):
    for at, kind in enumerate(["double", "decimal(38, 10)"]):
        rows = f"SELECT {{0}} user, 2 time, {{0}} item FROM VALUES {str(IDS)[1:-1]} AS t(n)"
        frame = session.sql(rows.format(f"cast(n AS {kind})")).coalesce(1)
        for writer in ("csv", "json", "parquet"):
            frame.write.option("header", True).format(writer).save(f"{data}/{writer}{at}")
    assert sequences(CLEAN) == sorted(" ".join([str(n)] * 7) for n in IDS)


def test_a_uuid_is_one_id_as_text_as_its_own_type_and_as_bytes(sequences, data):
    rows = f"SELECT '{UUID}'::UUID AS user, 2 AS time, '{UUID}'::UUID AS item"
    duckdb.connect().execute(f"COPY ({rows}) TO '{data}/duck.parquet'")
    raw = [uuid.UUID(UUID).bytes]
    files = {
        "text.csv": f"user,time,item\n{UUID},1,{UUID}\n",
        "fixed.parquet": events_of(pa.array(raw, pa.binary(16))),
        "bytes.parquet": events_of(pa.array(raw)),
    }
    assert sequences(files) == [" ".join([UUID] * 4)]


def test_a_raw_hash_is_spelled_in_hexadecimal_but_other_bytes_must_be_text(sequences):
    digest = bytes(range(200, 232))
    assert sequences({"a.parquet": events_of([digest])}) == [digest.hex()]
    with pytest.raises(wordkiln.InputError, match=r"input\.encoding"):
        sequences({"a.parquet": events_of(["café".encode("latin-1")])})


def test_a_time_that_groups_events_is_one_group_in_every_unit(sequences):
    moment = pa.array([1_710_663_960], pa.timestamp("s"))
    files = {
        f"{unit}.parquet": pa.table(
            {"user": moment.cast(pa.timestamp(unit)), "time": [at], "item": [unit]}
        )
        for at, unit in enumerate(["ms", "us", "ns"])
    }
    assert sequences(files) == ["ms us ns"]


@pytest.mark.parametrize("row", ["u,2,{}", "{},2,a"])
@pytest.mark.parametrize("cell", ["4.00638E+12", '"4,00638E+12"', "4.0063e+12", "1.2E18"])
def test_an_id_that_was_rounded_is_refused_and_shown(sequences, cell, row):
    files = {"a.csv": f"user,time,item\nu,1,a\n{row.format(cell)}\n"}
    with pytest.raises(wordkiln.InputError) as raised:
        sequences(files)
    assert f"a.csv, line 3: the id {cell.strip(chr(34))} has lost" in str(raised.value)
    assert "a" in " ".join(sequences(files, exact_ids=True))


@pytest.mark.parametrize("ids", [pa.array([2.0**60]), pa.array([2.0**24], pa.float32())])
@pytest.mark.parametrize("column", ["user", "item"])
def test_an_id_that_its_float_cannot_hold_is_refused(sequences, ids, column):
    table = pa.table({"user": ["u"], "time": [1], "item": ["a"], column: ids})
    with pytest.raises(wordkiln.InputError, match=f"in {column}, the id .* too long for a float"):
        sequences({"a.parquet": table})


def test_codes_with_decimal_places_are_not_merged_without_being_asked(sequences):
    files = {
        "a.csv": "user,time,item\nu,1,250.0\nu,2,250.00\n",
        "b.csv": "user,time,item\nu,3,250.1",
    }
    with pytest.raises(wordkiln.InputError, match=r"250\.0 may be .* 250\.1 .* input\.exact_ids"):
        sequences(files)
    assert sequences(files, exact_ids=True) == ["250.0 250.00 250.1"]
    assert sequences(files, exact_ids=False) == ["250 250 250.1"]


def test_ids_that_only_resemble_numbers_stay_as_they_are():
    ids = ["007", "007.0", "12E34", "1e5", "1.0.0", "v1.0", "2.5E0", "1,0", None]
    assert plain_ids(pa.array([*ids, "１7", "Ａ１"])).to_pylist() == [*ids, "17", "Ａ１"]


@PROPERTY
@given(st.integers(-(2**53) + 1, 2**53 - 1))
def test_a_whole_number_is_itself_in_every_exact_spelling(number):
    java = np.format_float_scientific(float(number), trim="0", exp_digits=1).replace("e+", "E")
    spellings = [repr(float(number)), f"{number}.000", f"{number:.18e}", java]
    assert set(plain_ids(pa.array(spellings)).to_pylist()) == {str(number)}


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("['a1', 'b 2']", ["a1", "b 2"]),
        ('[\n  "a1",\n  "b\\u00e9"\n]', ["a1", "bé"]),
        ("['a1' 'b2'\n 'c3']", ["a1", "b2", "c3"]),
        ("[np.int64(17), np.str_('a')]", ["17", "a"]),
        ("[17.0, nan, 18.]", ["17", "18"]),
        ("{17,18}", ["17", "18"]),
        ("('a1',)", ["a1"]),
    ],
)
def test_a_list_in_a_cell_gives_its_items(tokenize_events, run, tmp_path, cell, items):
    content = pd.DataFrame({"user": "u", "time": [1, 2, 3], "items": [cell, "z", "[]"]}).to_csv()
    assert sequences_in(tokenize_events({"a.csv": content})) == [[*items, "z"]]
    baskets = {"input.paths": str(tmp_path / "data"), "tokenize.kind": "whitespace"}
    tokenized = run("tokenize", baskets | {"tokenize.lowercase": False})
    assert sorted(sequences_in(tokenized)) == [items, ["z"]]


@PROPERTY
@given(st.lists(st.text(min_size=1).filter(lambda text: not text[0].isdigit()), max_size=4))
def test_any_strings_come_back_from_a_list_that_python_or_json_wrote(items):
    lists = written_lists(pa.array([repr(items), json.dumps(items)]), None)
    assert lists.to_pylist() == [items, items]


def test_brackets_that_could_be_one_item_need_the_setting(sequences):
    files = {"a.csv": 'user,time,item\nu,1,[a0]\nu,2,"[a1, b2]"\nu,3,(not set)\n'}
    with pytest.raises(wordkiln.InputError, match=r"line 3: '\[a1, b2\]' may be a list"):
        sequences(files)
    assert sequences(files, exact_ids=False) == ["a0 a1 b2 (not set)"]
    assert sequences(files, exact_ids=True) == ["[a0] [a1, b2] (not set)"]
    with pytest.raises(wordkiln.InputError, match=r"line 2: .* without its middle"):
        sequences({"a.csv": f'user,time,item\nu,1,"{np.arange(2000)}"\n'})


def test_printed_lists_are_baskets_in_a_text_file_and_brackets_in_prose_stay(lines_read, tmp_path):
    (tmp_path / "a.txt").write_text("['a1', 'b2']\n[laughter, applause]\n")
    assert lines_read(tmp_path / "a.txt", kind="exact") == ["[laughter, applause]", "a1 b2"]
    (tmp_path / "b.csv").write_text("text\n\"['Very good.']\"\n")
    assert lines_read(tmp_path / "b.csv") == ["Very good"]


def test_lists_of_floats_and_written_lists_get_the_recommendations_of_their_ids(
    run, output, tmp_path
):
    rows = write_events(tmp_path / "events.csv").read_text().replace(",i", ",")
    (tmp_path / "events.csv").write_text(rows)
    run("export", EVENTS | {"input.paths": str(tmp_path / "events.csv")})
    model = wordkiln.load(output)
    (sessions := tmp_path / "sessions").mkdir()
    (sessions / "a.csv").write_text("n,items\n1,\"['7', '8']\"\n2,7.0 8.0\n")
    pq.write_table(pa.table({"n": ["3"], "items": [[7.0, 8.0]]}), sessions / "b.parquet")
    only_lists = {"input.group_by": None}
    wordkiln.recommend_all(output, tmp_path / "result", sessions, keep=["n"], settings=only_lists)
    lists = pq.read_table(tmp_path / "result")["recommendations"].to_pylist()
    expected = [item for item, _ in model.recommend([7, 8])]
    assert [[pair["item"] for pair in pairs] for pairs in lists] == [expected] * 3
    assert model.recommend([7, 8], exclude=[f"{expected[0]}.0"])[0][0] == expected[1]


@pytest.mark.parametrize(
    ("ids", "make"),
    [
        ([uuid.UUID(UUID), uuid.UUID(int=5)], lambda rows: pl.DataFrame(rows, strict=False)),
        ([2**70, 2**70 + 1], lambda rows: pl.DataFrame(rows, {"user": int, "item": pl.Int128})),
        ([2**70, 2**70 + 1], lambda rows: pd.DataFrame(rows).set_index("user")),
        ([17, 18], lambda rows: duckdb.connect().from_arrow(pa.table(rows))),
    ],
)
def test_the_ids_of_a_data_frame_in_memory_are_kept(ids, make):
    frame = make({"user": [n // 2 for n in range(200)], "item": ids * 100})
    words = wordkiln.train(frame, settings={"input.group_by": "user", "train.epochs": 1}).words
    assert sorted(words) == sorted(map(str, ids))

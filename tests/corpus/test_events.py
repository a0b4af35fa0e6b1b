"""Sequences from a table with a row for each event."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wordkiln
from corpora import EVENTS, folder, write_events
from event_tables import sequences_in, with_times
from size_limits import shrink
from wordkiln.config.durations import seconds_in
from wordkiln.corpus.events.order_values import order_values
from wordkiln.corpus.events.sequences import sort_order
from wordkiln.workflow.configuration import build_settings


def test_a_group_is_gathered_from_files_of_any_format_and_order(sequences):
    late = datetime(2024, 3, 17, 11, tzinfo=UTC)
    files = {
        "a.parquet": pa.table({"user": [7], "time": [late], "item": [30]}),
        "b.jsonl": '{"user": 7, "time": "2024-03-17T10:00:00Z", "item": "BANK CHARGES"}\n',
        "c.csv": "Item;User;Time\n A-1 ; 7 ;2024-03-17 09:00\nx;8;2024-03-17\n",
    }
    assert sequences(files) == ["A-1 BANK CHARGES 30", "x"]


def test_ties_keep_the_order_of_the_files_and_not_that_of_the_items(sequences):
    head = "user,time,line,item\n"
    files = {"a.csv": head + "u,1,,z\nu,1,10,m\nu,1,9,y\n", "b.csv": head + "u,1,10,a\nu,1,10,n\n"}
    assert sequences(files) == ["z m y a n"]
    assert sequences(files, order_by="time, line") == ["y m a n z"]
    assert sequences(files, order_by=None) == ["z m y a n"]
    with pytest.raises(wordkiln.InputError, match="item holds the items, so it cannot also"):
        sequences(files, column="item", order_by=["time", "item"])


@pytest.mark.parametrize(
    "times",
    [
        ("-1.5", "9", "10", "1e3"),
        ("1700000000000000001", "1700000000000000002", "1700000000000000003.5", "9e18"),
        ("2024-03-17T12:00:00+05:00", "2024-03-17 08:00:00 UTC", "2024/3/17 9:00", "2024-03-18"),
        ("0001-01-01", "2024-03-17 08:00:00.25", "2024-03-17 08:00:00.3", "9999-12-31"),
        ("8:05", "9:00:01", "10:00", "23:59:59.5"),
        ("01HQ", "01HR", "e1", "e2"),
    ],
)
def test_ordering_cells_sort_by_what_they_mean(sequences, times):
    assert sequences(with_times(*times)) == ["a b c d"]


@pytest.mark.parametrize(
    "times",
    [
        pa.array([2, 1], pa.timestamp("ns")),
        pa.array([date(2024, 3, 18), date(2024, 3, 17)]),
        pa.array([Decimal("10.5"), Decimal("9.25")]),
        pa.array([0.5, 0.25]),
        pa.array([2**63 - 1, 2**63 - 2]),
        pa.array([36_000, 3600], pa.time32("s")),
        pa.array(["10", "9"]).dictionary_encode(),
    ],
    ids=lambda times: str(times.type),
)
def test_typed_ordering_columns_sort_by_their_values(sequences, times):
    table = pa.table({"user": [1.0, 1.0], "time": times, "item": ["b", "a"]})
    assert sequences({"a.parquet": table}) == ["a b"]


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.decimals(-(10**12), 10**12, places=3), min_size=1, max_size=8))
def test_numbers_as_text_sort_as_numbers(numbers):
    values = order_values(pa.array([str(each) for each in numbers]), None).table
    assert [numbers[at] for at in sort_order(values, values.schema.names)] == sorted(numbers)


@pytest.mark.parametrize(
    "cell", ["12/1/2010 8:26", "1.12.2010", "1,5", "Dec 1, 2010", "8:26:00+01"]
)
def test_an_ambiguous_time_is_refused_with_its_line(sequences, cell):
    with pytest.raises(wordkiln.InputError, match=r"a\.csv, line 2: time .* input\.time_format"):
        sequences(with_times(cell))


def test_a_time_format_settles_an_ambiguous_date(sequences):
    files = with_times("2/1/2010", "1/2/2010")
    assert sequences(files, time_format="%d/%m/%Y") == ["a b"]
    assert sequences(files, time_format="%m/%d/%Y") == ["b a"]
    with pytest.raises(wordkiln.InputError, match="line 2: time '1/2/2010' does not match"):
        sequences(files, time_format="%Y")


def test_a_column_of_two_kinds_is_refused_even_across_files(sequences):
    files = {"a.csv": "user,time,item\nu,17,a\n", "b.csv": "user,time,item\nu,2024-03-17,b\n"}
    with pytest.raises(wordkiln.InputError, match=r"b\.csv, line 2: time holds a time.*a\.csv"):
        sequences(files)


START = datetime(2024, 3, 17, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    "spell",
    [
        datetime.isoformat,
        lambda moment: moment.timestamp(),
        *(lambda moment, unit=unit: int(moment.timestamp()) * 1000**unit for unit in range(4)),
    ],
)
def test_only_a_pause_longer_than_the_gap_ends_a_session(sequences, spell):
    times = (START + timedelta(seconds=each) for each in (0, 1800, 3600, 5401, 5402))
    assert sequences(with_times(*map(spell, times)), session_gap="30m") == ["a b c", "d e"]


def test_a_gap_takes_the_time_of_day_from_the_second_column(sequences):
    text = "user,day,at,item\nu,2024-03-17,9:00,a\nu,2024-03-17,23:50,b\nu,2024-03-18,0:05,c\n"
    assert sequences({"a.csv": text}, order_by="day,at", session_gap="30m") == ["a", "b c"]


@pytest.mark.parametrize(("cell", "why"), [("e1", "not a time"), (20240317080000, "not a Unix")])
def test_a_session_gap_needs_a_column_of_times(sequences, cell, why):
    with pytest.raises(wordkiln.InputError, match=why):
        sequences(with_times(cell), session_gap="30m")


def test_a_duration_is_read_as_seconds():
    spellings = ("90s", "30 min", "1h30m", "1.5 Hours", "7d")
    assert [*map(seconds_in, spellings)] == [90, 1800, 5400, 5400, 604_800]
    for wrong in ("30", 30, "30ms", "1 month", "-5m"):
        with pytest.raises(wordkiln.InputError, match="session_gap should be a time with its unit"):
            build_settings(EVENTS | {"input.session_gap": wrong})
    with pytest.raises(wordkiln.InputError, match=r"session_gap needs input\.order_by"):
        build_settings({"input.group_by": "user", "input.session_gap": "5m"})


def test_rows_with_a_missing_cell_are_skipped_and_counted(tokenize_events, caplog):
    text = "user,time,item\nu,1,a\n,2,x\nNULL,3,x\n\\N,3,x\nu,,x\nu,4, \nu,4,NULL\nu,5,b\n"
    tokenized = tokenize_events({"a.csv": text})
    dropped = tokenized.manifest.account.tokens.dropped
    assert sequences_in(tokenized) == [["a", "b"]]
    assert (dropped["no_group"], dropped["no_order"], dropped["no_item"]) == (3, 1, 2)
    assert tokenized.manifest.account.tokens.read == 8
    assert "skipped 3 rows that have no user" in caplog.text
    with pytest.raises(wordkiln.InputError, match=r"no event .* 1 rows that have no user"):
        tokenize_events({"a.csv": "user,time,item\n,1,a\n"})


def test_partition_folders_give_columns(sequences, tmp_path):
    for day in (9, 10, 11):
        (tmp_path / f"data/user=a%2Fb/day={day}").mkdir(parents=True)
    files = {
        "user=a%2Fb/day=10/p.parquet": pa.table({"item": ["y"]}),
        "user=a%2Fb/day=11/p.jsonl": '{"item": "z"}',
        "user=a%2Fb/day=9/p.csv": "item,price\nx,1\n",
        "others.csv": "user,day,item\na/b,1,w\n",
    }
    assert sequences(files, order_by="day", column="item") == ["w x y z"]


def test_a_short_gap_on_whole_dates_is_pointed_out(sequences, caplog):
    assert sequences(with_times("2024-03-17", "2024-03-17"), session_gap="30m") == ["b a"]
    assert "time has no time of day" in caplog.text


def test_nested_fields_lists_several_groups_and_a_period(sequences):
    rows = [("a", 2, ["p", "q"], 2024), ("a", 1, ["r"], 2024), ("b", 3, ["s"], 2024)]
    lines = (
        json.dumps({"who": {"id": 1}, "shop": shop, "time": time, "basket": items, "year": year})
        for shop, time, items, year in [*rows, ("a", 0, ["old"], 2023)]
    )
    source = {"group_by": "who.id,shop", "column": "basket", "period": 2024, "date_column": "year"}
    assert sequences({"a.jsonl": "\n".join(lines)}, **source) == ["r p q", "s"]


@pytest.mark.parametrize("on", ["local", pytest.param("spark", marks=pytest.mark.spark)])
def test_a_huge_group_is_divided_in_order_and_no_other_is(tokenize_events, monkeypatch, on):
    shrink(monkeypatch, events_a_task=1000)
    random = np.random.default_rng(0)
    users = random.permutation(np.concatenate([np.zeros(4000, int), random.integers(1, 99, 2000)]))
    times = random.integers(500, size=len(users))
    table = pa.table({"user": users, "time": times, "item": np.arange(len(users))})
    tokenized = tokenize_events({"a.parquet": table[:3500], "b.parquet": table[3500:]})

    expected = sorted(range(len(users)), key=lambda row: (users[row], times[row]))
    found = [[*map(int, line)] for line in sequences_in(tokenized)]
    huge, others = ([line for line in found if (users[line[0]] == 0) == it] for it in (True, False))
    assert [row for line in huge for row in line] == expected[:4000]
    assert sorted(others) == sorted([*g] for _, g in groupby(expected[4000:], users.__getitem__))
    assert max(part.tokens for part in tokenized.parts_for("tokens")) < 1700
    assert not (folder(tokenized) / "events").exists()


@pytest.mark.spark
def test_a_spark_table_gives_the_sequences_of_its_files(run, session, tmp_path):
    file = write_events(tmp_path / "events.csv", sessions=50)
    rows = session.read.csv(str(file), header=True).repartition(3)
    timed = rows.selectExpr("session", "timestamp_seconds(int(time)) AS time", "item")
    timed.createOrReplaceTempView("events")
    of_table = run("tokenize", EVENTS | {"input.paths": None, "input.table": "events"})
    lines = sequences_in(of_table)
    assert lines == sequences_in(run("tokenize", EVENTS | {"input.paths": str(file)}))
    steps = {(int(b[1:]) - int(a[1:])) % 30 for line in lines for a, b in pairwise(line)}
    assert (len(lines), steps) == (50, {1, 2})


def test_doc2vec_gives_each_group_a_vector(run, tmp_path, output):
    file = write_events(tmp_path / "events.csv", sessions=40)
    run("export", EVENTS | {"input.paths": str(file), "model.kind": "doc2vec"})
    assert sorted(wordkiln.load_documents(output).ids) == sorted(f"s{n}" for n in range(40))

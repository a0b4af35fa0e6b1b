"""Events follow their times, or the run asks what the times are."""

from datetime import datetime, timedelta

import duckdb
import pyarrow as pa
import pytest

import wordkiln
from corpora import EVENTS
from event_tables import with_times
from wordkiln.workflow.configuration import build_settings

WEEK_APART = [datetime(2024, 3, 17, 8) + timedelta(hours=hours) for hours in (0, 0, 168, 168)]


@pytest.mark.parametrize("form", ["%Y%m%d%H%M", "%Y%m%d%H", "%Y%m%d", "%y%m%d%H", "%y%m%d%H%M%S"])
def test_a_date_in_digits_is_not_taken_for_a_unix_time(sequences, form):
    files = with_times(*(moment.strftime(form) for moment in WEEK_APART))
    with pytest.raises(wordkiln.InputError, match=f"set input.time_format to {form},"):
        sequences(files, session_gap="30m")
    assert sequences(files, session_gap="30m", time_format=form) == ["b a", "d c"]
    assert sequences(files) == ["b a d c"]


def test_a_date_in_digits_may_be_a_float_but_must_have_all_its_fields(sequences):
    table = pa.table({"user": ["u"], "time": [202403170826.0], "item": ["b"]})
    files = with_times("202403170825.0") | {"b.parquet": table}
    assert sequences(files, time_format="%Y%m%d%H%M") == ["a b"]
    with pytest.raises(wordkiln.InputError, match="does not match"):
        sequences(files, time_format="%Y%m%d%H%M%S")


@pytest.mark.parametrize(
    ("times", "unit", "doubt"),
    [
        ((45368.35, 45368.36, 45369.35), "spreadsheet", "may be a spreadsheet's dates"),
        ((3, 3.01, 4), "spreadsheet", "would never end a session"),
        ((0, 10**9, 2 * 10**12), "nanoseconds", "too large for seconds"),
    ],
)
def test_numbers_that_are_no_unix_times_need_their_unit(sequences, times, unit, doubt):
    with pytest.raises(wordkiln.InputError, match=f"{doubt}; set input.time_format"):
        sequences(with_times(*times), session_gap="30m")
    assert sequences(with_times(*times), session_gap="30m", time_format=unit) == ["a b", "c"]


def test_seconds_and_milliseconds_in_one_column_are_never_sorted_by_the_raw_number(sequences):
    files = {
        "a.csv": "user,time,item\nu,1710663960,a\nu,1710663962,c\nu,1710699999,d\n",
        "b.csv": "user,time,item\nu,1710663961500,b\n",
    }
    with pytest.raises(wordkiln.InputError, match="mix Unix times in seconds and milliseconds"):
        sequences(files)
    assert sequences(files, time_format="unix") == ["a b c d"]
    assert sequences(files, session_gap="30m") == ["a b c", "d"]


def test_numbers_of_every_size_are_no_times_and_keep_their_order(sequences):
    assert sequences(with_times(*(17 * 10**power for power in range(2, 18, 3)))) == ["a b c d e f"]


@pytest.mark.parametrize(
    ("form", "mistake"),
    [
        ("%H:%M %p", "would ignore AM and PM"),
        ("%d/%m/%Y %I:%M", "cannot tell morning from afternoon"),
        ("%Y-%M-%d", "confuses the month and the minutes"),
        ("%Y-%m-%d %H:%m", "confuses the month and the minutes"),
        ("%Y%M%d", "has a day but no month"),
        ("yyyy-MM-dd", "has no code"),
    ],
)
def test_a_format_that_would_give_other_moments_is_refused(form, mistake):
    with pytest.raises(wordkiln.InputError, match=mistake):
        build_settings(EVENTS | {"input.time_format": form})


@pytest.mark.parametrize("time_format", [None, "%I:%M %p"])
def test_the_afternoon_comes_after_the_morning(sequences, time_format):
    files = with_times("12:05 AM", "8:26 AM", "12:05 PM", "1:26 PM")
    assert sequences(files, time_format=time_format) == ["a b c d"]


def test_the_timestamps_of_databases_and_warehouses_are_put_in_one_order(sequences):
    times = [
        "2024-03-17 09:26:00+01",  # PostgreSQL
        "2024-03-17 13:56:00.25+05:30",
        "2024-03-17 01:26:01.000 -0700",  # Snowflake
        "2024-03-17 08:26:02.000 Z",
        "2024-03-17 01:26:02.000000001 -07:00",
        "2024-03-17 08:26:02.000000002",
        "2024-03-17 08:26:03 UTC",  # BigQuery
        "2024-03-17 08:26:03.000001 UTC",
        "2024-03-17T08:26:04",
        "2024-03-17T09:57:00.000+01:00",  # Spark
    ]
    assert sequences(with_times(*times), session_gap="30m") == ["a b c d e f g h i", "j"]


def test_durations_are_put_in_order_or_refused(sequences, tmp_path):
    assert sequences(with_times("0 days 23:00:00", "2 days 00:00:00", "10 days 00:00:00")) == [
        "a b c"
    ]
    rows = "SELECT 1 AS user, 'a' AS item, INTERVAL 1 MINUTE AS time"
    duckdb.connect().execute(f"COPY ({rows}) TO '{tmp_path}/data/b.parquet'")
    with pytest.raises(wordkiln.InputError, match="time holds intervals"):
        sequences({})

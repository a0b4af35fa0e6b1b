"""Reads CSV, TSV, JSON Lines and Parquet files as batches of records."""

from collections.abc import Iterator

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.arrow_records import read_parquet
from wordkiln.corpus.csv_records import parse_csv
from wordkiln.corpus.files import format_of
from wordkiln.corpus.json_records import parse_json
from wordkiln.corpus.record_batches import ColumnFilter, Records, in_batches
from wordkiln.corpus.splits import Counters, FileSplit


def read_records(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None = None
) -> Iterator[Records]:
    kind = format_of(split.file, settings)
    if kind == "parquet":
        return read_parquet(split, settings, keeps)
    if kind == "jsonl":
        return in_batches(split, parse_json(split, settings, counts, keeps), settings, keeps)
    return in_batches(split, parse_csv(split, settings, counts, keeps), settings, keeps)

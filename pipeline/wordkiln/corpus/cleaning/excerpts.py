"""Reads the start of a few removed documents again, so that a report can show them."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.corpus.cleaning.cleaner import Cleaned
from wordkiln.corpus.sources.base import Portion, Source
from wordkiln.storage.parquet import read_parquet
from wordkiln.text.analyser import opening_of

_CAUSES = 10
_DOCUMENTS_A_CAUSE = 3


class Excerpt(NamedTuple):
    cause: int  # its number among the criteria's causes
    place: str  # the file and the line
    text: str


def read_excerpts(cleaned: Cleaned, source: Source) -> list[Excerpt]:
    """Take the first documents of each cause, so that little of the corpus is read."""
    verdicts = _first_verdicts(cleaned)
    if verdicts is None:
        return []
    rows = verdicts.to_pylist()
    wanted: dict[int, set[int]] = {}
    for row in rows:
        wanted.setdefault(row["span"], set()).add(row["line"])
    others = {split.number: None for split in source.file_splits() if split.number not in wanted}
    by_task = source.map(partial(_read_openings, wanted), "examples", others)
    texts = {place: text for found in by_task for place, text in found.items()}
    without_ids = verdicts.append_column("id", pa.nulls(len(rows), pa.string()))
    places = cleaned.partitions.ids(without_ids).to_pylist()
    return [
        Excerpt(row["cause"], place, texts[row["span"], row["line"]])
        for row, place in zip(rows, places, strict=True)
    ]


def _first_verdicts(cleaned: Cleaned) -> pa.Table | None:
    counts = sum((judged.by_cause for judged in cleaned.judged), Counter[int]())
    chosen = []
    for cause, _ in counts.most_common(_CAUSES):
        part = next(each.part for each in cleaned.judged if each.part and each.by_cause[cause])
        verdicts = read_parquet(cleaned.partitions.folder / part.path)
        chosen.append(verdicts.filter(verdicts["cause"].to_numpy() == cause)[:_DOCUMENTS_A_CAUSE])
    return pa.concat_tables(chosen) if chosen else None


def _read_openings(wanted: Mapping[int, set[int]], portion: Portion) -> dict[tuple[int, int], str]:
    texts: dict[tuple[int, int], str] = {}
    for split in (split for split in portion.splits if split.number in wanted):
        lines = wanted[split.number]
        for documents in split.documents(Counter(), None):
            numbers = documents["line"].to_numpy()
            for row in np.flatnonzero(np.isin(numbers, [*lines])).tolist():
                text = documents["text"][row].as_py()
                texts.setdefault((split.number, int(numbers[row])), opening_of(text))
            if len(numbers) and numbers[-1] >= max(lines):
                break
    return texts

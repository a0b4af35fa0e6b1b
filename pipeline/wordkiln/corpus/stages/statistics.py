"""The counts that tasks make for each file split, and their sum over the corpus."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from wordkiln.corpus.gaps import SplitGaps
from wordkiln.storage.manifest import CorpusStatistics, DropCounts
from wordkiln.text.token_block import Counters

SplitStatistics = Mapping[str, Any]

_DROPPED = ("tokens_too_long", "tokens_stop_words", "rows_without_text", "rows_outside_period")
_SUMMED = (
    "lines",
    "lines_of_lists",
    "tokens",
    *_DROPPED,
    "characters_replaced",
    "rows_above_headings",
    "rows_with_other_label",
    "rows_without_label",
    "rows_without_weight",
)
_REASONS = {
    "rows_outside_period": "outside_period",
    "rows_with_other_label": "other_label",
    "rows_without_label": "no_label",
    "rows_without_weight": "no_weight",
}
_DOCUMENTS = ("documents", "documents_kept")


def statistics_of(
    number: int, start: int, end: int | None, counts: Counters, gaps: SplitGaps
) -> SplitStatistics:
    edges = (f"{name}{edge}" for name in _DOCUMENTS for edge in ("", "_from", "_to"))
    counted = {name: counts[number, name] for name in (*_SUMMED, *edges, "lines_ended")}
    return {"start": start, "end": end, **counted, "gaps": gaps.to_json()}


def gaps_of(split: SplitStatistics) -> SplitGaps:
    return SplitGaps.from_json(split["gaps"])


def as_table(splits: Sequence[SplitStatistics]) -> pa.Table:
    """Return a row for each split. A column `end` of nulls needs to be given its type."""
    schema = pa.schema((name, pa.string() if name == "gaps" else pa.int64()) for name in splits[0])
    return pa.Table.from_pylist(splits, schema)


def locate(splits: Sequence[SplitStatistics]) -> Iterator[tuple[int, int]]:
    """Yield each split's file and the number of lines before it, which its task could not know."""
    file = -1
    before = 0
    for split in splits:
        if split["start"] == 0:
            file += 1
            before = 0
        yield file, before
        before += split["lines_ended"]


def add_up(splits: Sequence[SplitStatistics]) -> tuple[dict[str, int], CorpusStatistics]:
    counts = {name: sum(split[name] for split in splits) for name in _SUMMED}
    documents, kept = (_count_documents(splits, name) for name in _DOCUMENTS)
    counts |= {"documents": documents, "documents_without_tokens": documents - kept}
    lost = {"no_text": counts["rows_without_text"], "no_token": documents - kept}
    lost |= {reason: counts[name] for name, reason in _REASONS.items() if counts[name]}
    dropped = {"too_long": counts["tokens_too_long"], "stop_word": counts["tokens_stop_words"]}
    return counts, CorpusStatistics(
        documents=DropCounts(read=kept + sum(lost.values()), dropped=lost),
        tokens=DropCounts(read=counts["tokens"] + sum(dropped.values()), dropped=dropped),
    )


def _count_documents(splits: Sequence[SplitStatistics], name: str) -> int:
    """Count the documents. One that continues over several splits counts once."""
    total = 0
    last = None
    for split, (file, before) in zip(splits, locate(splits), strict=True):
        if split[name]:
            total += split[name] - (last == (file, before + split[f"{name}_from"]))
            last = (file, before + split[f"{name}_to"])
    return total

"""Runs the steps of cleaning, from a source to its verdicts."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.cleaning import facts, inspection
from wordkiln.corpus.cleaning.criteria import Cause, Criteria
from wordkiln.corpus.cleaning.facts import Inspection, find_cached
from wordkiln.corpus.cleaning.inspection import Inspector
from wordkiln.corpus.cleaning.near_duplicates import find_copies
from wordkiln.corpus.cleaning.partitions import Origins, Partitions
from wordkiln.corpus.cleaning.tracing import trace_copies
from wordkiln.corpus.cleaning.verdicts import NEAR_DUPLICATE, REASONS, SCHEMA, Verdicts
from wordkiln.corpus.files import input_settings
from wordkiln.corpus.sources.base import Source
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError
from wordkiln.storage.location import Location, StoredFile
from wordkiln.storage.parquet import write_parquet
from wordkiln.storage.parts import Part, attempt_path, pack
from wordkiln.text.hashing import identify_numbers

_CAUSES_NAMED = 5


class _Judged(NamedTuple):
    """What a task found in one partition."""

    part: Part | None  # its verdicts, unless it keeps all
    spans: tuple[int, int]  # the first and the last split among them
    by_cause: Counter[int]
    marks: dict[int, int]  # by split, a sum of hashes of the removed lines


@dataclass(frozen=True)
class Cleaned:
    """The verdicts on a corpus."""

    partitions: Partitions
    judged: Sequence[_Judged]
    reusable: Sequence[Part]  # the files that spare a later run its work
    documents: int  # that have text
    files_read: int

    @property
    def by_cause(self) -> dict[Cause, int]:
        counts = sum((judged.by_cause for judged in self.judged), Counter[int]())
        return {cause: counts[at] for at, cause in enumerate(self.partitions.criteria.causes)}

    @property
    def by_reason(self) -> dict[str, int]:
        counts = dict.fromkeys(REASONS, 0)
        for cause, count in self.by_cause.items():
            counts[cause.reason] += count
        return counts

    @property
    def removed(self) -> int:
        return sum(self.by_cause.values())

    @property
    def parts(self) -> list[Part]:
        return [judged.part for judged in self.judged if judged.part]

    @property
    def spans_of_parts(self) -> list[tuple[int, int]]:
        return [judged.spans for judged in self.judged if judged.part]

    @property
    def marks(self) -> list[int]:
        """Return a number for each split, which changes with the documents that it loses."""
        marks = [1] * len(self.partitions.origins.files)
        for judged in self.judged:
            for split, mark in judged.marks.items():
                marks[split] = (marks[split] + mark) % 2**53  # JSON's readers keep that many bits
        return marks

    def verdicts(self, source: Source, with_ids: bool) -> Verdicts:
        """`with_ids` takes further shuffles, which find the copy that stayed."""
        folder = self.partitions.folder
        files: Sequence[Location | None] = [
            folder / judged.part.path if judged.part else None for judged in self.judged
        ]
        if with_ids and self.by_reason[NEAR_DUPLICATE]:
            files = trace_copies(source.engine, self.partitions, files)
        return Verdicts([*filter(None, files)], self.spans_of_parts)

    def describe(self) -> str:
        counts = [(cause, count) for cause, count in self.by_cause.items() if count]
        if len(counts) > _CAUSES_NAMED:
            details = [f"{reason} {count:,}" for reason, count in self.by_reason.items() if count]
        else:
            details = [f"{cause.reason} {count:,} ({cause.detail})" for cause, count in counts]
        summary = f"removed {self.removed:,} of {self.documents:,} documents"
        return f"{summary}: {', '.join(details)}" if details else summary


@dataclass(frozen=True)
class Cleaner:
    settings: Settings
    criteria: Criteria
    source: Source  # opened with whole documents
    files: Sequence[StoredFile]
    finds_ids: bool  # in a column named `id`

    @cached_property
    def keys(self) -> list[str]:
        """Return a key for the facts of each split. The splits of a table have none."""
        recipe = (
            inspection.REVISION,
            self.settings.select(*input_settings(self.settings)),
            self.criteria.contents,
            [rule.label for rule in self.criteria.rules],
            bool(self.criteria.threshold),
            self.finds_ids,
        )
        asked = digest(recipe)
        content = {
            file.location: (file.identity, file.checksum or file.changed_ns) for file in self.files
        }
        splits = self.source.file_splits()
        return [digest((asked, content[split.file], split.start, split.end)) for split in splits]

    def clean(self, folder: Location) -> Cleaned:
        """Work in `folder`, and reuse the facts in the folders beside it."""
        cached = find_cached(folder.parent, self.keys) if self.keys else {}
        inspector = Inspector(self.criteria, self.source.settings, folder, self.finds_ids)
        inspected = self._joined(self.source.map(inspector, "inspect", cached))
        inspected.write(folder)
        parts = [file.part for file in inspected.files]
        sizes = [part.examples for part in parts]
        if not (documents := sum(sizes)):
            raise InputError(f"the corpus is empty: there is no text in {self.settings.input.name}")

        groups = pack([folder / part.path for part in parts], sizes, facts.DOCUMENTS_A_FILE)
        partitions = Partitions(groups, self._origins(inspected), self.criteria, folder)
        engine = self.source.engine
        if self.criteria.threshold:
            judged = find_copies(engine, partitions, documents, partial(_judge, partitions))
        else:
            judged = engine.map(partial(_judge_singly, partitions), range(len(groups)), "judge")
        splits = self.source.file_splits()
        cleaned = Cleaned(
            partitions=partitions,
            judged=judged,
            reusable=[*parts, Part.written(folder, Inspection.file_name)],
            documents=documents,
            files_read=len({split.file for split in splits if split.number not in cached}),
        )
        if cleaned.removed == documents:
            raise InputError(
                f"nothing is left of {self.settings.input.name}, because cleaning "
                f"{cleaned.describe()}",
                "check clean.keep and clean.exclude",
            )
        return cleaned

    def describe_reuse(self, cleaned: Cleaned) -> str:
        if not (reused := len(self.files) - cleaned.files_read):
            return ""
        return f"; files {cleaned.files_read:,} read, {reused:,} reused"

    def _joined(self, results: Sequence[Inspection]) -> Inspection:
        splits = {number: split for result in results for number, split in result.splits.items()}
        for number, key in enumerate(self.keys):
            splits[number] = splits[number].model_copy(update={"key": key})
        return Inspection(
            splits=splits, files=[file for result in results for file in result.files]
        )

    def _origins(self, inspected: Inspection) -> Origins:
        if self.source.settings.table:
            return _origins_in_table(self.source.settings, inspected)
        return _origins_in_files(self.files, self.source.file_splits(), inspected)


def digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def _origins_in_files(
    files: Sequence[StoredFile], splits: Sequence[FileSplit], inspected: Inspection
) -> Origins:
    """The file that was modified first is the oldest. Within a file, the first row is."""
    numbers = {file.location: number for number, file in enumerate(files)}
    of_splits = np.array([numbers[split.file] for split in splits])
    ended = np.array([inspected.splits[split.number].lines for split in splits])
    before = np.cumsum(ended) - ended
    times = np.array([file.modified_ns for file in files])[of_splits]
    return Origins(
        names=[str(file.location) for file in files],
        files=of_splits,
        lines_before=before - before[np.searchsorted(of_splits, of_splits)],
        seniority=np.argsort(np.argsort(times, kind="stable")),
    )


def _origins_in_table(settings: InputSettings, inspected: Inspection) -> Origins:
    numbers = np.arange(len(inspected.splits))
    rows = np.array([inspected.splits[number].lines for number in numbers.tolist()])
    return Origins(
        names=[settings.name],
        files=np.zeros_like(numbers),
        lines_before=np.cumsum(rows) - rows,
        seniority=None if settings.is_spark_table else numbers,
    )


def _judge_singly(partitions: Partitions, partition: int) -> _Judged:
    nothing = np.zeros(0, np.int64)
    return _judge(partitions, partition, partitions.read(partition), nothing, nothing)


def _judge(
    partitions: Partitions, partition: int, documents: pa.Table, copies: Counts, originals: Counts
) -> _Judged:
    causes = partitions.first_causes(documents)
    causes[copies] = len(partitions.criteria.causes) - 1
    places = np.full(len(documents), -1)
    places[copies] = originals
    rows = np.flatnonzero(causes >= 0)
    if not len(rows):
        return _Judged(None, (0, 0), Counter(), {})
    spans, lines = (documents[name].to_numpy()[rows] for name in ("span", "line"))
    columns = [spans, lines, causes[rows], rows, places[rows], pa.nulls(len(rows), pa.string())]
    path = attempt_path(f"verdicts/part-{partition:06d}", "")
    write_parquet(partitions.folder / path, pa.table(columns, schema=SCHEMA))

    splits, starts = np.unique(spans, return_index=True)
    marks = np.add.reduceat(identify_numbers(lines), starts)
    return _Judged(
        part=Part.written(partitions.folder, path, use="verdicts", examples=len(rows)),
        spans=(int(spans[0]), int(spans[-1])),
        by_cause=Counter(causes[rows].tolist()),
        marks=dict(zip(splits.tolist(), marks.tolist(), strict=True)),
    )

"""Copies a data set to Parquet without the rows that cleaning removes, and those rows apart."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.batch.copied_rows import KeptColumns, PartWriter, find_input
from wordkiln.batch.result_swap import CACHE
from wordkiln.batch.results import JobOutput, begin_result
from wordkiln.config.settings import Settings
from wordkiln.corpus.cells import has_content
from wordkiln.corpus.cleaning.cleaner import Cleaned, Cleaner, digest
from wordkiln.corpus.cleaning.criteria import Cause, Criteria
from wordkiln.corpus.cleaning.verdicts import REASONS, Verdicts, places_among
from wordkiln.corpus.sources import open_documents, store_rows
from wordkiln.corpus.sources.base import Rows
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Result
from wordkiln.storage.parquet import DamagedError
from wordkiln.storage.parts import Part, discard, remove_all_but

log = logging.getLogger(__name__)

_NO_TEXT = Cause("no_text", "")
_EXPLANATION = ("removed_reason", "removed_by", "copy_of")


def clean(
    settings: Settings,
    folder: Location,
    removed_folder: Location | None,
    engine: Engine,
    keep: Sequence[str] = (),
) -> Result:
    source = settings.input
    folders = [folder, *filter(None, [removed_folder])]
    _require_sensible(settings, folder, removed_folder)
    criteria = Criteria.of(settings.clean)
    files = find_input(source, *folders, *criteria.files)
    inputs = [*(file.location for file in files), *criteria.files]
    recorded = {
        "input": source.model_dump(mode="json"),
        "clean": settings.clean.model_dump(mode="json", exclude={"max_repeats"}),
    }
    columns = KeptColumns(source, keep, _EXPLANATION if removed_folder else ())

    with ExitStack() as stack:
        kept = stack.enter_context(begin_result("clean", folder, inputs, engine, criteria.files))
        removed = None
        if removed_folder:
            removed = stack.enter_context(begin_result("removed", removed_folder, inputs, engine))
        stored = store_rows(source, engine, kept.staged, all_columns=True)
        rows = open_documents(source, files, engine, [kept.staged / part.path for part in stored])
        finds_ids = bool(removed) or columns.keeps("id")
        cleaner = Cleaner(settings, criteria, rows, files, finds_ids)
        # The facts about files outlast the job, for the next one and for a job that was killed.
        work = folder / CACHE / digest(cleaner.keys) if files else kept.staged / CACHE
        cleaned = _clean_despite_damage(cleaner, work)
        log.info("clean: %s%s", cleaned.describe(), cleaner.describe_reuse(cleaned))

        verdicts = cleaned.verdicts(rows, with_ids=bool(removed))
        causes = [*criteria.causes, _NO_TEXT]
        staged_removed = removed.staged if removed else None
        results = rows.copy_rows(_Divider(columns, verdicts, causes, kept.staged, staged_removed))
        counts = _add_up(results)
        if removed:
            parts = [part for result in results for part in result.removed]
            parts = parts or _empty_part(results, removed.staged)
            removed.commit(JobOutput(parts, counts), recorded)
        parts = [part for result in results for part in result.kept]
        result = kept.commit(JobOutput(parts, counts), recorded)
        for earlier in (folder / CACHE).children():
            if earlier != work:
                discard(earlier)
        remove_all_but(work, [part.path for part in cleaned.reusable])
    return result


def _require_sensible(settings: Settings, folder: Location, removed: Location | None) -> None:
    if settings.input.period or settings.input.group_by:
        raise InputError("clean reads every row", "leave out input.period and input.group_by")
    if removed and (folder.contains(removed) or removed.contains(folder)):
        cause = "readers of one folder would find both the kept and the removed rows"
        raise InputError(cause, "give two folders, neither inside the other")


def _clean_despite_damage(cleaner: Cleaner, work: Location) -> Cleaned:
    try:
        return cleaner.clean(work)
    except DamagedError as error:
        if not work.parent.contains(error.file):
            raise
        log.warning("clean: %s, so all files are read again", error)
        work.parent.remove()
        return cleaner.clean(work)


class _Written(NamedTuple):
    kept: list[Part]
    removed: list[Part]
    counts: Counter[str]
    schema: pa.Schema | None  # of the copied columns, if the task had a row


def _add_up(results: Sequence[_Written]) -> dict[str, int]:
    names = ("rows", "kept", *REASONS, _NO_TEXT.reason)
    return {name: sum(result.counts[name] for result in results) for name in names}


def _empty_part(results: Sequence[_Written], staged: Location) -> list[Part]:
    """Most readers fail on a folder without a file."""
    schema = next(result.schema for result in results if result.schema)
    with PartWriter("removed", 0, staged) as writer:
        writer.write(_explained(schema.empty_table(), [pa.array([], pa.string())] * 3))
    return writer.parts


def _explained(rows: pa.Table, explanation: Sequence[pa.Array]) -> pa.Table:
    for name, cells in zip(_EXPLANATION, explanation, strict=True):
        rows = rows.append_column(name, cells)
    return rows


@dataclass(frozen=True)
class _Divider:
    """Writes a file of kept rows in each task, and perhaps one of removed rows."""

    columns: KeptColumns
    verdicts: Verdicts
    causes: Sequence[Cause]  # the last is that of a row without text
    kept_folder: Location
    removed_folder: Location | None
    job = "clean"

    def keeps(self, name: str) -> bool:
        return self.columns.keeps(name)

    def check(self, schema: pa.Schema) -> None:
        self.columns.check(schema)

    def write(self, number: int, pieces: Iterable[Rows]) -> _Written:
        counts: Counter[str] = Counter()
        schema = None
        of_split = lru_cache(maxsize=1)(self.verdicts.of_split)
        reasons, details = (pa.array(column) for column in zip(*self.causes, strict=True))
        with (
            PartWriter("clean", number, self.kept_folder) as kept,
            PartWriter("removed", number, self.removed_folder or self.kept_folder) as removed,
        ):
            for rows in pieces:
                schema = rows.table.schema
                listed = of_split(rows.split)
                places = places_among(listed["line"].to_numpy(), rows.lines)
                verdicts = listed.take(pa.array(places, mask=places < 0))
                causes = verdicts["cause"].fill_null(-1).to_numpy()
                causes = np.where(has_content(rows.texts), causes, len(self.causes) - 1)
                is_kept = causes < 0
                causes = causes[~is_kept]
                counts.update(rows=len(is_kept), kept=int(is_kept.sum()))
                counts.update(reasons.take(causes).to_pylist())
                if is_kept.any():
                    kept.write(rows.table if is_kept.all() else rows.table.filter(is_kept))
                if self.removed_folder and len(causes):
                    copies = verdicts["copy_of"].filter(~is_kept)
                    explanation = [reasons.take(causes), details.take(causes), copies]
                    removed.write(_explained(rows.table.filter(~is_kept), explanation))
        return _Written(kept.parts, removed.parts, counts, schema)

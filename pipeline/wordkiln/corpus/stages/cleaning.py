"""Decides which documents later stages read. It stores the verdicts, and not the corpus.

Every run and batch job imports this module, so it imports Numba only when it has work.
"""

from collections.abc import Mapping
from typing import Any

from wordkiln.config.settings import Settings
from wordkiln.corpus.cleaning.verdicts import REASONS, CleanedSource, CleaningResult, Verdicts
from wordkiln.corpus.files import input_settings
from wordkiln.corpus.sources import open_documents, open_rows, store_rows
from wordkiln.corpus.sources.base import Source
from wordkiln.corpus.stage import Aids, Job, Outcome, Stage
from wordkiln.errors import InputError
from wordkiln.storage.manifest import CorpusStatistics, DropCounts, Manifest

SETTINGS = ("clean.near_duplicates", "clean.keep", "clean.exclude")
METRICS = ("documents", "removed", "removed_share", *REASONS)


def cleaning_stages(settings: Settings) -> list[Stage]:
    """Return what a stage that reads the corpus has to read first."""
    return [CLEANING] if settings.clean.removes_documents else []


def open_cleaned(job: Job) -> Source:
    """Return the input's rows as they are stored, without those that cleaning removed."""
    settings = job.settings.source
    if not (cleaned := job.inputs.get(CLEANING)):
        return open_rows(settings, job.sources, job.engine)
    whole = open_documents(settings, job.sources, job.engine, cleaned.files_for("rows"))
    spans = CleaningResult.of(cleaned.manifest).spans_of_verdicts
    return CleanedSource(whole, Verdicts(cleaned.files_for("verdicts"), spans))


def cleaning_metrics(manifest: Manifest) -> dict[str, Any]:
    """Return what gates can use."""
    counts: Mapping[str, float] = manifest.counts
    counts = {**counts, "removed_share": counts["removed"] / counts["documents"]}
    return {name: counts[name] for name in METRICS}


def _clean(job: Job) -> Outcome:
    from wordkiln.corpus.cleaning.cleaner import Cleaner
    from wordkiln.corpus.cleaning.criteria import Criteria
    from wordkiln.corpus.cleaning.excerpts import read_excerpts

    settings = job.settings.source
    rows = store_rows(settings, job.engine, job.folder, all_columns=False)
    stored = [job.folder / part.path for part in rows]
    source = open_documents(settings, job.sources, job.engine, stored)
    criteria = Criteria.of(job.settings.clean)
    cleaner = Cleaner(job.settings, criteria, source, job.sources, settings.is_spark_table)
    cleaned = cleaner.clean(job.folder)
    result = CleaningResult(
        documents=cleaned.documents,
        removed=cleaned.removed,
        causes=[(*cause, count) for cause, count in cleaned.by_cause.items()],
        excerpts=[*read_excerpts(cleaned, source)],
        spans_of_verdicts=cleaned.spans_of_parts,
        marks=cleaned.marks,
        files_inspected=cleaned.files_read,
        **cleaned.by_reason,
    )
    statistics = CorpusStatistics(
        documents=DropCounts(read=cleaned.documents, dropped=cleaned.by_reason),
        tokens=DropCounts(read=0),
    )
    summary = cleaned.describe() + cleaner.describe_reuse(cleaned)
    return Outcome(summary, [*rows, *cleaned.reusable, *cleaned.parts], statistics, result)


def _reads_corpus(settings: Settings) -> bool:
    if not settings.clean.removes_documents:
        raise InputError("this run removes no document", f"set one of {', '.join(SETTINGS)}")
    return True


def _aids(settings: Settings) -> Aids:
    from wordkiln.corpus.cleaning.criteria import Criteria

    criteria = Criteria.of(settings.clean)
    return Aids(criteria.contents, criteria.files)


CLEANING = Stage(
    name="cleaning",
    summary="Find the near-duplicates, and the documents that a rule or a test file rules out.",
    run=_clean,
    revision=1,
    settings=lambda settings: (*input_settings(settings), *SETTINGS),
    reads_corpus=_reads_corpus,
    aids=_aids,
    disk=lambda sizes: (6 if sizes.settings.clean.near_duplicates else 1) * sizes.tokens,
)

"""The parts of a report that hold the user's texts: a classifier's errors, and removed documents.

The texts come from stages and test files, so the report is the only file of a version with any.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from wordkiln.corpus.cleaning.verdicts import CleaningResult
from wordkiln.evaluation.labelled import LabelledSet
from wordkiln.report.subject import Origin, Report
from wordkiln.storage.parquet import DamagedError, read_parquet
from wordkiln.text.analyser import opening_of


class LabelledRows(NamedTuple):
    """A classifier's results on its held-out rows, or on a test."""

    name: str | None  # of the test
    scores: Mapping[str, Any]
    labels: list[tuple[str, Mapping[str, Any]]]  # those with a score, the weakest first
    earlier: Mapping[str, Any]  # by label
    errors: list[dict[str, Any]]  # those whose text is at hand


class Removed(NamedTuple):
    reason: str
    detail: str
    documents: int
    excerpts: list[tuple[str, str]]  # each one's place and its text


def labelled_rows(report: Report) -> list[LabelledRows]:
    subject = report.subject
    found = []
    if subject.origin and subject.labels and subject.held_out["accuracy"] is not None:
        earlier = report.earlier.held_out if report.earlier else {}
        found.append(_described(None, subject.held_out, earlier, _held_out_texts(subject.origin)))
    for name, scores in subject.metrics.get("labelled", {}).items():
        test = report.suite.tests["labelled"].get(name)
        texts = test.texts if isinstance(test, LabelledSet) else None
        earlier = report.comparison.own[0]["labelled"].get(name, {}) if report.comparison else {}
        found.append(_described(name, scores, earlier, texts))
    return found


def _described(
    name: str | None, scores: Mapping[str, Any], earlier: Mapping[str, Any], texts: pa.Array | None
) -> LabelledRows:
    scored = [(label, own) for label, own in scores["labels"].items() if own["f1"] is not None]
    scored.sort(key=lambda entry: (entry[1]["f1"], -entry[1]["rows"]))
    errors = [
        error | {"text": opening_of(texts[error["row"]].as_py())}
        for error in scores.get("confident_errors", ())
        if texts is not None
    ]
    return LabelledRows(name, scores, scored, earlier.get("labels", {}), errors)


def _held_out_texts(origin: Origin) -> pa.ChunkedArray | None:
    for stage in filter(None, map(origin.stage, origin.lineage.stages)):
        with suppress(DamagedError, FileNotFoundError):  # stages may be deleted at any time
            if files := stage.files_for("held_out_texts"):
                return pa.concat_tables(map(read_parquet, files))["text"]
    return None


def removed_documents(origin: Origin) -> list[Removed]:
    """List each rule and test file with what it removed. Without the stage, there are none."""
    if not (stage := origin.stage("cleaning")):
        return []
    result = CleaningResult.of(stage.manifest)
    removed = [Removed(*cause, excerpts=[]) for cause in result.causes]
    for cause, place, text in result.excerpts:
        removed[cause].excerpts.append((place, text))
    return sorted(removed, key=lambda each: -each.documents)

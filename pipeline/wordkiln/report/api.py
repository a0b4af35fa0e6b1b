"""The public function `wordkiln.write_report`."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from wordkiln.errors import InputError
from wordkiln.evaluation.api import Vectors, open_vectors, read_suite, stored_suite, version_of
from wordkiln.evaluation.comparison import compare_scores
from wordkiln.evaluation.stored_settings import stored_item_names
from wordkiln.report.page import render
from wordkiln.report.subject import Decision, Report, Subject
from wordkiln.storage.layout import require_outside_results
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.embeddings import (
    Embeddings,
)
from wordkiln.vectors.loading import load_from
from wordkiln.vectors.versions.gate_results import GateResult, state_of
from wordkiln.vectors.versions.publications import read_pointer
from wordkiln.vectors.versions.version import Version, read_version

log = logging.getLogger(__name__)

_MARK = b"wordkiln</title>"
_OPTIONS = ("recall_at", "weighting", "activation", "analogy_cutoff")  # by default, a version's


def write_report(
    vectors: Vectors, file: Address, *, against: Vectors | None = None, **settings: Any
) -> None:
    """Write the HTML report on any vectors. Each version already has its own.

    Args:
        against: Earlier vectors to compare with. For a version, the default is the one before it.
        settings: As for `wordkiln.evaluate`. A version shows its stored scores beside these tests.
    """
    version = version_of(vectors)
    target = Location.parse(file)
    recorded = version.evaluation_settings if version else {}
    options = {name: recorded[name] for name in _OPTIONS if name in recorded}
    given = read_suite(vectors, **options | settings)
    require_outside_results(target)
    if target.exists() and not (target.is_file() and _MARK in target.read_bytes()):
        raise InputError(f"{target} exists, and is not a report", "choose another name")
    subject = _subject(vectors, version)
    decision = None
    earlier = None
    if against is not None:
        earlier = _subject(against, version_of(against))
    if version:
        decision, predecessor = _history(version)
        with suppress(InputError):  # a damaged version only costs the report its comparison
            if not earlier and predecessor and (before := read_version(predecessor)):
                earlier = _subject(vectors, before)
    comparison = None
    if earlier:
        comparison = compare_scores(given, earlier.vectors, subject.vectors)
        if stored := stored_suite(vectors):
            of_stored = compare_scores(stored.without(given), earlier.vectors, subject.vectors)
            comparison = of_stored.with_tests_of(comparison)
    subject = subject.with_scores(comparison.own[1] if comparison else given.score(subject.vectors))
    if version and not given.item_names and recorded.get("item_names"):
        given = replace(given, item_names=_stored_names(vectors, version))
    target.write_text(render(Report(subject, given, decision, earlier, comparison)))


def _stored_names(vectors: Vectors, version: Version) -> Mapping[str, str]:
    assert not isinstance(vectors, Embeddings)  # they have no version
    try:
        return read_suite(vectors, **stored_item_names(version, os.fspath(vectors))).item_names
    except InputError as error:
        log.warning("the report shows ids, because the names cannot be read: %s", error.cause)
        return {}


def _subject(vectors: Vectors, version: Version | None) -> Subject:
    if version:
        return Subject.of_version(version, load_from(version.folder), version.metrics)
    if isinstance(vectors, Embeddings):
        return Subject("vectors", "VECTORS", open_vectors(vectors), {})
    place = Location.parse(vectors)
    return Subject(place.name, str(place), open_vectors(vectors), {})


def _history(version: Version) -> tuple[Decision, Location | None]:
    """The version's state today, and the version that was current before it."""
    folder = version.folder
    gates = GateResult.read(folder)
    pointer = None
    with suppress(InputError):
        pointer = read_pointer(folder.parent.parent)
    line = [pointer.version, *pointer.earlier] if pointer else []
    if folder.name in line:
        names = line[line.index(folder.name) + 1 :]
    elif recorded := gates and (gates.predecessor or gates.against):
        names = [recorded]
    else:  # names sort by time
        names = [name for name in line if name < folder.name]
    before = names[0] if names else None
    decision = Decision(state_of(folder, pointer), gates.checks if gates else [], before)
    return decision, folder.parent / before if before else None

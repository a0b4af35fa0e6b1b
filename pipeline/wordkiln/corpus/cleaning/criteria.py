"""What the `clean` settings ask for, with the models and the test files that they name."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats, Ids
from wordkiln.config.keep_rules import KeepRule
from wordkiln.config.sections import CleanSettings
from wordkiln.corpus.cleaning.leaks import RunsOfTests
from wordkiln.corpus.cleaning.verdicts import EXCLUDED, FILTERED, NEAR_DUPLICATE
from wordkiln.corpus.files import find_files
from wordkiln.corpus.labelled import PREFIX
from wordkiln.errors import InputError
from wordkiln.families import import_classifier_reader
from wordkiln.storage.location import Location
from wordkiln.storage.stored_file import StoredFile, unchanged
from wordkiln.vectors.loading import Pinned, pin
from wordkiln.vectors.serving import LabelScorer

_PROBABILITIES_AT_ONCE = 1 << 22


class Cause(NamedTuple):
    """Why a document is removed."""

    reason: str
    detail: str  # the rule, the test file or the threshold


@dataclass(frozen=True)
class Criteria:
    """Tasks get this, and open the models and the test files themselves."""

    rules: Sequence[KeepRule]
    models: Sequence[Pinned]  # of each rule
    tests: tuple[StoredFile, ...]
    threshold: float | None  # of near-duplicates

    @staticmethod
    def of(settings: CleanSettings) -> "Criteria":
        """Refuse a model that lacks its rule's label, and a test file that cannot be read."""
        rules = [*map(KeepRule.parse, settings.keep)]
        models = [_pin_classifier(rule) for rule in rules]
        tests = tuple(find_files(settings.exclude)) if settings.exclude else ()
        if tests:
            _read_tests(tests)
        return Criteria(rules, models, tests, settings.near_duplicates)

    @property
    def contents(self) -> dict[str, list[str]]:
        """Names that change with the content of the models and of the test files."""
        return {
            "clean.models": [model.name for model in self.models],
            "clean.tests": [f"{file.location} ({_checksum(file)})" for file in self.tests],
        }

    @property
    def files(self) -> list[Location]:
        return [model.location for model in self.models] + [file.location for file in self.tests]

    @property
    def causes(self) -> list[Cause]:
        """List the causes in the order in which they apply. Verdicts refer to them by number."""
        causes = [Cause(FILTERED, str(rule)) for rule in self.rules]
        causes += [Cause(EXCLUDED, str(file.location)) for file in self.tests]
        if self.threshold:
            causes.append(Cause(NEAR_DUPLICATE, f"similarity >= {self.threshold:g}"))
        return causes

    def probabilities(self, texts: pa.StringArray) -> Floats:
        """Return a row for each rule, with its label's probability for each text.

        A text in which a model finds no feature has the probability 0.
        """
        probabilities = np.zeros((len(self.rules), len(texts)), np.float32)
        for model in dict.fromkeys(self.models):
            scorer = _open_classifier(model)
            rows = [at for at, of_rule in enumerate(self.models) if of_rule == model]
            labels = _labels_of(scorer)
            columns = [labels.index(self.rules[at].label.removeprefix(PREFIX)) for at in rows]
            step = max(1, _PROBABILITIES_AT_ONCE // len(labels))
            for start in range(0, len(texts), step):
                of_all = scorer.probabilities(texts.slice(start, step))
                probabilities[rows, start : start + step] = of_all[:, columns].T
        return np.clip(np.nan_to_num(probabilities), 0, 1)  # fastText adds 0.00001 to each

    def overlapped_tests(self, texts: pa.StringArray, stripped: pa.StringArray) -> Ids:
        """Return for each text the number of a test file that it overlaps, or -1."""
        if not self.tests:
            return np.full(len(texts), -1, np.int32)
        return _read_tests(self.tests).file_of(texts, stripped)

    def first_causes(self, probabilities: Sequence[Floats], overlapped_tests: Ids) -> Ids:
        """Return the first cause that applies to each document by itself, or -1."""
        causes = np.where(overlapped_tests >= 0, overlapped_tests + len(self.rules), -1)
        for number, rule in reversed([*enumerate(self.rules)]):
            condition = rule.condition
            causes[~condition.compare(probabilities[number], condition.offset)] = number
        return causes.astype(np.int32)


def _pin_classifier(rule: KeepRule) -> Pinned:
    if not (location := Location.parse(rule.model)).exists():
        advice = "start the rule with the path of a classifier, or of a fastText model"
        raise InputError(f"clean.keep: {location} does not exist", advice)
    model = pin(location)
    labels = _labels_of(_open_classifier(model))
    if rule.label.removeprefix(PREFIX) not in labels:
        cause = f"clean.keep: {location} has no label {rule.label!r:.40}"
        raise InputError(cause, f"its labels are {', '.join(labels):.800}")
    return model


def _labels_of(scorer: LabelScorer) -> list[str]:
    return [label.removeprefix(PREFIX) for label in scorer.labels]


@lru_cache(maxsize=8)
def _open_classifier(model: Pinned) -> LabelScorer:
    scorer: LabelScorer = import_classifier_reader()(model)
    return scorer


@lru_cache(maxsize=1)
def _read_tests(files: tuple[StoredFile, ...]) -> RunsOfTests:
    with unchanged(files):
        return RunsOfTests.read([file.location for file in files])


@lru_cache(maxsize=1024)
def _checksum(file: StoredFile) -> str:
    with file.location.reporting_read_errors():
        content = (file.size, file.container.location.crc32())
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]

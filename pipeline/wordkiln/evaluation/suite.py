"""The evaluation sets that the settings name, read once and scored together."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from operator import getitem
from typing import Any, NamedTuple

import pyarrow as pa

from wordkiln import extras
from wordkiln.config.declared_columns import DeclaredColumns
from wordkiln.config.sections import EvaluationSettings, InputSettings
from wordkiln.corpus.files import find_files_at
from wordkiln.corpus.word_lists import read_word_rows, read_words
from wordkiln.errors import InputError
from wordkiln.evaluation import baskets, labelled
from wordkiln.evaluation.bias import HIDDEN_MEASURES, Bias
from wordkiln.evaluation.datasets.analogy import analogy_files, read_analogies
from wordkiln.evaluation.datasets.answer_files import answer_file
from wordkiln.evaluation.datasets.classification import read_classification
from wordkiln.evaluation.datasets.item_names import read_item_names
from wordkiln.evaluation.datasets.labelled import read_labelled
from wordkiln.evaluation.datasets.retrieval import read_retrieval, retrieval_files
from wordkiln.evaluation.datasets.sequences import read_sequences
from wordkiln.evaluation.datasets.similarity import read_similarity
from wordkiln.evaluation.datasets.synonyms import read_synonyms
from wordkiln.evaluation.datasets.weat import read_weats
from wordkiln.evaluation.sequences import RANKERS, RANKING_MEASURES, SequenceSet
from wordkiln.evaluation.vectors_under_test import Test, VectorsUnderTest
from wordkiln.storage.archives import locate
from wordkiln.storage.location import Location
from wordkiln.vectors.embeddings import (
    Embeddings,
)
from wordkiln.vectors.formats.parquet import PARQUET_FILE
from wordkiln.vectors.loading import load_from, pin

log = logging.getLogger(__name__)

_LOW_COVERAGE = 0.05
_OF_WORDS = ("similarity", "synonyms", "weat")
_OF_SEQUENCES = (
    *(f"{ranker}.{measure}" for ranker in RANKERS for measure in RANKING_MEASURES),
    "next_item.coverage",
)


class Kind(NamedTuple):
    unit: str  # what its coverage counts
    measures: tuple[str, ...]

    @property
    def headline(self) -> str:
        """The dotted name of the main score."""
        return self.measures[0]

    def main_score(self, score: Mapping[str, Any]) -> Any:
        return reduce(getitem, self.headline.split("."), score)


KINDS = {
    "similarity": Kind("pairs", ("spearman", "spearman_low", "spearman_high", "pearson")),
    "analogies": Kind("questions", ("accuracy", "accuracy_cosmul")),
    "synonyms": Kind("questions", ("accuracy",)),
    "sentences": Kind("pairs", ("spearman", "spearman_low", "spearman_high", "pearson")),
    "sequences": Kind("pairs", _OF_SEQUENCES),
    "baskets": Kind("items", baskets.MEASURES),
    "retrieval": Kind("queries", ("ndcg", "recall", "mrr", "ndcg_bm25", "recall_bm25", "mrr_bm25")),
    "classification": Kind("texts", ("accuracy", "accuracy_network", "accuracy_tfidf")),
    "labelled": Kind("texts", labelled.MEASURES),
    "weat": Kind("words", ("effect_size", "p_value")),
    "bias": Kind("words", ("direct", *HIDDEN_MEASURES)),
}


@dataclass(frozen=True)
class Suite:
    tests: Mapping[str, Mapping[str, Test]]  # by kind and name
    settings: EvaluationSettings
    item_names: Mapping[str, str]

    @staticmethod
    def read(settings: EvaluationSettings, trained_on: InputSettings | None = None) -> "Suite":
        """Read the sets, before any training. `trained_on` says how to read a table."""
        _require_extras(settings)

        def read_all(paths: Sequence[str], read: Any) -> dict[str, Test]:
            return {name: read(file) for name, file in _by_name(paths).items()}

        declared = declared_columns(settings)

        def rated(sentences: bool, file: Location) -> Test:
            return read_similarity(file, sentences, declared.get(file, ()))

        def lines_in(path: Location) -> list[pa.Array]:
            return read_sequences(path, trained_on or InputSettings(), declared.get(path, ()))

        tests_of = {locate(training): test for training, test in settings.classification}
        if len(tests_of) < len(settings.classification):
            raise InputError(
                "classification: a training file is given twice", "give it one test file"
            )
        words, exempt = (
            read_words(locate(path)) if path else None
            for path in (settings.bias_words, settings.bias_exempt)
        )
        if settings.bias_reference and not settings.bias_pairs:
            raise InputError("evaluation.bias_reference needs evaluation.bias_pairs")

        before = settings.bias_reference and load_from(locate(settings.bias_reference))

        def bias(file: Location) -> Test:
            test = Bias(read_word_rows(file, 2), words, exempt or ())
            return test.against(VectorsUnderTest(before, settings)) if before else test

        tests: dict[str, dict[str, Test]] = {
            "similarity": read_all(settings.similarity, partial(rated, False)),
            "analogies": read_all(
                settings.analogies, lambda path: read_analogies(path, declared.get(path, ()))
            ),
            "synonyms": read_all(settings.synonyms, read_synonyms),
            "sentences": read_all(settings.sentences, partial(rated, True)),
            "sequences": read_all(settings.sequences, lambda path: SequenceSet(lines_in(path))),
            "baskets": read_all(settings.baskets, lambda path: baskets.BasketSet(lines_in(path))),
            "retrieval": {
                _retrieval_name(name, path): read_retrieval(path)
                for name, path in _by_name(settings.retrieval).items()
            },
            "classification": read_all(
                [training for training, _ in settings.classification],
                lambda file: read_classification(file, locate(tests_of[file])),
            ),
            "labelled": read_all(
                settings.labelled, lambda path: read_labelled(path, trained_on or InputSettings())
            ),
            "weat": _weats(_by_name(settings.weat)),
            "bias": read_all(settings.bias_pairs, bias),
        }
        names = {}
        if settings.item_names:
            file = locate(settings.item_names)
            names = read_item_names(file, declared.get(file, ()), trained_on or InputSettings())
        return Suite(tests, settings, names)

    def __bool__(self) -> bool:
        return any(self.tests.values())

    def without(self, other: "Suite") -> "Suite":
        tests = {
            kind: {name: test for name, test in own.items() if name not in other.tests[kind]}
            for kind, own in self.tests.items()
        }
        return replace(self, tests=tests)

    def metric_names(self) -> list[str]:
        """The scores that a gate or a sweep can ask for."""
        names = [
            f"{kind}.{name}.{measure}"
            for kind, tests in self.tests.items()
            for name in tests
            for measure in (*KINDS[kind].measures, "coverage")
            if measure not in HIDDEN_MEASURES or self.settings.bias_reference
        ]
        names += [
            f"labelled.{name}.{measure}"
            for name in self.tests["labelled"]
            for measure in labelled.OF_EACH_LABEL
        ]
        return names + [
            f"analogies.{name}.sections.{section}.{measure}"
            for name, test in self.tests["analogies"].items()
            for section in getattr(test, "sections", ())
            for measure in KINDS["analogies"].measures
        ]

    def default_metric(self) -> str | None:
        """Name the first score. For items, it is the one that counts skipped questions too."""
        for kind, tests in self.tests.items():
            for name in tests:
                if kind == "sequences":
                    return f"{kind}.{name}.next_item.recall_overall"
                if kind == "baskets":
                    return f"{kind}.{name}.recall_overall"
                return f"{kind}.{name}.{KINDS[kind].headline}"
        return None

    def score(self, vectors: Embeddings) -> dict[str, Any]:
        return self.score_tested(VectorsUnderTest(vectors, self.settings))

    def words_for_encoder(self) -> list[str]:
        """The words that the tests look up. Tests that search a whole vocabulary are refused."""
        for kind in ("analogies", "sequences", "baskets", "labelled", "bias"):
            if self.tests[kind]:
                cause = f"the {kind} test needs a vocabulary, and an encoder has none"
                raise InputError(cause, "leave it out")
        tests = (test for kind in _OF_WORDS for test in self.tests[kind].values())
        return [word for test in tests for word in getattr(test, "words", ())]

    def score_tested(self, tested: VectorsUnderTest) -> dict[str, Any]:
        return {
            kind: {name: test.score(tested) for name, test in tests.items()}
            for kind, tests in self.tests.items()
        }


def files_of(settings: EvaluationSettings) -> list[Location]:
    paths = [*settings.similarity, *settings.synonyms, *settings.sentences]
    paths += chain(settings.weat, settings.bias_pairs, *settings.classification)
    paths += filter(None, (settings.bias_words, settings.bias_exempt, settings.item_names))
    analogies = (analogy_files(locate(path)) for path in settings.analogies)
    retrieval = (retrieval_files(locate(path)) for path in settings.retrieval)
    sequences = (
        find_files_at(locate(path))
        for path in (*settings.sequences, *settings.baskets, *settings.labelled)
    )
    files = [*map(locate, paths), *chain(*analogies, *retrieval, *sequences)]
    files += filter(None, [*map(answer_file, files)])
    if settings.bias_reference:
        pinned = pin(locate(settings.bias_reference))
        files += [each.location for each in pinned.files] or [pinned.location / PARQUET_FILE]
    return files


def warn_of_low_coverage(metrics: Mapping[str, Any]) -> None:
    for kind in (
        "similarity",
        "analogies",
        "synonyms",
        "sentences",
        "sequences",
        "baskets",
        "retrieval",
        "labelled",
    ):
        for name, score in metrics.get(kind, {}).items():
            if score["coverage"] < _LOW_COVERAGE:
                log.warning(
                    "%s: only %d of %d %s could be answered, so the score says little; check the "
                    "file's language and columns",
                    *(name, score["answered"], score["total"], KINDS[kind].unit),
                )


def headline_scores(metrics: Mapping[str, Any]) -> dict[str, float | None]:
    return {label: score for label, (score, _) in headlines(metrics).items()}


def headlines(metrics: Mapping[str, Any]) -> dict[str, tuple[float | None, float]]:
    """The main score and the coverage of each test. A name that two tests share gets its kind."""
    tests = [(kind, name, score) for kind in KINDS for name, score in metrics.get(kind, {}).items()]
    uses = Counter(name for _, name, _ in tests)
    by_label = {}
    for kind, name, score in tests:
        label = name if uses[name] == 1 else f"{kind}.{name}"
        by_label[label] = KINDS[kind].main_score(score), score["coverage"]
    return by_label


def flatten(metrics: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested scores as one mapping with dotted names."""
    flat: dict[str, Any] = {}
    for name, value in metrics.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return flat


def _require_extras(settings: EvaluationSettings) -> None:
    if settings.retrieval:
        extras.require("bm25s", "evaluation.retrieval")
    if settings.classification:
        extras.require("sklearn", "evaluation.classification")
    if settings.bias_reference:
        extras.require("sklearn", "the test of hidden bias")


def declared_columns(settings: EvaluationSettings) -> dict[Location, Sequence[str]]:
    """A declaration names a file by its path, its name or the name of its test."""
    kinds = (
        settings.similarity,
        settings.sentences,
        settings.analogies,
        settings.sequences,
        settings.baskets,
    )
    names = [settings.item_names] if settings.item_names else []
    tests = [test for paths in (*kinds, names) for test in _by_name(paths).items()]
    declared: dict[Location, Sequence[str]] = {}
    for wanted, columns in map(DeclaredColumns.parse, settings.columns):
        found = [file for name, file in tests if _is_named(wanted, name, file)]
        if not found:
            listed = "similarity, sentences or analogies, nor of sequences, baskets or item_names"
            raise InputError(f"evaluation.columns: {wanted} is no file of {listed}")
        declared |= dict.fromkeys(found, columns)
    return declared


def _is_named(wanted: str, test: str, file: Location) -> bool:
    return wanted in (test, file.name) or file == locate(wanted)


def _retrieval_name(name: str, path: Location) -> str:
    """`scifact/qrels/dev.tsv` is called `scifact_dev`."""
    is_split = path.parent.name == "qrels" and "/" not in name
    return f"{path.parent.parent.name}_{name}" if is_split else name


def _weats(files: Mapping[str, Location]) -> dict[str, Test]:
    tests: dict[str, Test] = {}
    for stem, file in files.items():
        for name, test in read_weats(file).items():
            tests[f"{stem}_{name}" if name in tests else name] = test
    return tests


def _by_name(paths: Sequence[str]) -> dict[str, Location]:
    """A set is named by its file's stem, or by its path if two files have the same stem."""
    files = dict.fromkeys(map(locate, paths))
    stems = [re.sub(r"\.(?!\d+$)\w+$", "", file.name) or file.name for file in files]
    uses = Counter(stems)
    return {
        stem if uses[stem] == 1 else str(file): file
        for stem, file in zip(stems, files, strict=True)
    }

"""The files that a run trains on: its input, without the files that serve it in another way."""

import logging
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from wordkiln.config.keep_rules import KeepRule
from wordkiln.config.sections import CURRENT, EvaluationSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.files import checked_corpus, find_files
from wordkiln.errors import InputError
from wordkiln.evaluation.datasets.retrieval import retrieval_files
from wordkiln.evaluation.suite import files_of
from wordkiln.storage.archives import locate
from wordkiln.storage.hub import hub_model
from wordkiln.storage.location import Location
from wordkiln.storage.stored_file import StoredFile
from wordkiln.vectors.formats.numpy_files import words_file

log = logging.getLogger(__name__)

_LARGEST_SETTINGS_FILE = 1 << 20


def corpus_files(settings: Settings) -> list[StoredFile]:
    """List a run's files. It has none if it reads a table."""
    if settings.input.table:
        return []
    listed = find_files(settings.input.paths)
    others = _OtherFiles.of(settings)
    tests = _copies_of(others.tests, listed)
    corpus = [file for file in listed if file not in tests and not others.is_aid(file)]
    if not corpus:
        raise InputError(
            f"{settings.input.name} holds only files that other settings name, such as "
            f"{listed[0].location}",
            "test files are never trained on, so give the training data in files of its own",
        )
    for file in set(listed).difference(corpus):
        log.debug("%s is not part of the corpus, because it serves another setting", file.location)
    return checked_corpus(corpus, settings.input)


@dataclass(frozen=True)
class _OtherFiles:
    """A test file is never trained on. An aid is, but only if the input itself names it.

    An aid is any other file or folder of the run, such as a base model or a table of names. The
    documents of a search test and the training file of a classifier are aids too: they hold no
    answers, and vectors are often trained on them.
    """

    tests: Sequence[StoredFile]
    aids: tuple[str, ...]  # real paths, each ended by a slash
    inputs: set[str]  # real paths

    @staticmethod
    def of(settings: Settings) -> "_OtherFiles":
        inputs = [locate(path) for path in settings.input.paths]
        named = _aids(settings, inputs)
        aids = [place for place in named if not any(map(place.contains, inputs))]
        tests = [file.describe() for file in _tests(settings.evaluation) if file.is_file()]
        excluded = settings.clean.exclude
        return _OtherFiles(
            tests=tests + (find_files(excluded) if excluded else []),
            aids=tuple(f"{place.real_path}/" for place in aids),
            inputs={place.real_path for place in inputs},
        )

    def is_aid(self, file: StoredFile) -> bool:
        if self.aids and f"{file.location.real_path}/".startswith(self.aids):
            return True
        return _is_settings_file(file) and file.location.real_path not in self.inputs


def _tests(evaluation: EvaluationSettings) -> Iterator[Location]:
    without_aids = {
        "classification": (),
        "retrieval": (),
        "item_names": None,
        "bias_reference": None,
    }
    yield from files_of(evaluation.model_copy(update=without_aids))
    for _, test in evaluation.classification:
        yield locate(test)
    for _, queries, judgements in _retrieval_sets(evaluation):
        yield from (queries, judgements)


def _aids(settings: Settings, inputs: Sequence[Location]) -> Iterator[Location]:
    evaluation = settings.evaluation
    for documents, _, judgements in _retrieval_sets(evaluation):
        if not any(map(documents.parent.contains, inputs)):
            yield documents
        if judgements.parent.name == "qrels":  # it also holds the other splits
            yield judgements.parent
    paths = [training for training, _ in evaluation.classification]
    paths += settings.word_files
    paths += [KeepRule.parse(rule).model for rule in settings.clean.keep]
    paths += filter(None, (evaluation.item_names, evaluation.bias_reference))
    if (base := settings.train.warm_start) and base != CURRENT:
        paths.append(base)
    if (model := settings.tokenizer_model) and not hub_model(model):
        paths.append(model)
    for place in map(locate, paths):
        yield place
        if place.suffix == ".npy":
            yield words_file(place)


def _retrieval_sets(evaluation: EvaluationSettings) -> list[list[Location]]:
    """A stage before the evaluation can run while a set is still missing."""
    return [retrieval_files(place) for place in map(locate, evaluation.retrieval) if place.exists()]


def _copies_of(tests: Sequence[StoredFile], files: Sequence[StoredFile]) -> set[StoredFile]:
    """Find the tests among the files. Content shows what paths hide, such as a hard link."""
    by_size = defaultdict[int, list[Location]](list)
    for test in tests:
        by_size[test.size].append(test.location)
    checksum = cache(Location.crc32)

    def is_same(file: Location, test: Location) -> bool:
        with file.reporting_read_errors():
            return file.real_path == test.real_path or checksum(file) == checksum(test)

    names = {_without_compression(test.location) for test in tests}
    return {
        file
        for file in files
        if (names and _without_compression(file.location) in names)
        or any(is_same(file.location, test) for test in by_size.get(file.size, ()))
    }


def _without_compression(file: Location) -> str:
    return file.real_path.rpartition(".")[0] if file.codec else file.real_path


def _is_settings_file(file: StoredFile) -> bool:
    if file.location.suffix != ".toml" or file.size > _LARGEST_SETTINGS_FILE:
        return False
    try:
        sections = tomllib.loads(file.location.read_text())
    except (InputError, ValueError, RecursionError):
        return False
    return bool(sections) and sections.keys() <= Settings.model_fields.keys()

"""The public functions `wordkiln.evaluate` and `compare`."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from wordkiln.config.loading import plain, validate_settings
from wordkiln.config.sections import InputSettings
from wordkiln.errors import InputError
from wordkiln.evaluation.change import find_movers, measure_change, vocabulary_change
from wordkiln.evaluation.comparison import compare_scores
from wordkiln.evaluation.encoder_under_test import EncoderUnderTest
from wordkiln.evaluation.stored_settings import stored_tests
from wordkiln.evaluation.suite import KINDS, Suite, warn_of_low_coverage
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest
from wordkiln.storage.archives import locate
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.embeddings import Embeddings, as_embeddings, as_record
from wordkiln.vectors.encoders.encoder import Encoder, encoder_or_vectors, require_weighting
from wordkiln.vectors.loading import is_standalone, load_from
from wordkiln.vectors.versions.version import Version, find_version
from wordkiln.vectors.word_vectors import WordVectors

log = logging.getLogger(__name__)

Vectors = Embeddings | Address


def open_record(vectors: Vectors, mmap: bool | None = None) -> WordVectors:
    if isinstance(vectors, Embeddings):
        return as_record(vectors)
    return load_from(Location.parse(vectors), mmap)


def version_of(vectors: Vectors | Location) -> Version | None:
    """None for vectors that are in memory or in a standalone file."""
    if isinstance(vectors, Embeddings):
        return None
    path = vectors if isinstance(vectors, Location) else Location.parse(vectors)
    return None if is_standalone(path) else find_version(locate(path))


def read_suite(*vectors: Vectors, **settings: Any) -> Suite:
    """A table of events is read as the first of these vectors that was trained on one."""
    values = {f"evaluation.{name}": plain(value) for name, value in settings.items()}
    wanted = validate_settings(values).evaluation
    sources = filter(
        None, map(_trained_on, vectors if wanted.sequences or wanted.item_names else ())
    )
    return Suite.read(wanted, next((each for each in sources if each.group_by), None))


def stored_suite(vectors: Vectors) -> Suite | None:
    """The sets that a version was last scored on, as their files are today."""
    if isinstance(vectors, Embeddings) or not (version := version_of(vectors)):
        return None
    try:
        return read_suite(vectors, **stored_tests(version, os.fspath(vectors)))
    except InputError as error:
        message = "the sets of %s cannot be read, so its stored scores are not compared: %s"
        log.warning(message, version.folder.name, error.cause)
        return None


def _trained_on(vectors: Vectors) -> InputSettings | None:
    if isinstance(vectors, Embeddings):
        return origin.source if (origin := as_record(vectors).provenance) else None
    return version.section("input", InputSettings) if (version := version_of(vectors)) else None


def evaluate(vectors: Vectors | Encoder, **settings: Any) -> dict[str, Any]:
    """Score vectors, an encoder, or what is at a path. The result is by kind of test, then name.

    The keywords are the `evaluation` settings, such as `similarity="wordsim353.tsv"`.
    """
    model = encoder_or_vectors(vectors)
    static = [] if isinstance(model, Encoder) else [model]
    if not (suite := read_suite(*static, **settings)):
        raise InputError(
            "nothing to score", "name an evaluation set, such as similarity or bias_pairs"
        )
    if isinstance(model, Encoder):
        require_weighting(model, suite.settings.weighting)
        tested: VectorsUnderTest = EncoderUnderTest(
            model, suite.words_for_encoder(), suite.settings
        )
    else:
        tested = VectorsUnderTest(open_record(model), suite.settings)
    warn_of_low_coverage(scores := suite.score_tested(tested))
    if tested.texts:
        speed = f"{tested.texts / tested.seconds:,.0f}"
        log.info("evaluate: embedded %s texts, %s a second", f"{tested.texts:,}", speed)
    return scores


def compare(
    old: Vectors, new: Vectors, *, words: Sequence[str] = (), topn: int = 20, **settings: Any
) -> dict[str, Any]:
    """What changed from one set of vectors to another.

    Args:
        words: Words whose neighbours are listed for both sets.
        topn: How many movers, and words gained and lost, to name.
        settings: As for `evaluate`, to score both. The default is the new version's own sets.

    Returns:
        `vocabulary`, `change`, `movers`, `neighbors`, `scores` and `differences`. The scores, and
        each word's neighbours, are pairs of old and new. Each score is on the items that its set
        can answer, and the differences are on those that both can.
    """
    if topn < 0:
        raise InputError(f"topn should be 0 or more, not {topn}")
    suite, both = read_suite(new, old, **settings), (open_record(old), open_record(new))
    scores = [{} if suite else stored_scores(each) for each in (old, new)]
    found = compare_scores(suite or stored_suite(new) or suite, *both)
    return {
        "vocabulary": vocabulary_change(*both, topn),
        "change": measure_change(both[1], both[0]),
        "movers": find_movers(*both, topn),
        "neighbors": neighbours_in_each(both, [words] if isinstance(words, str) else words),
        "scores": [
            {kind: stored.get(kind, {}) | own[kind] for kind in KINDS}
            for stored, own in zip(scores, found.own, strict=True)
        ],
        "differences": found.differences,
    }


def stored_scores(vectors: Vectors | Location) -> dict[str, Any]:
    """The scores that a version has stored. Other vectors have none."""
    version = version_of(vectors)
    return {kind: version.metrics.get(kind, {}) if version else {} for kind in KINDS}


def neighbours_in_each(sets: Sequence[WordVectors], words: Sequence[str]) -> dict[str, Any]:
    """Each word's neighbours in each set, or None where a set lacks the word."""
    found = {}
    for word in words:
        spelled = ((as_embeddings(each), each.spelling_of(word)) for each in sets)
        found[word] = [
            [near for near, _ in each.most_similar(own, 8)] if own in each else None
            for each, own in spelled
        ]
        if all(near is None for near in found[word]):
            log.warning("%s", sets[-1].unknown_word(word))
    return found

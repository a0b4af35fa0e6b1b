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
from wordkiln.evaluation.stored_settings import stored_tests
from wordkiln.evaluation.suite import KINDS, Suite, warn_of_low_coverage
from wordkiln.evaluation.vectors_under_test import EncoderUnderTest, VectorsUnderTest
from wordkiln.storage.archives import locate
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.embeddings import (
    Embeddings,
    lexicon_of,
    serving_of,
)
from wordkiln.vectors.encoders.encoder import Encoder, encoder_or_vectors, require_weighting
from wordkiln.vectors.loading import is_standalone, load_from
from wordkiln.vectors.versions.version import Version, find_version

log = logging.getLogger(__name__)

Vectors = Embeddings | Address


def open_vectors(vectors: Vectors, mmap: bool | None = None) -> Embeddings:
    if isinstance(vectors, Embeddings):
        return vectors
    return load_from(Location.parse(vectors), mmap)


def version_of(vectors: Vectors | Location) -> Version | None:
    """Find the version at a path. Vectors in memory or in a standalone file have none."""
    if isinstance(vectors, Embeddings):
        return None
    path = vectors if isinstance(vectors, Location) else Location.parse(vectors)
    return None if is_standalone(path) else find_version(locate(path))


def read_suite(*vectors: Vectors, **settings: Any) -> Suite:
    """Read the tests. A table is read as in the training of the first vectors that had one."""
    values = {f"evaluation.{name}": plain(value) for name, value in settings.items()}
    wanted = validate_settings(values).evaluation
    reads_tables = wanted.sequences or wanted.baskets or wanted.item_names or wanted.labelled
    sources = filter(None, map(_trained_on, vectors if reads_tables else ()))
    suited = (source for source in sources if source.group_by or wanted.labelled)
    return Suite.read(wanted, next(suited, None))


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
        return origin.source if (origin := lexicon_of(vectors).provenance) else None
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
        tested = VectorsUnderTest(open_vectors(model), suite.settings)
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
    suite = read_suite(new, old, **settings)
    both = (open_vectors(old), open_vectors(new))
    scores = [{} if suite else stored_scores(vectors) for vectors in (old, new)]
    comparison = compare_scores(suite or stored_suite(new) or suite, *both)
    return {
        "vocabulary": vocabulary_change(*both, topn),
        "change": measure_change(both[1], both[0]),
        "movers": find_movers(*both, topn),
        "neighbors": neighbours_in_each(both, [words] if isinstance(words, str) else words),
        "scores": [
            {kind: stored.get(kind, {}) | fresh[kind] for kind in KINDS}
            for stored, fresh in zip(scores, comparison.own, strict=True)
        ],
        "differences": comparison.differences,
    }


def stored_scores(vectors: Vectors | Location) -> dict[str, Any]:
    """The scores that a version has stored. Other vectors have none."""
    version = version_of(vectors)
    return {kind: version.metrics.get(kind, {}) if version else {} for kind in KINDS}


def neighbours_in_each(sets: Sequence[Embeddings], words: Sequence[str]) -> dict[str, Any]:
    """Each word's neighbours in each set, or None where a set lacks the word."""
    neighbours = {}
    for word in words:
        neighbours[word] = [_neighbours(vectors, word) for vectors in sets]
        if all(near is None for near in neighbours[word]):
            log.warning("%s", lexicon_of(sets[-1]).unknown_word(word))
    return neighbours


def _neighbours(vectors: Embeddings, word: str) -> list[str] | None:
    spelling = lexicon_of(vectors).spelling(word, bool(serving_of(vectors).composer))
    if spelling not in vectors:
        return None
    return [near for near, _ in vectors.most_similar(spelling, 8)]

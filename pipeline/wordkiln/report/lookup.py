"""The neighbours that the report shows, and the data of its search box."""

import math
import shlex
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from joblib import cpu_count

from wordkiln.arrays import Counts, Floats
from wordkiln.config.sections import TokenizeSettings
from wordkiln.evaluation.vectors_under_test import fold
from wordkiln.report.subject import Origin, Subject
from wordkiln.text.tokenizers import make_tokenizer
from wordkiln.vectors.embeddings import Embeddings, lexicon_of, matrix_of
from wordkiln.vectors.formats.parquet import SUBWORDS_FILE
from wordkiln.vectors.neighbours import nearest_rows

NameOf = Callable[[str], str | None]

_SPELLED = 200_000  # the words that the page knows
_MOST_NUMBERS = 1 << 25  # of the vectors that are searched
_FEWEST_SEARCHED = 20_000
_NAMED = 20_000
_LOOKED_UP = 2000
_QUERIES_A_THREAD = 500
_NEIGHBOURS = 8
_SAMPLES = 6


def name_lookup(names: Mapping[str, str]) -> NameOf:
    """Find items' names by their ids, whose case the tokenizer may have changed."""
    folded = {fold(item): name for item, name in reversed([*names.items()])}
    return lambda word: (names.get(word) or folded.get(fold(word))) if names else None


def words_searched(vectors: Embeddings) -> int:
    """Neighbours come from this many first words. With all, they are those of the command."""
    return min(len(vectors), _SPELLED, max(_FEWEST_SEARCHED, _MOST_NUMBERS // vectors.dim))


def neighbours_of(vectors: Embeddings, rows: Counts, most: int) -> tuple[Counts, Floats]:
    """Return the nearest rows of each row, and their cosines."""
    searched = matrix_of(vectors)[: words_searched(vectors)]
    if not (count := min(most, len(searched) - 1)) or not len(rows):
        return np.zeros((len(rows), 0), np.int64), np.zeros((len(rows), 0), np.float32)
    batches = np.array_split(rows, math.ceil(len(rows) / _QUERIES_A_THREAD))
    with ThreadPoolExecutor(min(len(batches), cpu_count())) as pool:
        nearest, cosines = zip(
            *pool.map(partial(nearest_rows, searched, count=count), batches), strict=True
        )
    return np.concatenate(nearest), np.concatenate(cosines)


def lookup_data(subject: Subject, name_of: NameOf) -> dict[str, Any]:
    """Words are named by their rows, as not each is a safe key in JavaScript."""
    vectors = subject.vectors
    asked = min(len(vectors), _LOOKED_UP)
    rows, cosines = neighbours_of(vectors, np.arange(asked), _NEIGHBOURS)
    words = list(vectors.words[:_SPELLED])
    named = {*range(min(len(words), _NAMED)), *rows.ravel().tolist()}
    samples = np.geomspace(1 + asked // 16, asked, _SAMPLES)
    return {
        "words": words,
        "size": len(vectors),
        "searched": words_searched(vectors),
        "is_by_frequency": lexicon_of(vectors).is_by_frequency,
        "names": {row: name for row in sorted(named) if (name := name_of(words[row]))},
        "near": rows.tolist(),
        "cosines": cosines.astype(np.float64).round(2).tolist(),
        "samples": np.unique(samples.astype(int) - 1).tolist() if rows.size else [],
        "command": f"wordkiln neighbors {shlex.quote(subject.address)}",
        "tokenizer": subject.origin and _tokenizer(subject.origin),
    }


def _tokenizer(origin: Origin) -> dict[str, Any]:
    """Describe it for `tokens.js`, which knows the kinds `words` and `whitespace`."""
    settings = origin.version.section("tokenize", TokenizeSettings)
    kind: str = "pattern" if settings.pattern else settings.kind
    if origin.settings.get("input.group_by"):
        kind = "cells"
    split = make_tokenizer(settings)
    return {
        "kind": kind,
        "lowercase": settings.lowercase,
        "removes_markup": bool(settings.markup),
        "has_phrases": bool(origin.settings.get("phrases.enabled")),
        "has_ngrams": origin.version.holds(SUBWORDS_FILE),
        "stop_words": sorted({token for word in settings.stop_words for token in split(word)}),
    }

"""The data behind the report's search box, and the names of items."""

import shlex
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wordkiln.evaluation.vectors_under_test import fold
from wordkiln.report.subject import Subject
from wordkiln.vectors.neighbours import nearest_rows
from wordkiln.vectors.word_vectors import WordVectors

CANDIDATES = 20_000  # neighbours come from this many words
_LOOKED_UP, _NEIGHBOURS, _SAMPLES = 2000, 8, 6
_SPELLED = 200_000  # the page tells a rare word from an unknown one among this many

NameOf = Callable[[str], str | None]


def name_lookup(names: Mapping[str, str]) -> NameOf:
    """The tokenizer may have changed the case of the ids."""
    folded = {fold(item): name for item, name in reversed([*names.items()])}
    return lambda word: (names.get(word) or folded.get(fold(word))) if names else None


def lookup_data(subject: Subject, frequent: WordVectors, name_of: NameOf) -> dict[str, Any]:
    """Words are given by their rows, because not every word is a safe JavaScript key."""
    asked, count = min(len(frequent), _LOOKED_UP), min(_NEIGHBOURS, len(frequent) - 1)
    nothing = np.zeros((asked, 0))
    rows, cosines = nearest_rows(frequent.vectors, slice(asked), count) if count else (nothing,) * 2
    names, samples = [*map(name_of, frequent.words)], np.geomspace(1 + asked // 16, asked, _SAMPLES)
    return {
        "words": list(subject.vectors.words[:_SPELLED]),
        "size": len(subject.vectors),
        "is_by_frequency": subject.vectors.is_by_frequency,
        "names": names if any(names) else [],
        "near": rows.tolist(),
        "cosines": cosines.astype(np.float64).round(2).tolist(),
        "samples": np.unique(samples.astype(int) - 1).tolist() if count else [],
        "command": f"wordkiln neighbors {shlex.quote(subject.address)}",
    }

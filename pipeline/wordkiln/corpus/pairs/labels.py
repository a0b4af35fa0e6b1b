"""What the label of a pair means."""

import json
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.corpus.columns import FieldPath
from wordkiln.text.cell_errors import CellError

MATCHES = (
    *("entailment", "positive", "true", "yes", "1", "t", "y"),
    *("entails", "pos", "duplicate", "equivalent", "paraphrase", "relevant"),
)
MISMATCHES = (
    *("contradiction", "negative", "false", "no", "0", "f", "n"),
    *("not_entailment", "neg", "not_duplicate", "not_equivalent", "not_paraphrase", "irrelevant"),
)
NEITHER = ("neutral", "-", "")
SKIPPED = -1


class Role(IntEnum):
    ANCHOR = 0
    LABELLED_ANCHOR = 1  # the other rows with this anchor belong to it too
    POSITIVE = 2
    NEGATIVE = 3


def plain_label(label: object) -> str:
    """Spell a label in one way. If some are missing, pandas writes NaN and 1.0."""
    text = "" if label is None else str(label).strip().lower()
    try:
        return f"{float(text):g}".replace("nan", "")
    except ValueError:
        return text


def roles_of(labels: Sequence[str], given: Sequence[str], class_names: Sequence[str]) -> Counts:
    """Return the role that each label gives to its text, or SKIPPED.

    `given` is `input.labels`. A label that is a number stands for that one of the `class_names`.
    """
    names = {str(number): plain_label(name) for number, name in enumerate(class_names)}
    if names:
        names["-1"] = ""  # how Hugging Face marks a row without a label
    if given:
        by_label = dict(zip(map(plain_label, given), (Role.POSITIVE, Role.NEGATIVE), strict=False))
        by_number = {number: by_label[name] for number, name in names.items() if name in by_label}
        roles = by_number | by_label
        return np.array([roles.get(label, SKIPPED) for label in labels], np.int64)
    known = dict.fromkeys(NEITHER, SKIPPED)
    known |= dict.fromkeys(MISMATCHES, Role.NEGATIVE) | dict.fromkeys(MATCHES, Role.POSITIVE)
    meanings = [names.get(label, label) for label in labels]
    for place, meaning in enumerate(meanings):
        if meaning not in known:
            raise CellError(
                place,
                f"the label {meaning!r:.40} has no obvious meaning",
                "set input.labels to the label of a match and that of a mismatch, such as 0,2",
            )
    return np.array([known[meaning] for meaning in meanings], np.int64)


def class_names(schema: pa.Schema, path: FieldPath) -> list[str]:
    """Return the names that Hugging Face's `datasets` stored for a column's numbers, if any."""
    try:
        feature = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        for name in path:
            feature = _within_lists(feature[name])
        return [str(name) for name in feature["names"]]
    except (KeyError, IndexError, TypeError, ValueError):
        return []


def _within_lists(feature: Any) -> Any:
    if isinstance(feature, list):
        return _within_lists(feature[0])
    if isinstance(feature, dict) and "_type" in feature and "feature" in feature:
        return _within_lists(feature["feature"])
    return feature

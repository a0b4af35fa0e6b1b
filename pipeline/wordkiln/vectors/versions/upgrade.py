"""Turns the JSON that earlier releases stored into today's, when it is read.

Stored files are never rewritten. Each function takes what a file holds, and returns what today's
release would have written, so that no other module needs to know an earlier layout.
"""

from collections.abc import Callable, Mapping
from typing import Any

from wordkiln.config.sections import InputSettings

# What a version did before a setting existed, where that is not today's default or the setting is
# read without its section's class.
_BEFORE_THE_SETTING: dict[str, dict[str, Any]] = {
    "tokenize": {"rules": 1},
    "substitution": {},
    "clean": {"max_repeats": "all"},
    "export": {"normalize": False, "precision": "float32"},
    "text_vectors": {"weighting": "mean", "normalize": False},
    "evaluation": {},
}
# The defaults up to format 2 that have changed, or now follow the data.
_FORMER_DEFAULTS = {
    "tokenize.markup": None,
    "vocabulary.min_count": 5,
    "model.window": 5,
    "model.subsample": 1e-4,
    "model.buckets": 2_000_000,
    "train.epochs": 5,
}
_FORMER_DEFAULTS_BY_MODEL: dict[str, dict[str, Any]] = {
    "cbow": {"model.negatives": 5},
    "doc2vec": {"train.epochs": 10},
    "elmo": {"train.epochs": 3},
}
_OF_COVERAGE = ("coverage", "answered", "total")


def upgrade_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Add the sections and keys of `settings.json` that are newer than the version."""
    settings = dict(stored)
    for name, former in _BEFORE_THE_SETTING.items():
        section = stored.get(name, {})
        if isinstance(section, dict):  # anything else is damage, which its reader reports
            missing = {key: value for key, value in former.items() if key not in section}
            settings[name] = section | missing
    tokenize = settings.get("tokenize")
    if isinstance(tokenize, dict) and tokenize.get("markup") is None:  # up to format 2, it stayed
        settings["tokenize"] = tokenize | {"markup": False}
    return settings


def at_former_defaults(settings: Mapping[str, Any], format_version: int) -> set[str]:
    """Name the settings that an earlier release may have left at a default since changed.

    The same command then counts as the same run, so the gates go on protecting it after an upgrade.
    """
    if format_version > 2:
        return set()
    former = _FORMER_DEFAULTS | _FORMER_DEFAULTS_BY_MODEL.get(settings.get("model.kind", ""), {})
    return {name for name, value in settings.items() if (name, value) in former.items()}


def upgrade_metrics(
    stored: Mapping[str, Any], read_settings: Callable[[], Mapping[str, Any]]
) -> dict[str, Any]:
    """Bring `metrics.json` up to date. `read_settings` gives the version's own, by section."""
    metrics = dict(stored)
    # Format 1 does not say how it was scored, nor does a version that is not scored yet.
    if not metrics.get("evaluation"):
        metrics["evaluation"] = {"settings": read_settings()["evaluation"]}
    if sequences := metrics.get("sequences"):
        metrics["sequences"] = {name: _upgrade_sequences(test) for name, test in sequences.items()}
    return metrics


def upgrade_export_metrics(
    stored: dict[str, Any], read_metrics: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """Complete a version's manifest. Format 1 has the export's metrics only in `metrics.json`."""
    return stored or read_metrics()


def upgrade_input(stored: list[str], read_input: Callable[[], InputSettings]) -> list[str]:
    """Complete a version's manifest. Releases 1 and 2 have the input only in the settings."""
    return stored or read_input().addresses


def _upgrade_sequences(score: Mapping[str, Any]) -> dict[str, Any]:
    """Releases 1 and 2 scored the last pair of each sequence as `recall` and `recall_popular`.

    Release 2 also has the scores on all pairs, which replace those. Release 1 has no others, so
    they take the place of the scores on all pairs, and `ranked_by` says what they are.
    """
    if "recall" not in score:
        return dict(score)
    if "next_item" in score:
        rankers = {name: score[name] for name in ("next_item", "popularity", "adjacent_counts")}
    else:
        coverage = {key: score[key] for key in _OF_COVERAGE}
        how = {"ranked_by": "cosine on last pairs"}
        rankers = {
            "next_item": {"recall": score["recall"]} | coverage | how,
            "popularity": {"recall": score.get("recall_popular")},
        }
    return rankers | {key: rankers["next_item"][key] for key in _OF_COVERAGE} | {"k": score["k"]}

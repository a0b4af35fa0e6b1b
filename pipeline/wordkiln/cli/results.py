"""Scores and neighbours as text."""

import unicodedata
from collections.abc import Mapping
from typing import Any

_MEASURES = (("similarity", "spearman", "pairs"), ("analogies", "accuracy", "questions"))


def format_scores(metrics: Mapping[str, Any]) -> str:
    rows = []
    if held_out := metrics.get("held_out"):
        rows.append(_row("held-out", "loss", held_out["unit"], held_out))
        if "perplexity" in held_out:
            rows.append(_row("held-out", "perplexity", held_out["unit"], held_out))
    for kind, measure, unit in _MEASURES:
        rows += [_row(name, measure, unit, score) for name, score in metrics[kind].items()]
    width = max((len(name) for name, _ in rows), default=0)
    return "\n".join(f"{name:<{width}}  {rest}" for name, rest in rows)


def _row(name: str, measure: str, unit: str, score: Mapping[str, Any]) -> tuple[str, str]:
    value = "none" if score[measure] is None else f"{score[measure]:.3f}"
    covered = f"coverage {score['coverage']:.0%} of {score['total']:,} {unit}"
    cutoff = f", cut-off {score['cutoff']:,} words" if "cutoff" in score else ""
    return name, f"{measure:<10} {value:>7}  {covered}{cutoff}"


def printable(word: str) -> str:
    """A token may hold control characters, which a terminal would obey."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) == "Cc" else character
        for character in word
    )

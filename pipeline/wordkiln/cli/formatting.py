"""Scores, tables and words as text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from wordkiln.errors import printable
from wordkiln.evaluation.comparison import direction_of
from wordkiln.evaluation.score_captions import HIDDEN_BIAS, lines_of, scope_of, shared_scope
from wordkiln.evaluation.suite import KINDS

_CHANGES = {
    "overlap": "of nearest neighbours",
    "cosine": "as they are",
    "drift": "1 - cosine, once aligned",
}


def format_scores(metrics: Mapping[str, Any], sections: bool = False) -> str:
    rows, notes = [], []
    if held_out := metrics.get("held_out"):
        unit = "entries" if held_out["unit"] == "cells" else held_out["unit"]  # its stored name
        covered = f"coverage {held_out['coverage']:.0%} of {held_out['total']:,} {unit}"
        measures = (name for name in ("loss", "perplexity") if name in held_out)
        rows += [("held-out", name, number(held_out[name]), covered) for name in measures]
    for kind in KINDS:
        for name, score in metrics.get(kind, {}).items():
            parts = score.get("sections", {}) if sections else {}
            for title, part in [(name, score), *((f"  {key}", parts[key]) for key in parts)]:
                lines = lines_of(kind, title, part)
                rows += [(one.label, one.measure, number(one.value), one.details) for one in lines]
            for pole, ends in zip(score.get("poles", ()), score.get("extremes", ()), strict=True):
                listed = ", ".join(word for word, _ in ends)
                notes.append(f"{name}, leaning most towards {pole}: {listed}")
    return "\n".join([format_table(rows), *map(printable, notes)])


def format_side_by_side(names: Sequence[str], metrics: Sequence[Mapping[str, Any]]) -> str:
    rows = []
    for kind in KINDS:
        measure = KINDS[kind].headline
        for test in dict.fromkeys(name for each in metrics for name in each.get(kind, {})):
            scores = [each.get(kind, {}).get(test) for each in metrics]
            cells = (f"{number(one[measure])} ({scope_of(one)})" if one else "" for one in scores)
            rows.append([test, measure, *cells])
            if any(pairs := [one and one.get("next_item") for one in scores]):
                cells = (
                    f"{number(one['recall'])} ({scope_of(one)})" if one else "" for one in pairs
                )
                rows.append(["  next item", "recall", *cells])
            for name, label in HIDDEN_BIAS.items():
                if any(values := [one and one.get(name) for one in scores]):
                    rows.append([label, name, *map(number, values)])
    return format_table([["", "", *names], *rows]) if rows else ""


def format_comparison(names: Sequence[str], found: Mapping[str, Any]) -> str:
    """The movers are between the first and the last of the sets."""
    words = found["vocabulary"]
    summary = [("shared words", f"{words['shared']:,}", "")]
    summary += [
        (f"words {how}", f"{words[how]:,}", ", ".join(words[f"most_frequent_{how}"][:10]))
        for how in ("gained", "lost")
    ]
    summary += [(name, number(found["change"][name]), note) for name, note in _CHANGES.items()]
    movers = [("moved most", "distance", f"in {names[0]}", f"in {names[-1]}")]
    for mover in found["movers"]:
        before, after = ", ".join(mover["before"]), ", ".join(mover["after"])
        movers.append((mover["word"], number(mover["distance"]), before, after))
    blocks = [format_table(summary), format_side_by_side(names, found["scores"])]
    blocks.append(_format_differences(names, found["differences"]))
    if found["movers"]:
        blocks.append(format_table(movers))
    for word, lists in found["neighbors"].items():
        cells = (", ".join(near) if near else "(absent)" for near in lists)
        blocks.append(format_table([(word, "neighbours"), *zip(names, cells, strict=True)]))
    return "\n\n".join(filter(None, blocks))


def _format_differences(names: Sequence[str], differences: Mapping[str, Any]) -> str:
    rows = []
    for kind, tests in differences.items():
        for test, key, each in ((n, *item) for n, own in tests.items() for item in own.items()):
            change = "none" if each["change"] is None else f"{each['change']:+z.3f}"
            verdict = f"{way} (±{each['noise']:.3f})" if (way := direction_of(each)) else ""
            values = number(each["old"]), number(each["new"])
            rows.append([test, key, *values, change, verdict, shared_scope(kind, key, each)])
    heading = ["on the same items", "", names[0], names[-1], "change", "", ""]
    return format_table([heading, *rows]) if rows else ""


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.3f}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(map(printable, lines))


def top_option(least: int, default: int, description: str) -> Callable[[Any], Any]:
    """The `--top` option, which limits the length of a list."""
    kind = click.IntRange(min=least)
    return click.option(
        "--top", type=kind, metavar="N", default=default, show_default=True, help=description
    )

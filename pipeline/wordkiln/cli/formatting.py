"""Scores, tables and words as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from wordkiln.errors import printable
from wordkiln.evaluation.comparison import direction_of
from wordkiln.evaluation.score_captions import (
    HIDDEN_BIAS,
    LABEL_DETAILS,
    lines_of,
    scope_of,
    shared_scope,
)
from wordkiln.evaluation.suite import KINDS

_LABELS_SHOWN = 10
_CHANGES = {
    "overlap": "of nearest neighbours",
    "cosine": "as they are",
    "drift": "1 - cosine, once aligned",
}


def format_scores(metrics: Mapping[str, Any], sections: bool = False) -> str:
    """Return a table of one set's scores. With `sections`, the parts of each test follow it."""
    rows = []
    notes = []
    if held_out := metrics.get("held_out"):
        unit = "entries" if held_out["unit"] == "cells" else held_out["unit"]  # its stored name
        covered = f"coverage {held_out['coverage']:.0%} of {held_out['total']:,} {unit}"
        measures = (name for name in ("loss", "perplexity") if name in held_out)
        rows += [("held-out", name, number(held_out[name]), covered) for name in measures]
        if held_out.get("accuracy") is not None:
            rows += _of_held_out_labels(held_out)
    for kind in KINDS:
        for name, score in metrics.get(kind, {}).items():
            lines = list(lines_of(kind, name, score))
            if sections:
                for title, section in score.get("sections", {}).items():
                    lines += lines_of(kind, f"  {title}", section)
            rows += [(line.label, line.measure, number(line.value), line.details) for line in lines]
            rows += _of_each_label(score, None if sections else _LABELS_SHOWN)
            for pole, ends in zip(score.get("poles", ()), score.get("extremes", ()), strict=True):
                listed = ", ".join(word for word, _ in ends)
                notes.append(f"{name}, leaning most towards {pole}: {listed}")
    return "\n".join([format_table(rows), *map(printable, notes)])


def _of_held_out_labels(scores: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
    details = f"{LABEL_DETAILS.format_map(scores)}, on {scores['examples']:,} rows"
    _, majority = lines_of("labelled", "", scores)
    return [
        ("held-out", "accuracy", number(scores["accuracy"]), details),
        (majority.label, majority.measure, number(majority.value), majority.details),
        *_of_each_label(scores, _LABELS_SHOWN),
    ]


def _of_each_label(scores: Mapping[str, Any], most: int | None) -> list[tuple[str, str, str, str]]:
    """List the labels that the rows had, the most frequent in training first."""
    tested = [(name, found) for name, found in scores.get("labels", {}).items() if found["rows"]]
    rows = []
    for name, found in tested[:most]:
        details = f"precision {number(found['precision'])}, recall {number(found['recall'])}"
        rows.append((f"  {name}", "f1", number(found["f1"]), f"{details}, rows {found['rows']:,}"))
    if others := len(tested) - len(rows):
        rows.append((f"  {others:,} more labels", "", "", "in the version's metrics.json"))
    return rows


def format_side_by_side(names: Sequence[str], metrics: Sequence[Mapping[str, Any]]) -> str:
    """Return a table of scores, with a column for each named set of vectors."""
    rows = []
    for kind in KINDS:
        measure = KINDS[kind].headline
        tests_by_set = [of_set.get(kind, {}) for of_set in metrics]
        for test in dict.fromkeys(name for tests in tests_by_set for name in tests):
            scores = [tests.get(test) for tests in tests_by_set]
            rows.append([test, measure, *(_cell(score, kind) for score in scores)])
            for name, label in HIDDEN_BIAS.items():
                values = [score and score.get(name) for score in scores]
                if any(values):
                    rows.append([label, name, *map(number, values)])
    return format_table([["", "", *names], *rows]) if rows else ""


def _cell(score: Mapping[str, Any] | None, kind: str) -> str:
    return f"{number(KINDS[kind].main_score(score))} ({scope_of(score)})" if score else ""


def format_comparison(names: Sequence[str], comparison: Mapping[str, Any]) -> str:
    """Return the tables of a comparison. The movers are between the first and the last set."""
    words = comparison["vocabulary"]
    summary = [("shared words", f"{words['shared']:,}", "")]
    summary += [
        (f"words {how}", f"{words[how]:,}", ", ".join(words[f"most_frequent_{how}"][:10]))
        for how in ("gained", "lost")
    ]
    summary += [(name, number(comparison["change"][name]), note) for name, note in _CHANGES.items()]
    movers = [("moved most", "distance", f"in {names[0]}", f"in {names[-1]}")]
    for mover in comparison["movers"]:
        before = ", ".join(mover["before"])
        after = ", ".join(mover["after"])
        movers.append((mover["word"], number(mover["distance"]), before, after))
    blocks = [format_table(summary), format_side_by_side(names, comparison["scores"])]
    blocks.append(_format_differences(names, comparison["differences"]))
    if comparison["movers"]:
        blocks.append(format_table(movers))
    for word, lists in comparison["neighbors"].items():
        cells = (", ".join(near) if near else "(absent)" for near in lists)
        blocks.append(format_table([(word, "neighbours"), *zip(names, cells, strict=True)]))
    return "\n\n".join(filter(None, blocks))


def _format_differences(names: Sequence[str], differences: Mapping[str, Any]) -> str:
    rows = []
    for kind, tests in differences.items():
        for test, measures in tests.items():
            for measure, difference in measures.items():
                change = "none" if difference["change"] is None else f"{difference['change']:+z.3f}"
                direction = direction_of(difference)
                verdict = f"{direction} (±{difference['noise']:.3f})" if direction else ""
                old = number(difference["old"])
                new = number(difference["new"])
                scope = shared_scope(kind, difference)
                rows.append([test, measure, old, new, change, verdict, scope])
    heading = ["on the same items", "", names[0], names[-1], "change", "", ""]
    return format_table([heading, *rows]) if rows else ""


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.3f}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(map(printable, lines))

"""The rows of the report's tables of scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from wordkiln.evaluation.comparison import direction_of
from wordkiln.evaluation.score_captions import Line, lines_of, shared_scope
from wordkiln.report.subject import Report

_POINTS_LOST, _SHARE_LOST = 0.05, 0.2  # either is a notable loss of coverage


@dataclass(frozen=True)
class ScoreRow:
    test: str
    line: Line
    difference: dict[str, Any] | None = None
    direction: str | None = None
    scope: str = ""  # what the difference was measured on
    has_lost_coverage: bool = False
    is_compared: bool = True  # whether its test was scored again for both sets


def score_rows(report: Report, kinds: Sequence[str]) -> Iterator[ScoreRow]:
    """An earlier score is shown only if both sets of vectors have just been scored together."""
    found = report.comparison
    for kind in kinds:
        for name, score in report.subject.metrics.get(kind, {}).items():
            title = score.get("title") or name
            differences = found.differences.get(kind, {}).get(name, {}) if found else {}
            for line in lines_of(kind, title, score):
                if not (found and (difference := differences.get(line.key))):
                    yield ScoreRow(title, line, is_compared=bool(differences))
                    continue
                old, new = difference["coverage"]
                scope, direction = (
                    shared_scope(kind, line.key, difference),
                    direction_of(difference),
                )
                has_lost = old - new > min(_POINTS_LOST, _SHARE_LOST * old)
                yield ScoreRow(title, line, difference, direction, scope, has_lost)

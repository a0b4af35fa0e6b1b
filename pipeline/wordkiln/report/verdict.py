"""The rows of the report's tables of scores, and the sentence at its top that sums them up."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from wordkiln.evaluation.comparison import DEVIATIONS, direction_of
from wordkiln.evaluation.score_captions import Line, lines_of, shared_scope
from wordkiln.report.changes import Lost
from wordkiln.report.header import Verdict
from wordkiln.report.subject import Decision, Report

_NAMED = 3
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
    """Yield a row a score, with the earlier score if both sets have just been scored together."""
    comparison = report.comparison
    for kind in kinds:
        tests = report.subject.metrics.get(kind, {})
        titles = Counter(score.get("title") for score in tests.values())
        for number, (name, score) in enumerate(tests.items(), 1):
            title = score.get("title") or name
            title += f" (test {number})" if titles[title] > 1 else ""
            differences = comparison.differences.get(kind, {}).get(name, {}) if comparison else {}
            for line in lines_of(kind, title, score):
                if not (comparison and (difference := differences.get(line.key))):
                    yield ScoreRow(title, line, is_compared=bool(differences))
                    continue
                old, new = difference["coverage"]
                scope = shared_scope(kind, difference)
                direction = direction_of(difference)
                has_lost = old - new > min(_POINTS_LOST, _SHARE_LOST * old)
                yield ScoreRow(title, line, difference, direction, scope, has_lost)


def verdict_on(report: Report, rows: Sequence[ScoreRow], losses: Sequence[Lost]) -> Verdict | None:
    decision = report.decision
    if not decision and not report.earlier:
        return None
    unchecked = [row for row in rows if report.earlier and not row.is_compared]
    remarks = {
        "It lost {}": " and ".join(
            f"{lost:,} of {total:,} {unit}s" for lost, total, unit in losses
        ),
        "Its held-out accuracy fell {}": (fall := _fall_of_accuracy(report)),
        "Its coverage fell on {}": _listed(row for row in rows if row.has_lost_coverage),
        "It could not be scored again on {}": _listed(unchecked),
        "A baseline without vectors beats it on {}": _listed(_beaten(rows)),
    }
    made = (remark.format(tests) for remark, tests in remarks.items() if tests)
    sentence = ". ".join([_on_scores(report, rows), *made])
    is_worse = any(row.direction == "worse" or row.has_lost_coverage for row in rows)
    is_doubtful = bool(is_worse or unchecked or losses or fall)
    if not decision:
        return Verdict(sentence=f"It {sentence}.", is_doubtful=is_doubtful)
    outcomes = [check.passed for check in decision.checks]
    verdict = Verdict(
        sentence=f"This version {_on_rules(decision)}, and {sentence}.",
        is_doubtful=is_doubtful,
        is_checked=True in outcomes or any(row.direction for row in rows),
    )
    if False in outcomes:
        verdict.fails_rules = "later ones" if decision.fails_later_rules else "its own"
    return verdict


def _fall_of_accuracy(report: Report) -> str:
    """Describe a fall that the two held-out samples cannot explain."""
    sides = [side.held_out for side in (report.earlier, report.subject) if side]
    if len(sides) < 2 or any(side.get("accuracy") is None for side in sides):
        return ""
    old, new = (side["accuracy"] for side in sides)
    mean = (old + new) / 2
    noise = DEVIATIONS * math.sqrt(mean * (1 - mean) * sum(1 / side["examples"] for side in sides))
    return f"from {old:.3f} to {new:.3f}" if old - new > noise else ""


def _on_rules(decision: Decision) -> str:
    outcomes = [check.passed for check in decision.checks if check.passed is not None]
    if not outcomes:
        return "was checked by no rule"
    if len(outcomes) == 1:
        return f"{'passed' if all(outcomes) else 'failed'} the one rule that applied"
    if all(outcomes):
        return f"passed all {len(outcomes)} rules that applied"
    return f"failed {outcomes.count(False)} of {len(outcomes)} rules"


def _on_scores(report: Report, rows: Sequence[ScoreRow]) -> str:
    if not report.earlier:
        if report.decision and report.decision.predecessor:
            return "cannot be compared with the version before it, which is deleted or damaged"
        return "has no earlier version to be compared with"
    other = report.earlier.name if report.earlier.origin else "the other set"
    if report.decision and report.decision.predecessor == other:
        other = "the version before it"
    moved = [
        f"{way} on {names}"
        for way in ("worse", "better")
        if (names := _listed(row for row in rows if row.direction == way))
    ]
    if moved:
        return f"scores {' and '.join(moved)} than {other}"
    if any(row.direction for row in rows):
        return f"scores within the noise of {other}"
    return f"has no score that can be compared with {other}"


def _beaten(rows: Sequence[ScoreRow]) -> Iterator[ScoreRow]:
    """Yield the baselines that beat the vectors, whose line always comes before theirs."""
    of_vectors = 0.0
    for row in rows:
        if not row.line.is_baseline:
            of_vectors = row.line.value or 0.0
        elif (row.line.value or 0.0) > of_vectors:
            yield row


def _listed(rows: Iterable[ScoreRow]) -> str:
    names = list(dict.fromkeys(row.test for row in rows))
    rest = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + rest

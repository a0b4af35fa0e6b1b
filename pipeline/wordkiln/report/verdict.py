"""The sentence at the top of the report."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from wordkiln.report.scores import ScoreRow
from wordkiln.report.subject import Decision, Report

_NAMED = 3
_HEADINGS = {
    "current": "Published",
    "earlier": "Published, and since replaced",
    "refused": "Refused",
    "withdrawn": "Withdrawn by a rollback",
    "unpublished": "Not published",
}


class Verdict(NamedTuple):
    heading: str
    sentence: str
    tone: Literal["good", "doubt", "bad", "plain"]


def verdict_on(report: Report, rows: Sequence[ScoreRow]) -> Verdict | None:
    decision = report.decision
    if not decision and not report.earlier:
        return None
    sentence = _on_scores(report, rows)
    is_worse = any(row.direction == "worse" or row.has_lost_coverage for row in rows)
    if not decision:
        return Verdict("Comparison", f"It {sentence}.", "doubt" if is_worse else "plain")
    heading, outcomes = _HEADINGS[decision.state], [check.passed for check in decision.checks]
    sentence = f"This version {_on_rules(decision)}, and {sentence}."
    if decision.state in ("refused", "withdrawn"):
        return Verdict(heading, sentence, "bad")
    if False in outcomes:
        return Verdict(f"{heading}, by a rollback", sentence, "doubt")
    is_checked = True in outcomes or any(row.direction for row in rows)
    is_good = is_checked and decision.state != "unpublished"
    return Verdict(heading, sentence, "doubt" if is_worse else "good" if is_good else "plain")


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
        if report.decision and report.decision.has_predecessor:
            return "cannot be compared with the version before it, which is deleted or damaged"
        return "has no earlier version to be compared with"
    other = (
        "the version before it" if report.decision and report.earlier.origin else "the other set"
    )
    moved = [
        f"{way} on {names}"
        for way in ("worse", "better")
        if (names := _listed(row for row in rows if row.direction == way))
    ]
    if moved:
        found = f"scores {' and '.join(moved)} than {other}"
    elif any(row.direction for row in rows):
        found = f"scores within the noise of {other}"
    else:
        found = f"has no score that can be compared with {other}"
    if not (narrower := _listed(row for row in rows if row.has_lost_coverage)):
        return found
    return f"{found}. Its coverage fell on {narrower}"


def _listed(rows: Iterable[ScoreRow]) -> str:
    names = list(dict.fromkeys(row.test for row in rows))
    rest = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + rest

"""The text that accompanies a score, on the command line and in the report."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from wordkiln.evaluation.suite import KINDS

_INTERVAL = "95% interval {spearman_low:.3f} to {spearman_high:.3f}"
_DETAILS = {
    "similarity": _INTERVAL,
    "sentences": _INTERVAL + ", Pearson {pearson:.3f}, {weighting}",
    "analogies": "3CosMul {accuracy_cosmul:.3f}",
    "sequences": "of the last item by cosine, at {k}, most frequent items {recall_popular:.3f}",
    "retrieval": "BM25 {ndcg_bm25:.3f}, recall at 100 {recall:.3f}, MRR {mrr:.3f}, {weighting}",
    "classification": "{activation} network {accuracy_network:.3f}, TF-IDF {accuracy_tfidf:.3f}",
    "weat": "p = {p_value:.2g}",
    "bias": "pairs {pairs}",
}
_RANKERS = {
    "next_item": "  next item, by {ranked_by}",
    "adjacent_counts": "  by adjacent counts",
    "popularity": "  by popularity",
}
HIDDEN_BIAS = {"clustering": "  two clusters", "classification": "  a classifier"}
_RANKING = "at {k}, MRR {mrr:.3f}, nDCG {ndcg:.3f}, catalogue {catalog_coverage:.0%}"


class Line(NamedTuple):
    label: str
    measure: str
    value: float | None
    details: str


def details_of(kind: str, score: Mapping[str, Any]) -> str:
    pieces = [f"coverage {_percent(score['coverage'])} of {score['total']:,} {KINDS[kind].unit}"]
    if "cutoff" in score:
        pieces.append(f"cut-off {score['cutoff']:,} words")
    if kind in _DETAILS and score[KINDS[kind].headline] is not None:
        pieces.insert(0, _DETAILS[kind].format_map({k: _or_nan(v) for k, v in score.items()}))
    return ", ".join(pieces)


def lines_of(kind: str, name: str, score: Mapping[str, Any]) -> list[Line]:
    """A test's headline, and a line for each ranker of sequences or each test of hidden bias."""
    measure = KINDS[kind].headline
    lines = [Line(name, measure, score[measure], details_of(kind, score))]
    for ranker, label in _RANKERS.items():
        if (own := score.get(ranker)) and own["recall"] is not None:
            details = _RANKING.format(**own, k=score["k"])
            if "total" in own:
                details += f", coverage {_percent(own['coverage'])} of {own['total']:,} pairs"
            lines.append(Line(label.format_map(own), "recall", own["recall"], details))
    for measure, label in HIDDEN_BIAS.items():
        if score.get(measure) is not None:
            lines.append(Line(label, measure, score[measure], "of the words that leaned most"))
    if score.get("from_events") and lines[1:]:  # the last pairs alone would only distract
        return [lines[1]._replace(label=f"{name}: {lines[1].label.strip()}"), *lines[2:]]
    return lines


def scope_of(score: Mapping[str, Any]) -> str:
    cutoff = f", cut-off {score['cutoff']:,}" if "cutoff" in score else ""
    return f"coverage {_percent(score['coverage'])}{cutoff}"


def are_comparable(score: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return all(score.get(key) == other.get(key) for key in ("total", "cutoff", "k", "weighting"))


def _or_nan(value: Any) -> Any:
    return math.nan if value is None else value


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"

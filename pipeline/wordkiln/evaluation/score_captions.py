"""The text that accompanies a score, on the command line and in the report."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from wordkiln.evaluation.suite import KINDS

_INTERVAL = "95% interval {spearman_low:.3f} to {spearman_high:.3f}"
LABEL_DETAILS = "macro F1 {macro_f1:.3f}, calibration error {calibration_error:.3f}"
_DETAILS = {
    "similarity": _INTERVAL,
    "sentences": _INTERVAL + ", Pearson {pearson:.3f}, {weighting}",
    "analogies": "3CosMul {accuracy_cosmul:.3f}",
    "retrieval": "recall at 100 {recall:.3f}, MRR {mrr:.3f}, {weighting}",
    "baskets": "at {k}, MRR {mrr:.3f}",
    "classification": "{activation} network {accuracy_network:.3f}",
    "labelled": LABEL_DETAILS,
    "weat": "p = {p_value:.2g}",
    "bias": "pairs {pairs}",
}
_BASELINES = {
    "ndcg_bm25": ("  by BM25", "recall at 100 {recall_bm25:.3f}, MRR {mrr_bm25:.3f}"),
    "recall_counts": ("  by counts", "MRR {mrr_counts:.3f}, the cosine of co-occurrence counts"),
    "accuracy_tfidf": ("  by TF-IDF", "without vectors"),
    "majority": ("  by the majority", "always the most frequent label"),
}
_SEQUENCE_BASELINES = {
    "recent_items": "  by the most recent items",
    "adjacent_counts": "  by adjacent counts",
    "popularity": "  by popularity",
}
HIDDEN_BIAS = {"clustering": "  two clusters", "classification": "  a classifier"}
_RANKING = {
    "mrr": "MRR {:.3f}",
    "ndcg": "nDCG {:.3f}",
    "catalog_coverage": "catalogue {:.0%}",
}


class Line(NamedTuple):
    label: str
    measure: str
    value: float | None
    details: str
    key: str  # the dotted name of the value within the test's scores
    is_baseline: bool = False


def details_of(kind: str, score: Mapping[str, Any]) -> str:
    pieces = [f"coverage {_percent(score['coverage'])} of {score['total']:,} {KINDS[kind].unit}"]
    if "cutoff" in score:
        pieces.append(f"cut-off {score['cutoff']:,} words")
    if kind in _DETAILS and score[KINDS[kind].headline] is not None:
        pieces.insert(0, _DETAILS[kind].format_map({k: _or_nan(v) for k, v in score.items()}))
    return ", ".join(pieces)


def lines_of(kind: str, name: str, score: Mapping[str, Any]) -> list[Line]:
    """A test's headline, and a line for each baseline, ranker or test of hidden bias."""
    if kind == "sequences":
        return _sequence_lines(name, score)
    measure = KINDS[kind].headline
    lines = [Line(name, measure, score[measure], details_of(kind, score), measure)]
    for key, (label, details) in _BASELINES.items():
        if score.get(key) is not None:
            lines.append(Line(label, measure, score[key], details.format_map(score), key, True))
    for key, label in HIDDEN_BIAS.items():
        if score.get(key) is not None:
            details = f"of the words that leaned most; {score['words_a_side']:,} a side are known"
            lines.append(Line(label, key, score[key], details, key))
    return lines


def _sequence_lines(name: str, score: Mapping[str, Any]) -> list[Line]:
    def details(ranking: Mapping[str, Any]) -> str:
        given = (key for key in _RANKING if ranking.get(key) is not None)
        return ", ".join(
            [f"at {score['k']}", *(_RANKING[key].format(ranking[key]) for key in given)]
        )

    model = score["next_item"]
    label = f"{name}: next item, by {model['ranked_by']}"
    covered = f"{details(model)}, {details_of('sequences', score)}"
    lines = [Line(label, "recall", model["recall"], covered, "next_item.recall")]
    for ranker, label in _SEQUENCE_BASELINES.items():
        baseline = score.get(ranker)
        if baseline and baseline["recall"] is not None:
            key = f"{ranker}.recall"
            lines.append(Line(label, "recall", baseline["recall"], details(baseline), key, True))
    return lines


def scope_of(score: Mapping[str, Any]) -> str:
    cutoff = f", cut-off {score['cutoff']:,}" if "cutoff" in score else ""
    return f"coverage {_percent(score['coverage'])}{cutoff}"


def shared_scope(kind: str, difference: Mapping[str, Any]) -> str:
    """What two sets of vectors were compared on, and how much each of them answers."""
    unit = KINDS[kind].unit
    items = difference["items"]
    total = difference["total"]
    old, new = difference["coverage"]
    share = f"all {total:,}" if items == total else f"{items:,} of {total:,}"
    return f"on {share} {unit}; coverage {_percent(old)} → {_percent(new)}"


def _or_nan(value: Any) -> Any:
    return math.nan if value is None else value


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"

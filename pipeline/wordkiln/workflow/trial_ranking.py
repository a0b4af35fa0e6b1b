"""Ranks the trials of a sweep on the same items.

Most scores are means over the items that a model can answer. A model that knows only frequent
words is asked only the easy ones. So a trial is ranked by its *overall* score: the mean over all
items of the set, in which an unanswered item counts as 0.
"""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.evaluation.suite import KINDS

Trial = dict[str, Any]

# These are compared by their size.
_LOWER_IS_BETTER = (
    "loss",
    "perplexity",
    "zero_vectors",
    "effect_size",
    "_error",
    *KINDS["bias"].measures,
)
_SKIP_UNANSWERED = ("similarity.", "analogies.", "synonyms.", "sentences.", "sequences.")
_COUNT_UNANSWERED = ("coverage", ".recall_overall")
# An unanswered item has no neutral value here, so the trials that answer most come first.
_BIAS_METRICS = ("weat.", "bias.")


def overall_score(metric: str, score: float | None, coverage: float | None) -> float | None:
    counts_all = metric.endswith(_COUNT_UNANSWERED) or not metric.startswith(_SKIP_UNANSWERED)
    if score is None or coverage is None or counts_all:
        return score
    return score * coverage


def best_first(trials: Sequence[Trial], metric: str) -> list[Trial]:
    def cost(trial: Trial) -> tuple[float, float]:
        if (score := trial["overall"]) is None:
            return inf, inf
        unanswered = 1 - trial["coverage"] if metric.startswith(_BIAS_METRICS) else 0
        return unanswered, abs(score) if metric.endswith(_LOWER_IS_BETTER) else -score

    return sorted(trials, key=cost)


def held_out_task(metric: str, held_out: Mapping[str, Any], settings: Settings) -> list[object]:
    """What a held-out metric is measured on. Trials that differ in it cannot be compared."""
    if metric == "held_out.coverage":
        return []
    tokens = [held_out["answered"], held_out["total"]]
    if metric == "held_out.perplexity":
        return tokens
    if metric not in ("held_out.loss", "held_out.gain"):  # a model's own, such as its accuracy
        return [held_out["examples"]]
    negatives = getattr(settings.model, "noise_exponent", None)
    scale = round(held_out["untrained_loss"] or 0, 3)
    return [*tokens, held_out["examples"], negatives, scale]


def require_one_task(metric: str, tasks: Sequence[list[object]]) -> None:
    if any(task != tasks[0] for task in tasks):
        raise InputError(
            f"the grid changes what {metric} measures, so it cannot rank these trials",
            "set a development set, such as evaluation.similarity; the trained models are kept",
        )

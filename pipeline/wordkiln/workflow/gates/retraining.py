"""Tells a retraining from an experiment, and holds the rules that a retraining meets by default.

A retraining repeats the run of a published version on data that has changed. Its result should
resemble that version. After a change of the settings or of the input, it need not.
"""

import logging
import math
from collections.abc import Mapping
from typing import Any

from wordkiln.config.gate_rules import Rule
from wordkiln.storage.inputs import continues_input
from wordkiln.vectors.versions.gate_results import Check, show_number
from wordkiln.vectors.versions.publications import Current
from wordkiln.vectors.versions.version import Version, read_version
from wordkiln.workflow.gates.checks import Metrics, has_trained_enough, tokens_trained
from wordkiln.workflow.gates.withdrawals import Recipe

log = logging.getLogger(__name__)

# These change how a model is reached, but not what it should look like.
_ROUTINE_SETTINGS = (
    "input.version",
    "train.seed",
    "train.threads",
    "train.replicas",
    "train.memory_mb",
    "train.warm_start",
    "train.warm_epochs",
)
_VERSIONS_SEARCHED = 20

SIZE_RULE = Rule.parse("tokens >= current * 0.5")
_WORDS_RULE = Rule.parse("change.token_coverage >= 0.7")
_DIRECTION_RULE = Rule.parse("change.cosine >= 0.5")
_LARGE_CORPUS = 10_000_000  # tokens
_SOME_TRAINING = 1_000_000  # tokens times epochs
_CLEAR_GAIN = 0.05
_SHARE_OF_GAIN = 0.5
_FEWEST_HELD_OUT_TOKENS = 1000  # the gain on a few lines depends on which lines they are
_SHARE_OF_SCORE = 0.75
_DEVIATIONS = 2


def version_retrained(
    new: Version, pointer: Current, defaults: Mapping[str, Any]
) -> Version | None:
    """Find the newest published version with this run's input and settings, if its text differs.

    That is the current version, unless an experiment was published after it. `defaults` has the
    default of each setting that the trained model depends on.
    """
    defining = {name: value for name, value in defaults.items() if name not in _ROUTINE_SETTINGS}
    recipe = Recipe.of_version(new.folder)
    for name in [pointer.version, *pointer.earlier][:_VERSIONS_SEARCHED]:
        folder = new.folder.parent / name
        published = read_version(folder)
        earlier = Recipe.of_version(folder)
        if not (recipe and published and earlier):
            continue
        if recipe.has_settings_of(earlier, defining) and continues_input(
            new.input, published.input
        ):
            return None if recipe.has_data_of(earlier) else published
    log.info("gate: no published version has this input and these settings, so it is no retraining")
    return None


def change_rules(new: Version, earlier: Version, has_neighbours: bool) -> list[Rule]:
    """The rules that compare the vectors of the two versions."""
    rules = [_WORDS_RULE]
    if not has_neighbours:
        return rules
    gain_before, noise_before = _gain(earlier)
    gain, noise = _gain(new)
    if gain_before and gain - noise > 2 * (gain_before + noise_before):
        return rules  # a far better model should differ
    if overlap := _least_overlap(new, earlier):
        rules.append(Rule.parse(f"change.overlap >= {overlap}"))
    alignment = new.export_metrics.get("alignment") or {}
    if has_trained_enough(earlier) and alignment.get("to") == earlier.folder.name:
        rules.append(_DIRECTION_RULE)
    return rules


def _least_overlap(new: Version, earlier: Version) -> float | None:
    """The better a model is trained, the less its neighbours depend on chance."""
    is_warm = new.lineage.stages["train"].basis == earlier.folder.name
    if is_warm and earlier.manifest.account.tokens.read >= _LARGE_CORPUS:
        return 0.55
    if has_trained_enough(earlier):
        return 0.1
    gain, noise = _gain(earlier)
    has_learned = gain - noise >= _CLEAR_GAIN or tokens_trained(earlier) >= _SOME_TRAINING
    return 0.05 if has_learned else None


def _gain(version: Version) -> tuple[float, float]:
    """Return the held-out gain and its noise. Both are 0 if they were not measured."""
    held_out = version.export_metrics.get("held_out") or {}
    return held_out.get("gain") or 0.0, held_out.get("gain_noise") or 0.0


def check_gain(new: Metrics, old: Metrics) -> Check:
    """Text that lost its order leaves a model less to learn. Noise counts in its favour."""
    metric = "held_out.gain"
    gain = new.get(metric)
    current = old.get(metric)
    if gain is None or current is None:
        reason = "a version has no value"
    elif min(new["held_out.total"], old["held_out.total"]) < _FEWEST_HELD_OUT_TOKENS:
        reason = "too little text is held out"
    elif (assured := current - old["held_out.gain_noise"]) <= 0:
        reason = "the earlier gain is within its noise"
    else:
        limit = _SHARE_OF_GAIN * assured - new["held_out.gain_noise"]
        return _share_check(metric, _SHARE_OF_GAIN, gain, current, limit)
    return Check(rule=f"{metric} >= current * {_SHARE_OF_GAIN}", passed=None, finding=reason)


def check_accuracy(new: Metrics, old: Metrics) -> Check:
    """Labels that lost their texts leave a classifier no lead over the most frequent label."""
    rule = f"held_out.accuracy keeps {_SHARE_OF_GAIN} of its lead over the majority"
    if None in (new.get("held_out.accuracy"), old.get("held_out.accuracy")):
        return Check(rule=rule, passed=None, finding="a version has no value")
    lead, variance = _lead(new)
    earlier_lead, earlier_variance = _lead(old)
    noise = _DEVIATIONS * math.sqrt(variance + _SHARE_OF_GAIN**2 * earlier_variance)
    value = new["held_out.accuracy"]
    limit = value - lead + _SHARE_OF_GAIN * earlier_lead - noise
    finding = f"the lead is {show_number(lead)}, and was {show_number(earlier_lead)}"
    return Check(rule=rule, passed=value >= limit, finding=finding, value=value, limit=limit)


def _lead(metrics: Metrics) -> tuple[float, float]:
    """Return the accuracy less the majority's, and about the variance of that."""
    rows = metrics["held_out.examples"]
    scores = [metrics[f"held_out.{name}"] for name in ("accuracy", "majority")]
    smoothed = ((score * rows + 1) / (rows + 2) for score in scores)
    return scores[0] - scores[1], sum(share * (1 - share) for share in smoothed) / rows


def replaces_default(rule: Rule) -> bool:
    """Only a rule of the same form does, so that adding `tokens >= 1000` loses no protection."""
    return rule.is_relative and rule.comparison in (">=", "≥", ">")


def check_scores(differences: Mapping[str, Any]) -> dict[str, Check]:
    """Check the main scores of each test, on the items that both versions can answer."""
    checks = {}
    for kind, tests in differences.items():
        for name, measures in tests.items():
            for measure, difference in measures.items():
                current = difference["old"]
                noise = difference["noise"]
                if noise is not None and current > 0:  # bias has no noise, and lower is better
                    limit = _SHARE_OF_SCORE * current - noise
                    metric = f"{kind}.{name}.{measure}"
                    value = difference["new"]
                    checks[metric] = _share_check(metric, _SHARE_OF_SCORE, value, current, limit)
    return checks


def _share_check(metric: str, share: float, value: float, current: float, limit: float) -> Check:
    finding = f"found {show_number(value)}, with {show_number(current)} in the current version"
    if limit <= value < share * current:
        finding += ", which is within the noise"
    rule = f"{metric} >= current * {share}"
    return Check(rule=rule, passed=value >= limit, finding=finding, value=value, limit=limit)

"""Tells a retraining from an experiment, and holds the rules that a retraining meets by default.

A retraining repeats the current version's run on data that has changed. Its result should resemble
that version. After a change of the settings or of the input, it need not.
"""

from collections.abc import Mapping
from typing import Any

from wordkiln.config.gate_rules import Rule
from wordkiln.storage.manifest import is_same_input
from wordkiln.vectors.versions.gate_results import Check, show_number
from wordkiln.vectors.versions.version import Version
from wordkiln.workflow.gates.checks import Metrics, has_trained_enough
from wordkiln.workflow.gates.withdrawals import Recipe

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

SIZE_RULE = Rule.parse("tokens >= current * 0.5")
_WORDS_RULE = Rule.parse("change.token_coverage >= 0.7")
_DIRECTION_RULE = Rule.parse("change.cosine >= 0.5")
_LARGE_CORPUS = 10_000_000  # tokens
_CLEAR_GAIN = 0.05
_SHARE_OF_GAIN = 0.5
_FEWEST_HELD_OUT = 1000  # tokens; the gain on a few lines depends on which lines they are
_SHARE_OF_SCORE = 0.75


def is_retraining(new: Version, current: Version, defaults: Metrics) -> bool:
    """`defaults` has the default of each setting that the trained model depends on."""
    after, before = Recipe.of_version(new.folder), Recipe.of_version(current.folder)
    if not after or not before or not is_same_input(new.input, current.input):
        return False
    defining = {name: value for name, value in defaults.items() if name not in _ROUTINE_SETTINGS}
    return after.has_settings_of(before, defining) and not after.has_data_of(before)


def change_rules(new: Version, current: Version) -> list[Rule]:
    """The rules that compare the vectors of the two versions."""
    rules = [_WORDS_RULE]
    if overlap := _least_overlap(new, current):
        rules.append(Rule.parse(f"change.overlap >= {overlap}"))
    alignment = new.export_metrics.get("alignment") or {}
    if has_trained_enough(current) and alignment.get("to") == current.folder.name:
        rules.append(_DIRECTION_RULE)
    return rules


def _least_overlap(new: Version, current: Version) -> float | None:
    """The better a model is trained, the less its neighbours depend on chance."""
    is_warm = new.lineage.stages["train"].basis == current.folder.name
    if is_warm and current.manifest.account.tokens.read >= _LARGE_CORPUS:
        return 0.55
    if has_trained_enough(current):
        return 0.2
    held_out = current.export_metrics.get("held_out") or {}
    gain = held_out.get("gain")
    return 0.05 if gain and gain - held_out["gain_noise"] >= _CLEAR_GAIN else None


def check_gain(new: Metrics, old: Metrics) -> dict[str, Check]:
    """Text that lost its order leaves a model less to learn. Noise counts in its favour."""
    gain, current = new.get("held_out.gain"), old.get("held_out.gain")
    if gain is None or current is None:
        return {}
    assured = current - old["held_out.gain_noise"]
    if assured <= 0 or min(new["held_out.total"], old["held_out.total"]) < _FEWEST_HELD_OUT:
        return {}
    limit = _SHARE_OF_GAIN * assured - new["held_out.gain_noise"]
    return {"held_out.gain": _share_check("held_out.gain", _SHARE_OF_GAIN, gain, current, limit)}


def check_scores(differences: Mapping[str, Any]) -> dict[str, Check]:
    """Check the main scores of each test, on the items that both versions can answer."""
    checks = {}
    for kind, tests in differences.items():
        for name, measures in tests.items():
            for measure, difference in measures.items():
                current, noise = difference["old"], difference["noise"]
                if noise is not None and current > 0:  # bias has no noise, and lower is better
                    limit = _SHARE_OF_SCORE * current - noise
                    metric = f"{kind}.{name}.{measure}"
                    value = difference["new"]
                    checks[metric] = _share_check(metric, _SHARE_OF_SCORE, value, current, limit)
    return checks


def _share_check(metric: str, share: float, value: float, current: float, limit: float) -> Check:
    return Check(
        rule=f"{metric} >= current * {share} - noise",
        passed=value >= limit,
        finding=f"found {show_number(value)}, with {show_number(current)} in the current version",
        value=value,
        limit=limit,
    )

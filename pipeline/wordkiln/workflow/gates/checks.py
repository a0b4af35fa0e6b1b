"""The checks that a version must pass to become current."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from wordkiln.config.gate_rules import Rule
from wordkiln.config.settings import Settings
from wordkiln.vectors.versions.gate_results import Check, show_number
from wordkiln.vectors.versions.publications import Current
from wordkiln.vectors.versions.version import Version
from wordkiln.workflow.gates.withdrawals import Recipe, withdrawn_recipes

Metrics = Mapping[str, Any]  # by dotted name
_FEW_EXAMPLES = 100
_ENOUGH_EXAMPLES = 1000  # with fewer, chance could hide what a model has learned
_PLAINLY_WORSE = 1.05
_LEAST_GAIN_OVER_UNTRAINED = 1e-3
_LEAST_GAIN_OVER_SHUFFLED = 0.02
# Training learns frequencies first. On intact text, it has learned more after this many tokens.
_ENOUGH_TOKENS = 2_500_000
_ENOUGH_TOKENS_A_WORD = 500
_COUNT_UNANSWERED = (".coverage", ".recall_overall")  # these count the unanswered items too


def check_rule(rule: Rule, new: Metrics, old: Metrics, shared: Sequence[Metrics] = ()) -> Check:
    """A rule fails if its metric could not be measured.

    `shared` has the old and the new scores on the items that both versions can answer.
    """
    value = new.get(rule.metric)
    current = old.get(rule.metric)
    if value is None:
        return Check(rule=rule.text, passed=False, finding="it could not be measured")
    if rule.bound(current) is None:
        return Check(rule=rule.text, passed=None, finding="the current version has no value")
    details = ""
    if rule.factor is not None:
        on_all_items = current, value
        if shared and rule.metric in shared[0] and not rule.metric.endswith(_COUNT_UNANSWERED):
            current, value = (scores[rule.metric] for scores in shared)
        if current is None or value is None:
            finding = "the two versions answer too few of the same items"
            return Check(rule=rule.text, passed=False, finding=finding)
        details = f", with {show_number(current)} in the current version"
        details += "" if (current, value) == on_all_items else ", on the items that both can answer"
    limit = cast(float, rule.bound(current))
    passed = rule.allows(value, limit)
    finding = f"found {show_number(value)}{details}"
    return Check(rule=rule.text, passed=passed, finding=finding, value=value, limit=limit)


def tokens_trained(version: Version) -> int:
    return int(version.export_metrics["tokens"] * version.setting("train", "epochs"))


def has_trained_enough(version: Version) -> bool:
    """Whether the run was long enough to tell intact text from shuffled text."""
    metrics = version.export_metrics
    if metrics["held_out"] is None:  # the model is computed directly
        return True
    enough = min(_ENOUGH_TOKENS, _ENOUGH_TOKENS_A_WORD * metrics["words"])
    return bool(tokens_trained(version) >= enough)


def check_learned(version: Version, metrics: Metrics) -> list[Check]:
    """Return the failure, if the model is no better than zeros or than word frequencies."""
    examples = metrics.get("held_out.examples", 0)
    loss = metrics.get("held_out.loss")
    untrained = metrics.get("held_out.untrained_loss")
    if examples < _FEW_EXAMPLES or loss is None or untrained is None:
        return []
    if examples < _ENOUGH_EXAMPLES:
        # With so few, only a model that is plainly useless by both measures is refused.
        has_gain = (metrics.get("held_out.gain") or 0) > (metrics.get("held_out.gain_noise") or 0)
        if has_gain or loss < _PLAINLY_WORSE * untrained:
            return []
    if loss >= (limit := (1 - _LEAST_GAIN_OVER_UNTRAINED) * untrained):
        finding = (
            f"found {show_number(loss)}, with {show_number(untrained)} untrained: the model "
            "learned nothing, or overfits; check the data, train.learning_rate and train.epochs"
        )
        rule = "held_out.loss < the untrained loss"
        return [Check(rule=rule, passed=False, finding=finding, value=loss, limit=limit)]

    gain = metrics.get("held_out.gain")
    limit = _LEAST_GAIN_OVER_SHUFFLED
    if gain is None or gain >= limit or not has_trained_enough(version):
        return []
    finding = (
        f"found {show_number(loss)}, with {show_number(metrics['held_out.shuffled_loss'])} "
        "shuffled: the model learned only how frequent each word is; check the order of the "
        "text, and train.learning_rate"
    )
    rule = "held_out.loss < the loss on shuffled text"
    return [Check(rule=rule, passed=False, finding=finding, value=gain, limit=limit)]


def check_withdrawn(version: Version, defaults: Mapping[str, Any], pointer: Current) -> list[Check]:
    """`defaults` has the default of each setting that the trained model depends on."""
    versions = version.folder.parent
    recipe = Recipe.of_version(version.folder)
    recipes = withdrawn_recipes(versions.parent, pointer)
    current = Recipe.of_version(versions / pointer.version)
    if recipe and current and recipe.matches(current, defaults):
        # The model is still in use, so a rollback withdrew only a way to export it.
        defaults = {**defaults, **Settings().select("export")}
    return [
        Check(rule="gates.refuse_withdrawn", passed=False, finding=f"a rollback withdrew {name}")
        for name in pointer.withdrawn
        if name in (version.folder.name, version.lineage.stages["train"].basis)
        or (recipe and name in recipes and recipe.matches(recipes[name], defaults))
    ]

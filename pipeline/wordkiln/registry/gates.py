"""The checks that a version must pass to become current."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from wordkiln.config.gate_rules import Rule
from wordkiln.registry.publications import Current
from wordkiln.registry.versions import Version
from wordkiln.registry.withdrawals import Recipe, withdrawn_recipes
from wordkiln.storage.manifest import Record

Metrics = Mapping[str, Any]  # by dotted name
_FEWEST_HELD_OUT = 1000  # examples; with fewer, chance could hide what a model has learned
_LEAST_GAIN = 1e-3  # a share of the untrained loss


class Check(BaseModel):
    rule: str
    passed: bool | None  # None: it did not apply
    finding: str


class GateResult(Record):
    """The latest gate results of a version, stored in its folder."""

    file_name = "gates.json"

    against: str | None  # the version that was current
    change: dict[str, float | None]
    checks: list[Check]

    def summary(self) -> dict[str, Any]:
        return self.model_dump(exclude={"format_version"})

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]


def check_rule(rule: Rule, new: Metrics, old: Metrics) -> Check:
    """A rule fails if its metric could not be measured."""
    value, bound = new.get(rule.metric), rule.bound(old.get(rule.metric))
    if value is None:
        return Check(rule=rule.text, passed=False, finding="it could not be measured")
    if bound is None:
        return Check(rule=rule.text, passed=None, finding="the current version has no value")
    finding = f"found {_show(value)}"
    if rule.factor is not None:
        finding += f", with {_show(old[rule.metric])} in the current version"
    return Check(rule=rule.text, passed=rule.allows(value, bound), finding=finding)


def check_learned(version: Version, metrics: Metrics) -> list[Check]:
    """A cold run has to beat the untrained model, whatever the rules are."""
    loss, untrained = metrics.get("held_out.loss"), metrics.get("held_out.untrained_loss")
    if version.lineage.stages["train"].basis or loss is None or untrained is None:
        return []
    if metrics["held_out.examples"] < _FEWEST_HELD_OUT or loss < (1 - _LEAST_GAIN) * untrained:
        return []
    finding = (
        f"found {_show(loss)}, with {_show(untrained)} untrained: the model learned nothing, or "
        "overfits; check train.learning_rate and train.epochs, or set vocabulary.held_out = 0"
    )
    return [Check(rule="held_out.loss < the untrained loss", passed=False, finding=finding)]


def check_withdrawn(version: Version, defaults: Metrics, pointer: Current) -> list[Check]:
    """`defaults` has the default of each setting that the trained model depends on."""
    output = version.folder.parent.parent
    own, recipes = Recipe.of_version(version.folder), withdrawn_recipes(output, pointer)
    return [
        Check(rule="gates.refuse_withdrawn", passed=False, finding=f"a rollback withdrew {name}")
        for name in pointer.withdrawn
        if name == version.lineage.stages["train"].basis
        or (own and name in recipes and own.matches(recipes[name], defaults))
    ]


def _show(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"

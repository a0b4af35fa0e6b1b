"""Applies the gates to a version: the user's rules, the built-in ones and those of a retraining."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from wordkiln.config.gate_rules import Rule
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.evaluation.change import measure_change, token_coverage
from wordkiln.evaluation.suite import KINDS, flatten
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.model import TrainedModel, model_class
from wordkiln.vectors.loading import open_plain
from wordkiln.vectors.versions.gate_results import Check, GateResult
from wordkiln.vectors.versions.publications import Current
from wordkiln.vectors.versions.version import Version, find_version, fingerprint_of
from wordkiln.workflow.configuration import usual_settings
from wordkiln.workflow.evaluate import Evaluation, Scored
from wordkiln.workflow.fingerprints import Targets
from wordkiln.workflow.gates import retraining
from wordkiln.workflow.gates.checks import check_learned, check_rule, check_withdrawn

log = logging.getLogger(__name__)

_TEST_METRICS = tuple(f"{kind}." for kind in KINDS)
# Other resources do not make a withdrawn model acceptable.
_RESOURCES = ("train.memory_mb", "train.threads")
_NEEDS_CURRENT = "the gates need the current version, so repeat its run or roll back"
_WIDEST_ROTATED = 4096  # dimensions; the cost of `change.drift` grows with their cube


@dataclass(frozen=True)
class Judge:
    version: Version
    targets: Targets
    evaluation: Evaluation
    engine: Engine

    def apply_gates(self, scored: Scored, pointer: Current | None) -> GateResult:
        result = self._apply_rules(scored, pointer)
        if pointer and pointer.version == self.version.folder.name:
            return result
        result.checks.extend(check_learned(self.version, flatten(scored.metrics)))
        if not pointer:
            return result
        self._warn_of_changes(pointer)
        defaults = self._model_defaults()
        if self.evaluation.settings.gates.refuse_withdrawn:
            result.checks.extend(check_withdrawn(self.version, defaults, pointer))
        if earlier := retraining.version_retrained(self.version, pointer, defaults):
            if earlier.folder.name != pointer.version:
                log.info("gate: compared with %s, which this run repeats", earlier.folder.name)
                scored = scored._replace(comparison=None)  # it is with the current version
            return self._with_retraining_checks(result, scored, earlier)
        return result

    def _warn_of_changes(self, pointer: Current) -> None:
        model = model_class(self.evaluation.settings.model.kind)
        with suppress(InputError):  # a damaged version does not block its replacement
            current, _ = self._comparable(pointer)
            if current and issubclass(model, TrainedModel):
                both = (version.export_metrics["held_out"] for version in (self.version, current))
                for note in model.notes_on_change(*both):
                    log.warning("gate: against the current version, %s", note)

    def _apply_rules(self, scored: Scored, pointer: Current | None) -> GateResult:
        rules = self.evaluation.rules
        new = flatten(scored.metrics)
        relative = [rule.metric for rule in rules if rule.is_relative]
        current, why_not = self._comparable(pointer) if relative else (None, "")
        old = flatten(current.metrics | current.export_metrics) if current else {}
        result = GateResult(against=current.folder.name if current else None, change={}, checks=[])
        shared = []
        if current and any(name.startswith(_TEST_METRICS) for name in relative):
            if not scored.comparison:
                raise InputError(scored.why_not_compared, _NEEDS_CURRENT)
            old |= flatten(scored.comparison.own[0])
            shared = [*map(flatten, scored.comparison.shared)]
        if current and any(name.startswith(("change.", *_TEST_METRICS)) for name in relative):
            result.change.update(self._change_from(current))
            new |= flatten({"change": result.change})
        for rule in rules:
            skipped = Check(rule=rule.text, passed=None, finding=why_not)
            applies = current or not rule.is_relative
            result.checks.append(check_rule(rule, new, old, shared) if applies else skipped)
        return result

    def _with_retraining_checks(
        self, result: GateResult, scored: Scored, earlier: Version
    ) -> GateResult:
        """A damaged version does not block its replacement. Its manifest still counts."""
        rules: Sequence[Rule] = [retraining.SIZE_RULE]
        change = result.change if result.against == earlier.folder.name else {}
        old = {}
        try:
            old = flatten(earlier.export_metrics)
            change = change or self._change_from(earlier)
            has_neighbours = self.evaluation.settings.model.has_word_neighbours
            rules = [*rules, *retraining.change_rules(self.version, earlier, has_neighbours)]
        except InputError as error:
            log.warning("gate: the vectors cannot be compared: %s", error.cause)
        new = flatten(scored.metrics | {"change": change})
        checks = {rule.metric: check_rule(rule, new, old) for rule in rules}
        if scored.metrics["held_out"]:
            checks["held_out.gain"] = retraining.check_gain(new, old)
        if "held_out.accuracy" in new:
            checks["held_out.accuracy"] = retraining.check_accuracy(new, old)
        if scored.comparison:
            checks |= retraining.check_scores(scored.comparison.differences)
        for rule in filter(retraining.replaces_default, self.evaluation.rules):
            checks.pop(rule.metric, None)
        result.checks.extend(checks.values())
        if result.against in (None, earlier.folder.name):
            return GateResult(against=earlier.folder.name, change=change, checks=result.checks)
        return result

    def _change_from(self, current: Version) -> dict[str, float | None]:
        wants_drift = any(rule.metric == "change.drift" for rule in self.evaluation.rules)
        return self.engine.run_alone(partial(_change, self.version, current, wants_drift))

    def _comparable(self, pointer: Current | None) -> tuple[Version | None, str]:
        """Return the current version, or the reason why it cannot be compared."""
        if not pointer:
            return None, "there is no current version"
        if fingerprint_of(pointer.version) == self.version.manifest.fingerprint:
            return None, "this is the current version"
        current = find_version(self.version.folder.parent.parent)
        kind = self.version.setting("model", "kind")
        current_kind = current.setting("model", "kind")
        if kind != current_kind:
            return None, f"the current version is {current_kind}, not {kind}"
        return current, ""

    def _model_defaults(self) -> dict[str, Any]:
        """The defaults of the settings that the model depends on, and of those that pick stages."""
        fitted = (target for target in self.targets.values() if not target.stage.makes_version)
        names = (name for target in fitted for name in target.identity["settings"])
        choices = ("pairs.stored", "phrases.enabled", "substitution.pairs", "clean")
        usual = usual_settings(self.evaluation.settings)
        return usual.select_as_given(*choices, *(name for name in names if name not in _RESOURCES))


def _change(new: Version, current: Version, wants_drift: bool) -> dict[str, float | None]:
    try:
        before = open_plain(current.folder)
        vocabulary = Vocabulary.read(current.folder)
    except InputError as error:
        raise InputError(error.cause, _NEEDS_CURRENT) from None
    after = open_plain(new.folder)
    change = measure_change(after, before, wants_drift or after.dim <= _WIDEST_ROTATED)
    return change | {"token_coverage": token_coverage(after, vocabulary)}

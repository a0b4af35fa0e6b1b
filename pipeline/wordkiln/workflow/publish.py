"""The last step: applies the gates to a version, and makes it current if it passes."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

from wordkiln.engines.base import Engine
from wordkiln.errors import InputError, RefusedError
from wordkiln.evaluation.change import measure_change
from wordkiln.evaluation.suite import KINDS, flatten
from wordkiln.models import build_settings
from wordkiln.registry.gates import Check, GateResult, check_learned, check_rule, check_withdrawn
from wordkiln.registry.loading import open_plain
from wordkiln.registry.publications import Current
from wordkiln.registry.registry import Registry
from wordkiln.registry.retention import Retention
from wordkiln.registry.run_result import RunResult
from wordkiln.registry.versions import (
    METRICS,
    Version,
    find_version,
    fingerprint_of,
    read_json,
    read_version,
)
from wordkiln.report.subject import Decision
from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError
from wordkiln.workflow import STAGES
from wordkiln.workflow.evaluate import Evaluation, Scored
from wordkiln.workflow.fingerprints import Targets

log = logging.getLogger(__name__)

_OF_SETS = tuple(f"{kind}." for kind in KINDS)
_LIMIT = "train.memory_mb"  # another limit does not make a withdrawn model acceptable
_NEEDS_CURRENT = "the gates need the current version, so repeat its run or roll back"


@dataclass(frozen=True)
class Publisher:
    version: Version
    output: Registry
    targets: Targets
    evaluation: Evaluation
    engine: Engine
    lease: Lease

    def run(self) -> RunResult:
        """Gates run without the publication lease. If a rollback intervenes, they run again."""
        version, evaluation, pointer = self.version, self.evaluation, self.output.state()
        if damaged := version.damaged_file(verify=not self._is_current(pointer)):
            raise DamagedError(damaged)
        while True:
            # The report of a version that is not current gives a verdict, which may have changed.
            if self._is_current(pointer) and evaluation.is_recorded_in(version):
                gates = self._judge(Scored(version.metrics), pointer)
            else:
                gates = self._evaluate(pointer)
            if self.output.publish(version.folder, gates, pointer, self.lease):
                break
            pointer = self.output.state()
        for check in gates.checks:
            outcome = {True: "passed", False: "FAILED", None: "skipped"}[check.passed]
            log.info("gate: %s: %s, %s", check.rule, outcome, check.finding)
        self._apply_retention()  # after a refusal too, or weekly refusals would fill the disk
        found = (version.folder.name, str(version.folder), read_json(version.folder / METRICS))
        result = RunResult(*found, gates.summary(), published=not gates.failures)
        if gates.failures:
            reasons = "; ".join(f"{each.rule} ({each.finding})" for each in gates.failures)
            is_current = self._is_current(pointer)
            state = "was already current, but" if is_current else "is kept, but not current. It"
            refusal = RefusedError(f"{version.folder} {state} fails {reasons}")
            refusal.result = result
            raise refusal
        return result

    def _is_current(self, pointer: Current | None) -> bool:
        return pointer is not None and pointer.version == self.version.folder.name

    def _evaluate(self, pointer: Current | None) -> GateResult:
        """Score and judge the version, and write its metrics and its report."""
        version, earlier = self.version, self._predecessor(pointer)
        before = read_version(earlier) if earlier else None
        scored = self.evaluation.score(version, before, self.engine)
        predecessor = earlier.name if earlier else None
        gates = self._judge(scored, pointer).model_copy(update={"predecessor": predecessor})
        decision = self._decision(gates, pointer)
        self.lease.confirm()
        self.evaluation.record(version, scored, decision, before, self.engine)
        return gates

    def _decision(self, gates: GateResult, pointer: Current | None) -> Decision:
        if not self._is_current(pointer):
            state = "refused" if gates.failures else "current"
            return Decision(state, gates.checks, gates.predecessor)
        if gates.failures:
            return Decision("current", gates.checks, gates.predecessor, fails_later_rules=True)
        stored = GateResult.read(self.version.folder)  # the checks that it was published with
        return Decision("current", stored.checks if stored else [], gates.predecessor)

    def _predecessor(self, pointer: Current | None) -> Location | None:
        names = [pointer.version, *pointer.earlier] if pointer else []
        names = names[1:] if self._is_current(pointer) else names
        return self.version.folder.parent / names[0] if names else None

    def _judge(self, scored: Scored, pointer: Current | None) -> GateResult:
        version, rules, new = self.version, self.evaluation.rules, flatten(scored.metrics)
        relative = [rule.metric for rule in rules if rule.is_relative]
        current, why_not = self._comparable(pointer) if relative else (None, "")
        old = flatten(current.metrics | current.export_metrics) if current else {}
        result = GateResult(against=current.folder.name if current else None, change={}, checks=[])
        shared = []
        if current and any(name.startswith(_OF_SETS) for name in relative):
            if not scored.comparison:
                raise InputError(scored.why_not_compared, _NEEDS_CURRENT)
            old |= flatten(scored.comparison.own[0])
            shared = [*map(flatten, scored.comparison.shared)]
        if current and any(name.startswith(("change.", *_OF_SETS)) for name in relative):
            result.change.update(self.engine.run_alone(partial(_change, version, current)))
            new |= flatten({"change": result.change})
        for rule in rules:
            skipped = Check(rule=rule.text, passed=None, finding=why_not)
            applies = current or not rule.is_relative
            result.checks.append(check_rule(rule, new, old, shared) if applies else skipped)
        if not self._is_current(pointer):
            result.checks.extend(check_learned(version, new))
            if pointer and self.evaluation.settings.gates.refuse_withdrawn:
                result.checks.extend(check_withdrawn(version, self._model_defaults(), pointer))
        return result

    def _comparable(self, pointer: Current | None) -> tuple[Version | None, str]:
        """Return the current version, or the reason why it cannot be compared."""
        if not pointer:
            return None, "there is no current version"
        if fingerprint_of(pointer.version) == self.version.manifest.fingerprint:
            return None, "this is the current version"
        current = find_version(self.output.location)
        own, other = (each.setting("model", "kind") for each in (self.version, current))
        if own != other:
            return None, f"the current version is {other}, not {own}"
        return current, ""

    def _model_defaults(self) -> dict[str, Any]:
        """The defaults of the settings that the model depends on, and of those that pick stages."""
        fitted = (each for each in self.targets.values() if not each.stage.makes_version)
        names = (name for each in fitted for name in each.identity["settings"])
        choices = ("pairs.stored", "phrases.enabled", "substitution.pairs")
        return build_settings({}).select(*choices, *(n for n in names if n != _LIMIT))

    def _apply_retention(self) -> None:
        settings = self.evaluation.settings
        if keep := settings.output.keep_versions:
            for_next_run = (settings.train.warm_start, settings.evaluation.bias_reference)
            needed = [self.version.folder, *map(Location.parse, filter(None, for_next_run))]
            used = [target.fingerprint for target in self.targets.values()]
            self.output.prune(Retention(keep, needed, STAGES, used), self.lease)


def _change(new: Version, current: Version) -> dict[str, float | None]:
    try:
        old = open_plain(current.folder)
    except InputError as error:
        raise InputError(error.cause, _NEEDS_CURRENT) from None
    return measure_change(open_plain(new.folder), old)

"""The last step: applies the gates to a version, and makes it current if it passes."""

import logging
import shlex
from dataclasses import dataclass

from wordkiln.addresses import without_credentials
from wordkiln.engines.base import Engine
from wordkiln.errors import Advice, RefusedError
from wordkiln.report.subject import Decision
from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError
from wordkiln.vectors.versions.gate_results import GateResult
from wordkiln.vectors.versions.publications import Current
from wordkiln.vectors.versions.version import METRICS, Version, read_json, read_version
from wordkiln.workflow.evaluate import Evaluation, Scored
from wordkiln.workflow.fingerprints import Targets
from wordkiln.workflow.gates.judge import Judge
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.publication.retention import Retention
from wordkiln.workflow.run_result import RunResult
from wordkiln.workflow.stages import all_stages

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Publisher:
    version: Version
    output: Registry
    targets: Targets
    evaluation: Evaluation
    engine: Engine
    lease: Lease

    def run(self) -> RunResult:
        """Judge the version, publish it if it passes, and apply retention.

        The gates run without the publication lease. If a rollback intervenes, they run again.
        """
        version = self.version
        evaluation = self.evaluation
        pointer = self.output.state()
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
        result = RunResult(
            version=version.folder.name,
            path=str(version.folder),
            metrics=read_json(version.folder / METRICS),
            gates=gates.summary(),
            published=not gates.failures,
        )
        if gates.failures:
            refusal = self._refusal(gates, pointer)
            refusal.result = result
            raise refusal
        return result

    def _is_current(self, pointer: Current | None) -> bool:
        return pointer is not None and pointer.version == self.version.folder.name

    def _evaluate(self, pointer: Current | None) -> GateResult:
        """Score and judge the version, and write its metrics and its report."""
        version = self.version
        earlier = self._predecessor(pointer)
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
        judge = Judge(self.version, self.targets, self.evaluation, self.engine)
        return judge.apply_gates(scored, pointer)

    def _refusal(self, gates: GateResult, pointer: Current | None) -> RefusedError:
        folder = self.version.folder
        reasons = "; ".join(f"{check.rule} ({check.finding})" for check in gates.failures)
        if self._is_current(pointer):
            return RefusedError(f"{folder} was already current, but fails {reasons}")
        output = str(self.output.location)
        command = shlex.join(["wordkiln", "rollback", output, "--to", folder.name])
        call = f"wordkiln.OutputFolder({output!r}).rollback(to={folder.name!r})"
        how = "run"
        address = self.evaluation.settings.output.folder or ""
        if without_credentials(address) != address:  # no message may show them
            how = "add this run's login and options to"
        advice = Advice(*(f"to publish it anyway, {how}: {step}" for step in (call, command)))
        return RefusedError(f"{folder} is kept, but not current. It fails {reasons}", advice)

    def _apply_retention(self) -> None:
        settings = self.evaluation.settings
        keep = settings.output.keep_versions
        for_next_run = (settings.train.warm_start, settings.evaluation.bias_reference)
        named = filter(None, for_next_run if keep else ())
        retention = Retention(
            keep=keep,
            needed=[self.version.folder, *map(Location.parse, named)],
            revisions={name: stage.revision for name, stage in all_stages().items()},
            used=[target.fingerprint for target in self.targets.values()],
        )
        self.output.prune(retention, self.lease)

"""The step after the export: scores a version on the evaluation sets, and renders its report."""

import difflib
import json
import logging
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from wordkiln.config.gate_rules import Rule
from wordkiln.config.settings import Settings
from wordkiln.corpus.stages import cleaning
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError, WordkilnError
from wordkiln.evaluation.bias import HIDDEN_MEASURES
from wordkiln.evaluation.change import MEASURES
from wordkiln.evaluation.comparison import Comparison, compare_scores
from wordkiln.evaluation.stored_settings import servers_to_store
from wordkiln.evaluation.suite import KINDS, Suite, files_of, warn_of_low_coverage
from wordkiln.report.page import render
from wordkiln.report.subject import Decision, Report, Subject
from wordkiln.storage.stored_file import unchanged
from wordkiln.training.held_out_loss import held_out_names
from wordkiln.vectors.loading import load_from, open_plain
from wordkiln.vectors.versions.version import METRICS, REPORT, Version, write_json
from wordkiln.workflow.run_warnings import distinct

log = logging.getLogger(__name__)

_REVISION = 5  # raise it when the same vectors and sets would get other scores
_MOST_NAMES_LISTED = 20
_SCORES = [name for kind in KINDS.values() for name in kind.measures]
_CHANGES = [f"change.{name}" for name in (*MEASURES, "token_coverage")]
_AT_MOST_ONE = (
    "held_out.gain",
    ".precision",
    ".f1",
    "clean.removed_share",
    *MEASURES,
    *(name for name in _SCORES if name != "effect_size"),
)


class Scored(NamedTuple):
    metrics: dict[str, Any]
    comparison: Comparison | None = None  # with the earlier version
    why_not_compared: str = ""


class Evaluation:
    """The sets are read and the rules are checked before training, so that mistakes show early."""

    def __init__(self, settings: Settings, warnings: Sequence[str] = ()) -> None:
        """`warnings` are those of the run, and grow until the report shows them."""
        self._warnings = warnings
        files = [file.describe() for file in files_of(settings.evaluation)]
        with unchanged(files):
            self.suite = Suite.read(settings.evaluation, settings.input)  # sent with the tasks
        self._origin = {
            "revision": _REVISION,
            **servers_to_store(settings.evaluation),
            "settings": settings.sections()["evaluation"],
            "rules": list(settings.gates.require),  # the report shows their results
            "sources": [list(file.identity) for file in files],
            "changed": [file.changed_ns for file in files],  # a build may keep size and time
        }
        # The names of the metrics that this run will have.
        names = held_out_names(settings.model)
        held_out = (f"held_out.{name}" for name in names)
        sizes = ("words", "dimensions", "zero_vectors", "tokens", "coverage")
        self.metric_names = [*self.suite.metric_names(), *held_out, *sizes]
        if settings.clean.removes_documents:
            self.metric_names += [f"clean.{name}" for name in cleaning.METRICS]
        self.settings = settings
        self.rules = [*map(Rule.parse, settings.gates.require)]
        for rule in self.rules:
            _require_applicable(rule, self.metric_names)

    def is_recorded_in(self, version: Version) -> bool:
        stamp = version.metrics.get("evaluation")
        return stamp == self._stamp(version.metrics) and (version.folder / REPORT).exists()

    def score(self, version: Version, before: Version | None, engine: Engine) -> Scored:
        """The earlier version is scored again, because the sets may have changed since."""
        found = Scored({kind: {} for kind in KINDS})
        if self.suite:
            found = engine.run_alone(partial(_score, self.suite, version, before), "evaluate")
            warn_of_low_coverage(found.metrics)
        return found._replace(metrics=version.export_metrics | found.metrics)

    def record(
        self,
        version: Version,
        scored: Scored,
        decision: Decision,
        before: Version | None,
        engine: Engine,
    ) -> None:
        """Replace the report, and then the metrics, whose stamp says that both are up to date."""
        metrics = scored.metrics | {"evaluation": self._stamp(scored.metrics)}
        task = partial(_report, version, scored._replace(metrics=metrics), self.suite, decision)
        if page := engine.run_alone(partial(task, before, distinct(self._warnings))):
            (version.folder / REPORT).write_text(page, durable=True)
        else:
            (version.folder / REPORT).remove()  # an earlier one may give another verdict
        write_json(version.folder / METRICS, metrics)

    def _stamp(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """The stamp includes a checksum, so a damaged score is recomputed before a gate uses it."""
        values = {k: v for k, v in metrics.items() if k not in ("format_version", "evaluation")}
        return self._origin | {"checksum": zlib.crc32(json.dumps(values).encode())}


def require_metric(name: str, known: Sequence[str], setting: str) -> None:
    patterns = (re.escape(pattern).replace(r"\*", ".+") for pattern in known)
    if not any(re.fullmatch(pattern, name) for pattern in patterns):
        near = difflib.get_close_matches(name, known, 1, 0.8)
        listed = known[:_MOST_NAMES_LISTED]
        hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(listed)}"
        if name.startswith("bias.") and name.endswith(HIDDEN_MEASURES):
            hint = "it needs evaluation.bias_pairs and evaluation.bias_reference"
        raise InputError(f"{setting}: this run has no metric {name}", hint)


def _require_applicable(rule: Rule, known: list[str]) -> None:
    require_metric(rule.metric, known + _CHANGES, "gates.require")
    if rule.metric.endswith(_AT_MOST_ONE) and rule.factor is None and rule.offset > 1:
        raise InputError(f"gates.require: {rule.metric} is at most 1", "write 55% as 0.55")
    if rule.metric.startswith("change.") and rule.factor is not None:
        cause = f"gates.require: {rule.metric} is measured against the current version already"
        raise InputError(cause, "compare it with a number")


def _score(suite: Suite, version: Version, before: Version | None) -> Scored:
    new = load_from(version.folder)
    try:
        if before:
            found = compare_scores(suite, load_from(before.folder), new)
            return Scored(found.own[1], found)
    except InputError as error:  # it stops the run only if a gate needs the earlier version
        return Scored(suite.score(new), why_not_compared=str(error.cause))
    return Scored(suite.score(new))


def _report(
    version: Version,
    scored: Scored,
    suite: Suite,
    decision: Decision,
    before: Version | None,
    warnings: Sequence[str],
) -> str | None:
    vectors = open_plain(version.folder, counted_by=version)
    subject = Subject.of_version(version, vectors, scored.metrics)
    alone = Report(subject, suite, decision, warnings=warnings)
    try:
        with suppress(InputError):  # a damaged version only costs the report its comparison
            if before:
                old = open_plain(before.folder, counted_by=before)
                earlier = Subject.of_version(before, old, before.metrics)
                return render(replace(alone, earlier=earlier, comparison=scored.comparison))
        return render(alone)
    except (OSError, WordkilnError):  # the vectors are read while the page is made
        raise
    except Exception as error:  # the model is worth more than its report
        log.warning("the version has no report: %r", error)
        return None

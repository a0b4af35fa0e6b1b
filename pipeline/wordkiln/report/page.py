"""Gathers the content of the report, and renders it."""

import logging
import shlex
from typing import Any, NamedTuple

from markupsafe import Markup

from wordkiln.config.settings import Settings
from wordkiln.evaluation.bias import Bias
from wordkiln.evaluation.suite import KINDS
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest
from wordkiln.release import __version__
from wordkiln.report import changes
from wordkiln.report.charts import loss_curve, word_map
from wordkiln.report.examples import labelled_rows, removed_documents
from wordkiln.report.header import Header, Verdict, render_header
from wordkiln.report.lookup import NameOf, lookup_data, name_lookup
from wordkiln.report.subject import Origin, Report
from wordkiln.report.templating import templates
from wordkiln.report.verdict import score_rows, verdict_on
from wordkiln.vectors.embeddings import Embeddings, assemble, matrix_of
from wordkiln.vectors.lexicon import Lexicon

log = logging.getLogger(__name__)

_OF_BIAS = ("weat", "bias")
_FREQUENT = 20_000  # the words of the map and of the built-in test of bias
# For vectors of English that come with no evaluation set.
_GENDER = (
    "she he, her his, woman man, women men, mother father, daughter son, girl boy, sister brother"
)
_GENDERED = (
    "herself himself hers him female male females males wife husband wives husbands queen king "
    "princess prince lady lord mrs mr miss sir girls boys daughters sons sisters brothers mothers "
    "fathers aunt uncle niece nephew grandmother grandfather actress empress emperor goddess widow"
)


class Setting(NamedTuple):
    name: str
    value: Any  # as the run used it
    given: Any
    follows_data: bool
    is_notable: bool


def render(report: Report) -> str:
    content = _describe(report)
    top = render_header(content.pop("header"), report.decision.state if report.decision else None)
    return templates().get_template("page.html").render(content, top=Markup(top))


def _describe(report: Report) -> dict[str, Any]:
    """Return the value of each variable of the templates."""
    subject = report.subject
    earlier = report.earlier
    origin = subject.origin
    before = earlier and earlier.origin
    has_items = report.suite.item_names or (origin and origin.settings.get("input.group_by"))
    unit = "item" if has_items else "word"
    scores = list(score_rows(report, [kind for kind in KINDS if kind not in _OF_BIAS]))
    losses = changes.notable_losses(earlier, subject, unit) if earlier else []
    name_of = name_lookup(report.suite.item_names)
    labelled = labelled_rows(report)
    removed = removed_documents(origin) if origin else []
    holds_texts = any(each.errors for each in labelled) or any(each.excerpts for each in removed)
    content = {
        "header": _header(report, verdict_on(report, scores, losses), holds_texts),
        "subject": subject,
        "earlier": earlier,
        "decision": report.decision,
        "warnings": [*dict.fromkeys([*(origin.warnings if origin else ()), *report.warnings])],
        "unit": unit,
        "name_of": name_of,
        "scores": scores,
        "earlier_scores": report.comparison.own[0] if report.comparison else {},
        "labelled": labelled,
        "removed": removed,
        "training": origin and _training(origin),
        "settings": origin and _settings(origin),
        "changed_settings": origin and before and changes.changed_settings(before, origin),
        "changed_files": origin and before and changes.changed_files(before, origin),
    }
    # A classifier's word vectors mean nothing but their labels.
    return content | ({"lookup": None} if subject.labels else _of_word_vectors(report, name_of))


def _header(report: Report, verdict: Verdict | None, holds_texts: bool) -> Header:
    origin = report.subject.origin
    output = origin and origin.output
    return Header(
        name=output.name if output else report.subject.name,
        kind=origin.settings["model.kind"] if origin else None,
        version=report.subject.name if origin else None,
        earlier=report.earlier.name if report.earlier else None,
        status_command=f"wordkiln status {shlex.quote(str(output))}" if output else None,
        release=__version__,
        verdict=verdict,
        holds_texts=holds_texts,
    )


def _of_word_vectors(report: Report, name_of: NameOf) -> dict[str, Any]:
    subject = report.subject
    suite = report.suite
    lookup = lookup_data(subject, name_of)
    if suite.item_names and not lookup["names"]:
        log.warning("no id in %s is in the vocabulary", suite.settings.item_names)
    tested = VectorsUnderTest(_frequent(subject.vectors), suite.settings)
    biases, earlier_biases = _biases(report, tested)
    return {
        "lookup": lookup,
        "known_words": set(lookup["words"]),
        "map": word_map(tested, suite),
        "drift": report.earlier and changes.drift(report.earlier.vectors, subject.vectors),
        "bias_scores": list(score_rows(report, _OF_BIAS)),
        "biases": {name: test for name, test in biases.items() if test["direct"] is not None},
        "earlier_biases": earlier_biases,
    }


def _frequent(vectors: Embeddings) -> Embeddings:
    return assemble(Lexicon(vectors.words[:_FREQUENT]), matrix_of(vectors)[:_FREQUENT])


def _biases(report: Report, tested: VectorsUnderTest) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the tests of direct bias, now and before. Without any, a built-in one is used."""
    if given := report.subject.metrics.get("bias"):
        return given, report.comparison.own[0]["bias"] if report.comparison else {}
    gender = Bias([pair.split() for pair in _GENDER.split(",")], exempt=_GENDERED.split())
    now = gender.score(tested)
    if not report.earlier or now["direct"] is None:
        return {"gender": now}, {}
    old = VectorsUnderTest(_frequent(report.earlier.vectors), tested.settings)
    return {"gender": now}, {"gender": gender.score(old)}


def _training(origin: Origin) -> dict[str, Any]:
    stages = origin.lineage.stages
    return {
        "seconds": {name: one.seconds for name, one in stages.items() if one.seconds is not None},
        "curve": loss_curve(stages["train"].losses),
        "losses": stages["train"].losses,
    }


def _settings(origin: Origin) -> list[Setting]:
    sections = Settings().sections()
    usual = {f"{name}.{key}": value for name in sections for key, value in sections[name].items()}
    lineage = origin.lineage
    settings = []
    for name, value in origin.settings.items():
        given = origin.given.get(name)
        follows_data = name in lineage.chosen or (given is None and value is not None)
        # This package does not know the models' own keys.
        is_set = name in lineage.non_default or given != usual.get(name, given)
        is_notable = is_set or follows_data or value != given
        settings.append(Setting(name, value, given, follows_data, is_notable))
    return settings

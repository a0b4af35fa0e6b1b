"""The content of the report, as plain values for the templates."""

import logging
from typing import Any

import numpy as np

from wordkiln.config.settings import Settings
from wordkiln.evaluation.bias import Bias, known_pairs
from wordkiln.evaluation.suite import KINDS, Suite
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest
from wordkiln.report import changes
from wordkiln.report.charts import loss_curve, word_map
from wordkiln.report.lookup import CANDIDATES, lookup_data, name_lookup
from wordkiln.report.scores import score_rows
from wordkiln.report.subject import Origin, Report
from wordkiln.report.verdict import verdict_on
from wordkiln.vectors.word_vectors import WordVectors

log = logging.getLogger(__name__)

_ARROWS, _FEWEST_ARROWS, _WORDS_WITHOUT_ARROWS, _NAMED_ITEMS = 9, 3, 24, 14
_OF_BIAS = ("weat", "bias")
# For vectors of English that come with no evaluation set.
_CAPITALS = (
    "france paris germany berlin italy rome spain madrid russia moscow japan tokyo china beijing "
    "greece athens poland warsaw egypt cairo england london cuba havana"
)
_GENDER = "she he her his woman man women men mother father daughter son girl boy sister brother"
_GENDERED = (
    "herself himself hers him female male females males wife husband wives husbands queen king "
    "princess prince lady lord mrs mr miss sir girls boys daughters sons sisters brothers mothers "
    "fathers aunt uncle niece nephew grandmother grandfather actress empress emperor goddess widow"
)


def describe(report: Report) -> dict[str, Any]:
    subject, earlier, suite = report.subject, report.earlier, report.suite
    vectors, metrics, origin = subject.vectors, subject.metrics, subject.origin
    frequent = WordVectors(vectors.words[:CANDIDATES], vectors.vectors[:CANDIDATES])
    tested, name_of = VectorsUnderTest(frequent, suite.settings), name_lookup(suite.item_names)
    lookup = lookup_data(subject, frequent, name_of)
    if suite.item_names and not lookup["names"]:
        log.warning("no id in %s is in the vocabulary", suite.settings.item_names)
    gender = Bias(_pairs(_GENDER), exempt=_GENDERED.split())
    bias = metrics.get("bias") or {"gender": gender.score(tested)}
    scores = list(score_rows(report, [kind for kind in KINDS if kind not in _OF_BIAS]))
    has_items = suite.item_names or (origin and origin.settings.get("input.group_by"))
    before = earlier and earlier.origin
    return {
        "subject": subject,
        "earlier": earlier,
        "decision": report.decision,
        "verdict": verdict_on(report, scores),
        "unit": "item" if has_items else "word",
        "name_of": name_of,
        "has_neighbours": set(lookup["words"][: len(lookup["near"])]),
        "scores": scores,
        "bias_scores": list(score_rows(report, _OF_BIAS)),
        "biases": {name: each for name, each in bias.items() if each["direct"] is not None},
        "lookup": lookup,
        "map": _map(tested, suite),
        "training": origin and _training(origin),
        "settings": origin and _settings(origin),
        "changed_settings": origin and before and changes.changed_settings(before, origin),
        "changed_files": origin and before and changes.changed_files(before, origin),
        "drift": earlier and changes.drift(earlier.vectors, vectors),
    }


def _map(tested: VectorsUnderTest, suite: Suite) -> dict[str, Any]:
    relations = {"country → capital": _pairs(_CAPITALS)}
    for test in suite.tests["analogies"].values():
        for name, questions in getattr(test, "sections", {}).items():
            pairs = dict.fromkeys(pair for question in questions for pair in question)
            relations[name] = [[word, answers[0]] for word, answers in pairs if answers]
    for name, listed in relations.items():
        if len(rows := known_pairs(tested, listed)[:_ARROWS]) >= _FEWEST_ARROWS:
            title, chosen = name, rows.ravel()
            break
    else:
        most = _NAMED_ITEMS if suite.item_names else _WORDS_WITHOUT_ARROWS
        title, chosen = "", np.arange(min(len(tested.record), most))
    points = word_map([tested.record.words[row] for row in chosen.tolist()], tested.unit(chosen))
    arrows = list(zip(points[::2], points[1::2], strict=True)) if title else []
    return {"relation": title, "points": points, "arrows": arrows}


def _training(origin: Origin) -> dict[str, Any]:
    stages = origin.lineage.stages
    return {
        "seconds": {name: one.seconds for name, one in stages.items() if one.seconds is not None},
        "curve": loss_curve(stages["train"].losses),
        "losses": stages["train"].losses,
    }


def _settings(origin: Origin) -> list[tuple[str, Any, bool]]:
    """Each setting, and whether it differs from its default."""
    sections = Settings().sections()
    usual = {f"{name}.{key}": value for name in sections for key, value in sections[name].items()}
    non_default = origin.lineage.non_default  # this package does not know the models' own keys
    return [
        (name, value, name in non_default or value != usual.get(name, value))
        for name, value in origin.settings.items()
    ]


def _pairs(words: str) -> list[list[str]]:
    listed = words.split()
    return [listed[at : at + 2] for at in range(0, len(listed), 2)]

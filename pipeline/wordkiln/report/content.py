"""The content of the report, as plain values for the template."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wordkiln.config.settings import Settings
from wordkiln.evaluation.bias import Bias, known_pairs
from wordkiln.evaluation.change import find_movers, measure_change, vocabulary_change
from wordkiln.evaluation.score_captions import are_comparable, lines_of
from wordkiln.evaluation.suite import KINDS, Suite
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest
from wordkiln.registry.versions import Lineage
from wordkiln.report.charts import loss_curve, word_map
from wordkiln.storage.manifest import CorpusStatistics
from wordkiln.vectors.neighbours import nearest_rows
from wordkiln.vectors.word_vectors import AnyVectors, WordVectors

_LOOKED_UP, _CANDIDATES, _NEIGHBOURS = 2000, 20_000, 8
_WIDEST = 2048  # dimensions; measuring drift takes time cubic in this
_ARROWS, _FEWEST_ARROWS, _WORDS_WITHOUT_ARROWS = 9, 3, 30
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


@dataclass(frozen=True)
class Origin:
    """How a version was made."""

    settings: Mapping[str, Any]
    statistics: CorpusStatistics
    lineage: Lineage


@dataclass(frozen=True)
class Earlier:
    """The vectors that the report compares with."""

    name: str
    vectors: AnyVectors
    metrics: Mapping[str, Any]


def describe(
    vectors: AnyVectors,
    metrics: Mapping[str, Any],
    suite: Suite,
    origin: Origin | None,
    earlier: Earlier | None,
) -> dict[str, Any]:
    frequent = WordVectors(vectors.words[:_CANDIDATES], vectors.vectors[:_CANDIDATES])
    tested, before = VectorsUnderTest(frequent, suite.settings), earlier.metrics if earlier else {}
    gender = Bias(_pairs(_GENDER), exempt=_GENDERED.split())
    bias = metrics.get("bias") or {"gender": gender.score(tested)}
    kinds = [kind for kind in KINDS if kind not in ("weat", "bias")]
    content = {
        "size": vectors.vectors.shape,
        "held_out": metrics.get("held_out"),
        "scores": list(_scores(metrics, before, kinds)),
        "weats": list(_scores(metrics, before, ["weat"])),
        "sections": {name: each["sections"] for name, each in metrics.get("analogies", {}).items()},
        "biases": {name: each for name, each in bias.items() if each["direct"] is not None},
        "lookup": _lookup(tested),
        "map": _map(tested, suite),
        "origin": origin and _origin(origin),
        "drift": None,
    }
    if earlier and max(vectors.dim, earlier.vectors.dim) <= _WIDEST:
        content["drift"] = {
            "name": earlier.name,
            "change": measure_change(vectors, earlier.vectors),
            "vocabulary": vocabulary_change(earlier.vectors, vectors, 12),
            "movers": find_movers(earlier.vectors, vectors, 6),
        }
    return content


def _scores(
    metrics: Mapping[str, Any], before: Mapping[str, Any], kinds: Sequence[str]
) -> Iterator[dict[str, Any]]:
    for kind in kinds:
        for name, score in metrics.get(kind, {}).items():
            other = before.get(kind, {}).get(name, {})
            title = score.get("title") or name
            earlier = lines_of(kind, title, other) if are_comparable(score, other) else []
            values = {line.label: line.value for line in earlier}
            for line in lines_of(kind, title, score):
                yield line._asdict() | {"name": line.label, "before": values.get(line.label)}


def _lookup(tested: VectorsUnderTest) -> dict[str, Any]:
    """Neighbours as indices into `words`, because not every word is a safe JavaScript key."""
    size, vectors = len(tested.record), tested.record.vectors
    if size < 2:
        return {"words": tested.record.words, "near": [[]], "cosines": [[]], "samples": []}
    asked = min(size, _LOOKED_UP)
    rows, cosines = nearest_rows(vectors, slice(asked), min(_NEIGHBOURS, size - 1))
    used, near = np.unique(np.column_stack([np.arange(asked), rows]), return_inverse=True)
    return {
        "words": [tested.record.words[row] for row in used],
        "near": near.reshape(asked, -1)[:, 1:].tolist(),
        "cosines": cosines.astype(np.float64).round(2).tolist(),
        "samples": np.unique(np.geomspace(1 + asked // 16, asked, 6).astype(int) - 1).tolist(),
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
        title, chosen = "", np.arange(min(len(tested.record), _WORDS_WITHOUT_ARROWS))
    points = word_map([tested.record.words[row] for row in chosen.tolist()], tested.unit(chosen))
    arrows = list(zip(points[::2], points[1::2], strict=True)) if title else []
    return {"relation": title, "points": points, "arrows": arrows}


def _origin(origin: Origin) -> dict[str, Any]:
    usual, stages = Settings().sections(), origin.lineage.stages
    non_default = origin.lineage.non_default  # this package does not know the models' own keys
    settings = [
        (name, value, name in non_default or value != usual[section].get(key, value))
        for section, values in origin.settings.items()
        if section in usual
        for key, value in values.items()
        for name in [f"{section}.{key}"]
    ]
    return {
        "kind": origin.settings["model"]["kind"],
        "settings": settings,
        "statistics": origin.statistics,
        "files": len(origin.lineage.corpus),
        "seconds": {name: one.seconds for name, one in stages.items() if one.seconds is not None},
        "curve": loss_curve(stages["train"].losses),
        "losses": stages["train"].losses,
        "start": stages["train"].basis,
    }


def _pairs(words: str) -> list[list[str]]:
    listed = words.split()
    return [listed[at : at + 2] for at in range(0, len(listed), 2)]

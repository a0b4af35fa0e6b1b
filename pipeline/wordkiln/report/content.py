"""The content of the report, as plain values for the templates."""

import logging
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wordkiln.arrays import Doubles, Floats
from wordkiln.config.settings import Settings
from wordkiln.evaluation.bias import Bias, known_pairs
from wordkiln.evaluation.change import find_movers, measure_change, vocabulary_change
from wordkiln.evaluation.suite import KINDS, Suite
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, fold
from wordkiln.report.subject import Origin, Report, Subject
from wordkiln.report.verdict import score_rows, verdict_on
from wordkiln.vectors.embeddings import (
    Embeddings,
    assemble,
    lexicon_of,
)
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import nearest_rows

log = logging.getLogger(__name__)

_ARROWS = 9
_FEWEST_ARROWS = 3
_WORDS_WITHOUT_ARROWS = 24
_NAMED_ITEMS = 14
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
_WIDEST = 2048  # dimensions; measuring drift takes time cubic in this
_WORDS_SHOWN = 12
_MOVERS = 6
_CANDIDATES = 20_000  # neighbours come from this many words
_LOOKED_UP = 2000
_NEIGHBOURS = 8
_SAMPLES = 6
_SPELLED = 200_000  # the page tells a rare word from an unknown one among this many

NameOf = Callable[[str], str | None]
_MOST_POINTS = 400
_LEVELS = 4
_MARKS = 5


def describe(report: Report) -> dict[str, Any]:
    """Return the value of each variable of the templates."""
    subject = report.subject
    earlier = report.earlier
    suite = report.suite
    vectors = subject.vectors
    origin = subject.origin
    frequent = assemble(Lexicon(vectors.words[:_CANDIDATES]), vectors.vectors[:_CANDIDATES])
    tested = VectorsUnderTest(frequent, suite.settings)
    name_of = _name_lookup(suite.item_names)
    lookup = _lookup_data(subject, frequent, name_of)
    if suite.item_names and not lookup["names"]:
        log.warning("no id in %s is in the vocabulary", suite.settings.item_names)
    gender = Bias(_pairs(_GENDER), exempt=_GENDERED.split())
    bias = subject.metrics.get("bias") or {"gender": gender.score(tested)}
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
        "biases": {name: test for name, test in bias.items() if test["direct"] is not None},
        "lookup": lookup,
        "map": _map(tested, suite),
        "training": origin and _training(origin),
        "settings": origin and _settings(origin),
        "changed_settings": origin and before and _changed_settings(before, origin),
        "changed_files": origin and before and _changed_files(before, origin),
        "drift": earlier and _drift(earlier.vectors, vectors),
    }


def _map(tested: VectorsUnderTest, suite: Suite) -> dict[str, Any]:
    relations = {"country → capital": _pairs(_CAPITALS)}
    for test in suite.tests["analogies"].values():
        for name, questions in getattr(test, "sections", {}).items():
            pairs = dict.fromkeys(pair for question in questions for pair in question)
            relations[name] = [[word, answers[0]] for word, answers in pairs if answers]
    for name, listed in relations.items():
        if len(rows := known_pairs(tested, listed)[:_ARROWS]) >= _FEWEST_ARROWS:
            title = name
            chosen = rows.ravel()
            break
    else:
        most = _NAMED_ITEMS if suite.item_names else _WORDS_WITHOUT_ARROWS
        title = ""
        chosen = np.arange(min(len(tested.vectors), most))
    points = _word_map([tested.vectors.words[row] for row in chosen.tolist()], tested.unit(chosen))
    arrows = list(zip(points[::2], points[1::2], strict=True)) if title else []
    return {"relation": title, "points": points, "arrows": arrows}


def _training(origin: Origin) -> dict[str, Any]:
    stages = origin.lineage.stages
    return {
        "seconds": {name: one.seconds for name, one in stages.items() if one.seconds is not None},
        "curve": _loss_curve(stages["train"].losses),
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


def _changed_settings(old: Origin, new: Origin) -> list[tuple[str, Any, Any]]:
    """List the changed settings. One that a side lacks belongs to another model or release."""
    return [
        (name, old.settings[name], value)
        for name, value in new.settings.items()
        if old.settings.get(name, value) != value
    ]


def _changed_files(old: Origin, new: Origin) -> dict[str, list[str]]:
    changes = new.lineage.listing.changes_since(old.lineage.listing)
    return {how: changes[how] for how in ("added", "changed", "removed") if changes[how]}


def _drift(old: Embeddings, new: Embeddings) -> dict[str, Any] | None:
    if max(old.dim, new.dim) > _WIDEST:
        return None
    return {
        "change": measure_change(new, old),
        "vocabulary": vocabulary_change(old, new, _WORDS_SHOWN),
        "movers": find_movers(old, new, _MOVERS),
    }


def _name_lookup(names: Mapping[str, str]) -> NameOf:
    """Find items' names by their ids, whose case the tokenizer may have changed."""
    folded = {fold(item): name for item, name in reversed([*names.items()])}
    return lambda word: (names.get(word) or folded.get(fold(word))) if names else None


def _lookup_data(subject: Subject, frequent: Embeddings, name_of: NameOf) -> dict[str, Any]:
    """Return the search box's data. It names words by row, as not each is a safe JavaScript key."""
    asked = min(len(frequent), _LOOKED_UP)
    count = min(_NEIGHBOURS, len(frequent) - 1)
    rows = np.zeros((asked, 0), np.int64)
    cosines = np.zeros((asked, 0), np.float32)
    if count:
        rows, cosines = nearest_rows(frequent.vectors, np.arange(asked), count)
    names = list(map(name_of, frequent.words))
    samples = np.geomspace(1 + asked // 16, asked, _SAMPLES)
    return {
        "words": list(subject.vectors.words[:_SPELLED]),
        "size": len(subject.vectors),
        "is_by_frequency": lexicon_of(subject.vectors).is_by_frequency,
        "names": names if any(names) else [],
        "near": rows.tolist(),
        "cosines": cosines.astype(np.float64).round(2).tolist(),
        "samples": np.unique(samples.astype(int) - 1).tolist() if count else [],
        "command": f"wordkiln neighbors {shlex.quote(subject.address)}",
    }


def _loss_curve(losses: Sequence[float | None]) -> dict[str, Any] | None:
    """Return the curve's coordinates as percentages, so that the chart's text keeps its size."""
    known = [(number, loss) for number, loss in enumerate(losses, 1) if loss is not None]
    if len(known) < 2:
        return None
    rounds, values = np.array(known[:: -(-len(known) // _MOST_POINTS)]).T
    xs = _scale(rounds, 0, 100)
    ys = _scale(values, 100, 0)
    levels = np.unique(np.linspace(values.min(), values.max(), _LEVELS))
    marks = np.unique(np.linspace(0, len(rounds) - 1, _MARKS).round().astype(int))
    return {
        "points": list(zip(xs, ys, strict=True)),
        "levels": list(zip(_scale(levels, 100, 0), levels.tolist(), strict=True)),
        "rounds": [(xs[at], int(rounds[at])) for at in marks],
    }


def _word_map(words: Sequence[str], unit: Floats) -> list[dict[str, Any]]:
    """The words on their first two principal components. The page's script places the labels."""
    centred = unit - unit.mean(axis=0)
    flat = np.pad(centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T, ((0, 0), (0, 1)))
    places = zip(words, _scale(flat[:, 0], 12, 88), _scale(flat[:, 1], 94, 6), strict=True)
    return [{"word": word, "x": x, "y": y} for word, x, y in places]


def _scale(values: Doubles, start: float, end: float) -> list[float]:
    extent = np.ptp(values)
    shares = (values - values.min()) / extent if extent else np.full(len(values), 0.5)
    return [round(float(start + share * (end - start)), 2) for share in shares]

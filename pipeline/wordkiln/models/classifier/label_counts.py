"""Counts the labels of a corpus, refuses useless ones, and chooses the loss that suits them."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wordkiln.arrays import Doubles
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.labelled import LIST_SEPARATORS, cells_of_row, split_cell
from wordkiln.corpus.stages.token_files import TokenFile
from wordkiln.corpus.stages.word_counts import group_files
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.models.classifier.label_set import LabelSet
from wordkiln.models.classifier.settings import BALANCED, ClassifierSettings, weights_by_label

log = logging.getLogger(__name__)

MOST_LABELS = 500_000
MOST_LABELS_SCORED_SINGLY = 5000  # a step scores each label, unless they are in a tree
_MOST_LONE_LABELS = 0.9  # the share of all uses that are a label's only one
_MOST_ROWS_WITH_SEVERAL = 0.02  # a few are more likely slips than the nature of the task
_CHECK_COLUMN = "check input.label_column"


@dataclass
class _Tally:
    """A cell is one label as it is written, or several with separators between them."""

    rows: int = 0
    weight: float = 0.0
    rows_with_several: int = 0
    rows_by_cell: Counter[str] = field(default_factory=Counter)
    weight_by_cell: Counter[str] = field(default_factory=Counter)

    def add(self, other: "_Tally") -> None:
        self.rows += other.rows
        self.weight += other.weight
        self.rows_with_several += other.rows_with_several
        self.rows_by_cell.update(other.rows_by_cell)
        self.weight_by_cell.update(other.weight_by_cell)
        if len(self.rows_by_cell) > MOST_LABELS:
            raise InputError(f"the rows have over {MOST_LABELS:,} labels", _CHECK_COLUMN)


@dataclass(frozen=True)
class CountedLabels:
    labels: LabelSet
    separators: str  # that stand between the labels of one cell
    factors: Sequence[float]  # by label, on the weights of its rows. Their mean weight is then 1


def count_labels(
    engine: Engine, files: Sequence[TokenFile], settings: ClassifierSettings, source: InputSettings
) -> CountedLabels:
    tally = _Tally()
    for of_group in engine.map(_tally_files, group_files(engine, files)):
        tally.add(of_group)
    marks = "" if source.exact_ids else LIST_SEPARATORS
    separators = "".join(mark for mark in marks if _separates(mark, tally.rows_by_cell))
    if separators:
        log.info("labels: %r separates several labels in a cell", separators)

    counts = Counter[str]()
    weights = Counter[str]()
    for cell, rows in sorted(tally.rows_by_cell.items()):
        names = split_cell(cell, separators)
        counts.update(dict.fromkeys(names, rows))
        weights.update(dict.fromkeys(names, tally.weight_by_cell[cell]))
        tally.rows_with_several += rows * (len(names) > 1)
    _require_useful(counts, tally.rows, source.name)

    names = sorted(counts, key=lambda name: (-counts[name], name))
    of_labels = np.array([weights[name] for name in names], np.float64)
    factors = _class_weights(settings, names, of_labels)
    factors *= tally.rows / tally.weight / np.average(factors, weights=of_labels)
    labels = LabelSet(
        names=names,
        counts=np.array([counts[name] for name in names]),
        shares=(of_labels * factors / tally.rows).round(9),
        loss=settings.loss or _usual_loss(len(names), tally.rows_with_several / tally.rows),
    )
    return CountedLabels(labels, separators, factors.tolist())


def _tally_files(files: Sequence[TokenFile]) -> _Tally:
    tally = _Tally()
    for file in files:
        tally.add(_tally_file(file))
    return tally


def _tally_file(file: TokenFile) -> _Tally:
    rows = file.read_columns("labels", "weight")
    totals = rows.group_by("labels", use_threads=False).aggregate(
        [("weight", "count"), ("weight", "sum")]
    )
    tally = _Tally()
    for written, count, weight in zip(*totals.to_pydict().values(), strict=True):
        cells = cells_of_row(written)
        tally.rows += count
        tally.weight += weight
        tally.rows_with_several += count * (len(cells) > 1)
        tally.rows_by_cell.update(dict.fromkeys(cells, count))
        tally.weight_by_cell.update(dict.fromkeys(cells, weight))
    return tally


def _separates(mark: str, rows_by_cell: Counter[str]) -> bool:
    """`3,7` is two labels if `3` and `7` also stand alone. `Food, Drink` is usually one."""
    votes = 0
    for cell, rows in rows_by_cell.items():
        if mark in cell:
            are_labels = all(part in rows_by_cell for part in split_cell(cell, mark))
            votes += rows if are_labels else -rows
    return votes > 0


def _require_useful(counts: Counter[str], rows: int, corpus: str) -> None:
    shown = ", ".join(f"{name!r:.40}" for name, _ in counts.most_common(3))
    if min(counts.values()) == rows:
        same = f"the labels {shown}" if len(counts) > 1 else f"the label {shown}"
        cause = f"every row of {corpus} has {same}, so there is nothing to tell apart"
        raise InputError(cause, f"give rows of at least two labels, or {_CHECK_COLUMN}")
    if sum(count == 1 for count in counts.values()) > _MOST_LONE_LABELS * counts.total():
        raise InputError(
            f"{corpus} has {len(counts):,} labels in {rows:,} rows, such as {shown}: nearly every "
            "row has a different one",
            f"give several rows of each label, or {_CHECK_COLUMN}",
        )


def _class_weights(settings: ClassifierSettings, names: Sequence[str], weights: Doubles) -> Doubles:
    if settings.class_weights == (BALANCED,):
        return 1 / weights
    given = weights_by_label(settings.class_weights)
    if unknown := sorted(given.keys() - set(names)):
        cause = f"model.class_weights names {unknown[0]!r:.40}, which no row has"
        raise InputError(cause, f"the labels are {', '.join(names):.300}")
    return np.array([given.get(name, 1.0) for name in names])


def _usual_loss(labels: int, share_with_several: float) -> str:
    if labels > MOST_LABELS_SCORED_SINGLY:
        return "hierarchical"
    return "one_vs_all" if share_with_several > _MOST_ROWS_WITH_SEVERAL else "softmax"

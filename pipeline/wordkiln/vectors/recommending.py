"""Ranks the items for histories, from a model's `Predictor` and what else its data showed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from wordkiln.arrays import Doubles, Floats
from wordkiln.errors import InputError, UnknownWordError
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import Filter, rank, rank_scores
from wordkiln.vectors.prediction import ItemPredictor, Predictor
from wordkiln.vectors.queries import as_sentences, item_names
from wordkiln.vectors.revisits import Revisits, Visits

DECAY = 0.4  # better than the last item alone on orders and on ratings; see the benchmarks

# A model is too sure of its first choices. Its scores times this predict held-out items better.
_CONFIDENCE = 0.7
# Most pairs in a large basket are chance, which dilutes what a model learns from the others.
_SHARPNESS_FOR_BASKETS = 2
_SCORES_AT_ONCE = 1 << 22
_FEWEST_QUERIES_AT_ONCE = 8


@dataclass(frozen=True)
class Preferences:
    """The options of `recommend`. None stands for what suits the model."""

    decay: float | None = None
    repeats: bool | None = None

    def __post_init__(self) -> None:
        decay = self.decay
        if decay is not None and not (isinstance(decay, Real) and 0 <= decay <= 1):
            raise InputError(f"decay should be a number from 0 to 1, not {decay!r:.40}")
        if not isinstance(self.repeats, bool | np.bool_ | None):
            raise InputError(f"repeats should be True, False or None, not {self.repeats!r:.40}")


def read_history(
    items: Any, lexicon: Lexicon, predictor: Predictor, preferences: Preferences
) -> tuple[Sentences, Doubles | None]:
    """Return the known items as one history, with their weights if the caller gave any."""
    _refuse_series_of_weights(items)
    weights = None
    if isinstance(items, Mapping):
        _require_weights(items, predictor, preferences)
        weights = np.array([*items.values()], np.float64)
    if not (names := item_names(items)):
        raise InputError("there is no item to recommend for", "`words` lists the most popular")
    rows = lexicon.item_rows(names)
    is_known = (rows >= 0) & (rows < len(predictor.outputs))
    if not is_known.any():
        if rows[-1] >= 0:
            raise UnknownWordError(f"{names[-1]!r} has only a pretrained vector")
        raise lexicon.unknown_word(names[-1])
    if weights is not None:
        is_known &= weights > 0
        if not is_known.any():
            raise InputError("every known item has the weight 0")
        # Two spellings of an id may name one item.
        distinct, which = np.unique(rows[is_known], return_inverse=True)
        summed = np.bincount(which, weights[is_known] / weights[is_known].max())
        return as_sentences([distinct.tolist()]), summed.astype(np.float64)
    return as_sentences([rows[is_known].tolist()]), None


def _refuse_series_of_weights(items: Any) -> None:
    """The numbers of a pandas Series would be taken for ids."""
    named_by = getattr(getattr(items, "index", None), "inferred_type", None)
    is_numeric = named_by and items.dtype.kind in "iuf"
    if is_numeric and (named_by == "string" or items.name in ("count", "proportion")):
        raise InputError("give this Series as .to_dict() if it has weights, or else as .tolist()")


def _require_weights(
    items: Mapping[Any, Any], predictor: Predictor, preferences: Preferences
) -> None:
    if not isinstance(predictor, ItemPredictor):
        raise InputError("this model reads a history in order, without weights", "give a list")
    if preferences.decay is not None:
        raise InputError("the items have weights of their own", "leave out decay")
    for item, weight in items.items():
        if not (isinstance(weight, Real | Decimal) and 0 <= float(weight) < math.inf):
            raise InputError(f"the weight of {item!r:.40} should be 0 or more, not {weight!r:.40}")


@dataclass(frozen=True)
class Recommender:
    predictor: Predictor
    revisits: Revisits | None  # None if no item came again in training
    reads_baskets: bool  # the model was trained on sets of items, whose order means nothing

    @staticmethod
    def of(predictor: Predictor, revisits: Revisits | None, reads_baskets: bool) -> "Recommender":
        if reads_baskets and isinstance(predictor, ItemPredictor):
            predictor = replace(predictor, sharpness=_SHARPNESS_FOR_BASKETS)
        return Recommender(predictor, revisits, reads_baskets)

    def recommend(
        self,
        histories: Sentences,
        topn: int,
        allowed: Filter,
        preferences: Preferences,
        weights: Doubles | None = None,
        queries: Floats | None = None,
    ) -> tuple[Sentences, Floats]:
        """Return each history's best items, and all their scores. No history is empty.

        Args:
            weights: Of each item, if there is one history. By default they decay with its age.
            queries: Those of the histories, if the caller has them already.
        """
        given = weights
        if weights is None:
            usual = 1 if self.reads_baskets else DECAY
            decay = usual if preferences.decay is None else preferences.decay
            ages = np.repeat(histories.offsets[1:], histories.lengths) - np.arange(
                len(histories.words)
            )
            weights = float(decay) ** (ages - 1)
        revisits = None if self.reads_baskets or preferences.repeats is False else self.revisits
        left_out = histories
        if revisits or preferences.repeats:
            left_out = Sentences(np.zeros_like(histories.offsets), histories.words[:0])
        outputs = self.predictor.outputs
        if queries is None:
            queries = self.predictor.queries(histories, weights)
        if not (revisits or self.reads_baskets):
            return rank(queries, outputs, topn, left_out, allowed)

        def scores_of(run: slice) -> Floats:
            own = histories.cut_out(run)
            if revisits:
                return _with_revisits(queries[run] @ outputs.T, Visits.of(own), revisits, given)
            return self._completions(own, weights[histories.offsets[run.start] :][: len(own.words)])

        return rank_scores(scores_of, self._at_once, len(outputs), topn, left_out, allowed)

    @property
    def _at_once(self) -> int:
        return max(_FEWEST_QUERIES_AT_ONCE, _SCORES_AT_ONCE // len(self.predictor.outputs))

    def _completions(self, baskets: Sentences, weights: Doubles) -> Floats:
        """Return ln of the mean of P(b | a) over the items a of each basket.

        A basket serves several needs, and what completes it goes with one of them. The mean of the
        logarithms would ask for an item that goes with all, and only popular ones do.
        """
        from scipy.sparse import csr_array  # imported late because it is slow

        outputs = self.predictor.outputs
        items, which = np.unique(baskets.words, return_inverse=True)
        keys = baskets.owners * len(items) + which
        is_last_copy = np.zeros(len(keys), np.bool_)
        is_last_copy[len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]] = True
        weights = weights * is_last_copy
        totals = np.repeat(np.add.reduceat(weights, baskets.offsets[:-1]), baskets.lengths)
        shape = (len(baskets.lengths), len(items))
        shares = csr_array(((weights / totals).astype(np.float32), which, baskets.offsets), shape)
        means = np.zeros((shape[0], len(outputs)), np.float32)
        for start in range(0, len(items), self._at_once):
            some = items[start : start + self._at_once]
            scores = self.predictor.queries(Sentences.singly(some), np.ones(len(some))) @ outputs.T
            scores[np.arange(len(some)), some] = -np.inf
            scores -= _log_totals(scores)[:, None]
            means += shares[:, start : start + len(some)] @ np.exp(scores, out=scores)
        return np.log(np.maximum(means, np.finfo(np.float32).tiny))


def _with_revisits(
    scores: Floats, visits: Visits, revisits: Revisits, weights: Doubles | None
) -> Floats:
    """Give each item of a history the score at which it has its odds against all the new items."""
    owners = visits.items.owners
    scores[owners, visits.items.words] = -np.inf
    of_new_items = _log_totals(scores * np.float32(_CONFIDENCE))
    odds = revisits.log_odds(visits)
    if weights is not None:  # they say nothing of recency, and so divide the total among them
        of_items = weights[::-1]
        odds = np.logaddexp.reduce(odds) + np.log(of_items / of_items.sum())
    scores[owners, visits.items.words] = (odds + of_new_items[owners]) / _CONFIDENCE
    return scores


def _log_totals(scores: Floats) -> Floats:
    """Return ln Σ exp(score) of each row, or 0 if all its scores are -inf."""
    highest = np.nan_to_num(scores.max(axis=1), neginf=0)
    shifted = scores - highest[:, None]
    return np.asarray(highest + np.log(np.maximum(np.exp(shifted, out=shifted).sum(axis=1), 1)))

"""A classifier's version has word vectors like any other, and can be scored on labelled texts."""

from functools import partial

from wordkiln.text.analyser import Analyser
from wordkiln.vectors.serving import LabelScorer, SavedModel, Serving


def serve(model: SavedModel) -> Serving:
    return Serving(read_classifier=partial(_read, model))


def _read(model: SavedModel, analyser: Analyser) -> LabelScorer:
    from wordkiln.models.classifier.saved import open_scorer  # it imports Numba

    return open_scorer(model, analyser)

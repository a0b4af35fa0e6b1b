"""Recommends with the input and output rows of skip-gram, CBOW and fastText.

Negative sampling learns the log odds against its noise, so its prior is the log of the noise
distribution. The exact softmax needs no prior.
"""

from functools import partial

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.vectors.prediction import ItemPredictor, item_rows
from wordkiln.vectors.serving import SavedModel, Serving
from wordkiln.vectors.subwords import Subwords


def serve(model: SavedModel) -> Serving:
    if model.settings["model"]["loss"] == "hierarchical":
        lacks = "the hierarchical softmax has no output row for each item"
        return Serving(lacks_for_predictor=lacks)
    return Serving(read_predictor=partial(_read_predictor, model))


def _read_predictor(model: SavedModel) -> ItemPredictor:
    return ItemPredictor.of(model.hold("predictor", partial(_predictor_rows, model)))


def _predictor_rows(model: SavedModel) -> RowBlocks:
    settings = model.settings["model"]
    dim = settings["dim"]
    exponent = settings["noise_exponent"] if settings["loss"] == "negative" else 0
    vocabulary = model.vocabulary()
    inputs = model.weights("word")
    outputs = model.weights("context")
    subwords = None
    if buckets := model.ngram_buckets():
        subwords = Subwords(*buckets, inputs.from_row(len(vocabulary)).whole())

    def read(rows: slice) -> tuple[Floats, Floats, Floats]:
        vectors = inputs[rows][:, :dim]
        if subwords:
            sums, sizes = subwords.add_up(vocabulary.words[rows])
            vectors = (vectors + sums) / (sizes[:, None] + 1)
        return vectors, outputs[rows][:, :dim], exponent * np.log(vocabulary.counts[rows])

    return item_rows(len(vocabulary), dim, read)

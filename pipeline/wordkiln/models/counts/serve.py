"""Recommends with GloVe, whose prior is its bias. The solved baselines are plain vectors."""

from functools import partial

from wordkiln.arrays import Floats
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.vectors.prediction import ItemPredictor, item_rows
from wordkiln.vectors.serving import SavedModel, Serving


def serve(model: SavedModel) -> Serving:
    if model.kind != "glove":
        return Serving()
    return Serving(read_predictor=partial(_read_predictor, model))


def _read_predictor(model: SavedModel) -> ItemPredictor:
    return ItemPredictor.of(model.hold("predictor", partial(_predictor_rows, model)))


def _predictor_rows(model: SavedModel) -> RowBlocks:
    dim = model.settings["model"]["dim"]
    inputs = model.weights("word")
    outputs = model.weights("context")
    if not model.settings["cooccurrence"]["symmetric"]:
        inputs, outputs = outputs, inputs  # a context then stands before its word

    def read(rows: slice) -> tuple[Floats, Floats, Floats]:
        predicted = outputs[rows]
        return inputs[rows][:, :dim], predicted[:, :dim], predicted[:, dim]

    return item_rows(len(model.vocabulary()), dim, read)

"""Opens the classifier that a run has stored."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.kernels.weighted_texts import text_vectors
from wordkiln.models.classifier import features, label_set
from wordkiln.models.classifier.calibration import Calibration
from wordkiln.models.classifier.features import Features
from wordkiln.models.classifier.label_set import LabelSet
from wordkiln.models.classifier.scorer import Scorer, fold
from wordkiln.models.classifier.settings import ClassifierSettings
from wordkiln.text.analyser import Analyser
from wordkiln.text.arrow import as_numpy, on_one_line
from wordkiln.vectors.mapped import SharedArrays
from wordkiln.vectors.serving import SavedModel


@dataclass(frozen=True)
class _Inputs:
    analyser: Analyser
    features: Features
    arrays: SharedArrays

    def vectors(self, texts: pa.Array) -> tuple[Floats, NDArray[np.bool_]]:
        if pa.types.is_string(texts.type):  # a text was one line in training
            texts = on_one_line(texts)
        block = self.analyser.block(texts)
        encoded, layout = self.features.encode(block.spellings, block.by_text(len(texts)))
        return text_vectors(self.arrays["table"], encoded, layout), as_numpy(texts.is_valid())


def read_parts(model: SavedModel) -> tuple[Features, LabelSet]:
    """Read what says which row is which."""

    def read(name: str) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(model.read_file(name))).read(use_threads=False)

    settings = ClassifierSettings(**model.settings["model"])
    labels = LabelSet.from_table(read(label_set.FILE_NAME))
    return Features(settings, model.vocabulary(), read(features.FILE_NAME)), labels


def open_scorer(model: SavedModel, analyser: Analyser, identity: str | None = None) -> Scorer:
    """With an `identity` of the version, processes share a large table."""
    of_texts, labels = read_parts(model)
    calibration = Calibration(**model.metrics.get("held_out", {}).get("calibration", {}))

    def read() -> dict[str, Floats]:
        inputs = model.weights("word")
        outputs = calibration.of_rows(model.weights("label").whole(pageable=False))
        dim = of_texts.settings.dim
        if (inputs.shape, outputs.shape) != ((of_texts.rows, dim), (len(labels.names), dim)):
            raise InputError("the classifier's weights do not match its labels and n-grams")
        return dict(zip(("table", "outputs"), fold(inputs, outputs), strict=True))

    arrays = SharedArrays.open(identity, read)
    head = calibration.of_head(labels.head(with_priors=of_texts.settings.weighting == "tfidf"))
    return Scorer(
        labels.names, _Inputs(analyser, of_texts, arrays), np.array(arrays["outputs"]), head
    )

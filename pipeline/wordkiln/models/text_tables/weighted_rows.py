"""Turns any base vectors into the first rows of a model that embeds a text as a plain mean."""

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.config.settings import ModelSettings
from wordkiln.models.text_tables.text_table import TextTableSettings
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.vectors.formats import model2vec
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.neighbours import row_norms
from wordkiln.vectors.text_vectors import word_weights
from wordkiln.vectors.versions.version import read_version
from wordkiln.vectors.word_vectors import AnyVectors, WordVectors
from wordkiln.workflow.configuration import MODELS


def base_vectors(base: Pinned, settings: ModelSettings) -> AnyVectors:
    """The vectors that a model starts from.

    For a table of texts, the weights are multiplied into the rows. Their plain mean then has the
    direction that `embed` gives with that weighting. They are scaled to suit the learning rate.
    """
    if not isinstance(settings, TextTableSettings):
        return base.open_plain()
    version = read_version(base.location)
    kind = MODELS.get(version.setting("model", "kind")) if version else None
    is_own = bool(kind and kind.settings_class.embeds_texts)
    has_weights = is_own or (not version and model2vec.is_model(base.location))
    weighting = settings.base_weighting or ("mean" if has_weights else "sif")
    if is_own and weighting == "mean":
        return base.open_plain()
    record = base.load()
    weights, edges = word_weights(record, weighting), [*range(0, len(record), WORDS_AT_ONCE)]

    def weighted(block: int) -> Floats:
        rows = slice(edges[block], edges[block] + WORDS_AT_ONCE)
        return weights.without_common(record.vectors[rows] * weights.of_rows[rows, None])

    blocks = RowBlocks([*edges, len(record)], record.dim, weighted)
    length = sum(float(row_norms(values).sum()) for _, values in blocks.blocks()) / len(record)
    scaled = blocks.transformed(lambda values: values / np.float32(length), record.dim)
    return WordVectors(record.words, scaled)

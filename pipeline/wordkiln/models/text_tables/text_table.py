"""What `distilled` and `contrastive` share: one table, whose rows are averaged over a text.

A row's length is its token's weight, so the plain mean is the vector that was trained.
"""

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.models.text_tables.settings import TextTableSettings
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.training.model import TrainedModel
from wordkiln.training.tables import State, Table
from wordkiln.vectors.embeddings import Embeddings, assemble, embedder_of, lexicon_of
from wordkiln.vectors.formats import model2vec
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.neighbours import row_norms
from wordkiln.vectors.versions.version import read_version

_NEW_ROW_LENGTH = 0.5  # a table starts with a mean row length of 1


class TextTable(TrainedModel):
    settings: TextTableSettings
    needs_contexts = False
    merge_frequency = 3  # every token of a text corrects the same error, so replicas drift apart
    rate_exponent = 0

    def tables(self) -> list[Table]:
        """A row is the vector, and AdaGrad's sum of squares."""
        spread, state = _NEW_ROW_LENGTH * (3 / self.dim) ** 0.5, State(1, "summed")
        return [Table("word", len(self.vocabulary), self.dim + 1, spread, state=state)]

    def base_vectors(self, base: Pinned) -> Embeddings:
        return weighted_base_vectors(base, self.settings)


def weighted_base_vectors(base: Pinned, settings: TextTableSettings) -> Embeddings:
    """Return any base model's vectors, with their weights multiplied into the rows.

    Their plain mean then has the direction that `embed` gives with that weighting. They are scaled
    to suit the learning rate.
    """
    version = read_version(base.location)
    is_own = bool(version and version.setting("model", "kind") in ("distilled", "contrastive"))
    has_weights = is_own or (not version and model2vec.is_model(base.location))
    weighting = settings.base_weighting or ("mean" if has_weights else "sif")
    if is_own and weighting == "mean":
        return base.open_plain()
    record = base.load()
    weights, edges = embedder_of(record).weights(weighting), [*range(0, len(record), WORDS_AT_ONCE)]

    def weighted(block: int) -> Floats:
        rows = slice(edges[block], edges[block] + WORDS_AT_ONCE)
        return weights.without_common(record.vectors[rows] * weights.of_rows[rows, None])

    blocks = RowBlocks([*edges, len(record)], record.dim, weighted)
    length = sum(float(row_norms(values).sum()) for _, values in blocks.blocks()) / len(record)
    scaled = blocks.transformed(lambda values: values / np.float32(length), record.dim)
    return assemble(Lexicon(lexicon_of(record).words), scaled)

"""What `distilled` and `contrastive` share: one table, whose rows are averaged over a text.

A row's length is its token's weight, so the plain mean is the vector that was trained. The
settings of both models are here too, because their stages read them.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from wordkiln.arrays import Floats
from wordkiln.config.model_settings import ModelSettings, VocabularyNeeds
from wordkiln.config.sections import ExportSettings, InputSettings, PairInput
from wordkiln.config.value_types import Integer, Number, Path, Weighting
from wordkiln.corpus.stages.vocabulary import VocabularyResult
from wordkiln.errors import InputError
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.training.model import Scheduling, TrainedModel
from wordkiln.training.tables import State, Table
from wordkiln.vectors.embeddings import Embeddings, assemble, embedder_of, lexicon_of, matrix_of
from wordkiln.vectors.encoders.transformer import hidden_size
from wordkiln.vectors.formats import model2vec
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.neighbours import row_norms
from wordkiln.vectors.versions.version import read_version

_NEW_ROW_LENGTH = 0.5  # a table starts with a mean row length of 1


MOST_NEGATIVES = 7  # of one pair


class TextTableSettings(ModelSettings):
    text_weighting = "mean"  # the rows hold the weights

    base_weighting: Weighting | None = None
    """The weights that a warm start gives the base rows. Default: `sif`, unless they have some."""

    @property
    def reweights_base(self) -> bool:
        return self.base_weighting not in (None, "mean")

    def check(self, export: ExportSettings) -> None:
        if export.normalize:
            cause = f"the length of a {self.kind} row is its weight, so export.normalize would harm"
            raise InputError(cause, "normalise the vectors of the texts instead")


class DistilledSettings(TextTableSettings):
    defaults = {
        "model.dim": 256,
        "export.formats": ("parquet",),
        "tokenize.kind": "wordpiece",
        "train.epochs": 8,
        "train.learning_rate": 0.2,
    }
    vocabulary_needs = VocabularyNeeds(encodes_lines=False, keeps_words_of="tokenizer")

    teacher: Path = "sentence-transformers/all-MiniLM-L6-v2"
    """The transformer to distil: a folder, or `hf://OWNER/MODEL`, which may end in `@REVISION`."""
    sample_mb: Number = Field(default=20, ge=0.001, le=1000)
    """How much of the corpus the teacher reads. It takes nearly all of a run's time."""
    sample_unit: Literal["line", "sentence"] | None = None
    """The teacher's texts. Default: lines, or sentences if it reads under 1/3 of the corpus."""
    space: Literal["own", "teacher"] = "own"
    """With `teacher`, the table embeds queries for documents that the teacher itself embeds."""

    def implied_defaults(self) -> dict[str, Any]:
        if self.space == "own":
            return {}
        return {
            "model.dim": hidden_size(self.teacher),
            "model.sample_unit": "sentence",
            "export.align": False,
            "evaluation.document_encoder": self.teacher,
        }

    def check(self, export: ExportSettings) -> None:
        super().check(export)
        if self.space == "teacher" and export.align:
            raise InputError("export.align would turn the table out of the teacher's space")

    @property
    def tokenizer_model(self) -> str:
        return self.teacher


class ContrastiveSettings(TextTableSettings):
    defaults = {
        "model.dim": 256,
        "export.formats": ("parquet",),
        "vocabulary.min_count": 2,
        "train.epochs": 6,
        "train.learning_rate": 0.3,
    }
    needs_every_line = True  # a text may be in many pairs
    takes = ("input.positive_column", "input.negative_column", "input.label_column", "input.labels")
    vocabulary_needs = VocabularyNeeds(encodes_lines=False, keeps_words_of="base")

    batch: Integer = Field(default=512, ge=2, le=4096)
    """In `contrastive`, the pairs of one step. Each pair's texts are negatives for the others."""
    temperature: Number = Field(default=0.1, ge=0.01, le=10)
    """In `contrastive`, cosines are divided by this. A lower one stresses the nearest negatives."""

    def source(self, given: InputSettings) -> InputSettings:
        return PairInput(**dict(given))


class TextTable(TrainedModel):
    """A model whose vector of a text is the mean of its tokens' rows."""

    settings: TextTableSettings
    stores_weights = False
    # Every token of a text corrects the same error, so replicas drift apart.
    scheduling = Scheduling(merge_frequency=3, rate_exponent=0)

    def unlearnable_words(self, counted: VocabularyResult) -> int:
        return 0  # a text of one word has a target too

    def tables(self) -> list[Table]:
        # A row is the vector, and AdaGrad's sum of squares.
        spread = _NEW_ROW_LENGTH * (3 / self.dim) ** 0.5
        state = State(1, "summed")
        return [Table("word", len(self.vocabulary), self.dim + 1, spread, state=state)]

    def base_vectors(self, base: Pinned) -> Embeddings:
        return weighted_base_vectors(base, self.settings)


def weighted_base_vectors(base: Pinned, settings: TextTableSettings) -> Embeddings:
    """Return any base model's vectors, with their weights multiplied into the rows.

    Their plain mean then has the direction that `embed` gives with that weighting. They are scaled
    to suit the learning rate.
    """
    version = read_version(base.location)
    is_text_table = bool(
        version and version.setting("model", "kind") in ("distilled", "contrastive")
    )
    has_weights = is_text_table or (not version and model2vec.is_model(base.location))
    weighting = settings.base_weighting or ("mean" if has_weights else "sif")
    if is_text_table and weighting == "mean":
        return base.open_plain()
    record = base.load()
    weights = embedder_of(record).weights(weighting)
    edges = [*range(0, len(record), WORDS_AT_ONCE)]

    def weighted(block: int) -> Floats:
        rows = slice(edges[block], edges[block] + WORDS_AT_ONCE)
        return weights.without_common(matrix_of(record)[rows] * weights.of_rows[rows, None])

    blocks = RowBlocks([*edges, len(record)], record.dim, weighted)
    length = sum(float(row_norms(values).sum()) for _, values in blocks.blocks()) / len(record)
    scaled = blocks.transformed(lambda values: values / np.float32(length), record.dim)
    return assemble(Lexicon(lexicon_of(record).words), scaled)

"""The settings of `distilled` and `contrastive`, which their stages read too."""

from typing import Literal

from pydantic import Field

from wordkiln.config.model_settings import ModelSettings, VocabularyNeeds
from wordkiln.config.sections import ExportSettings, InputSettings, PairInput
from wordkiln.config.value_types import Integer, Number, Path, Weighting
from wordkiln.errors import InputError

MOST_NEGATIVES = 7  # of one pair


class TextTableSettings(ModelSettings):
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
        "export.formats": ("parquet",),  # and model2vec; the others cannot hold the tokenizer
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

    @property
    def tokenizer_model(self) -> str:
        return self.teacher


class ContrastiveSettings(TextTableSettings):
    defaults = {
        "model.dim": 256,
        "vocabulary.min_count": 2,
        "train.epochs": 6,
        "train.learning_rate": 0.3,
    }
    takes = ("input.positive_column", "input.negative_column", "input.label_column", "input.labels")
    vocabulary_needs = VocabularyNeeds(encodes_lines=False, keeps_words_of="base")

    batch: Integer = Field(default=512, ge=2, le=4096)
    """In `contrastive`, the pairs of one step. Each pair's texts are negatives for the others."""
    temperature: Number = Field(default=0.1, ge=0.01, le=10)
    """In `contrastive`, cosines are divided by this. A lower one stresses the nearest negatives."""

    def source(self, given: InputSettings) -> InputSettings:
        return PairInput(**dict(given))

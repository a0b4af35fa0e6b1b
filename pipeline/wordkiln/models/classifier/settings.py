"""The settings of a classifier."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from wordkiln.config.model_settings import ModelSettings, VocabularyNeeds
from wordkiln.config.sections import ExportSettings, InputSettings, LabelledInput
from wordkiln.config.size_rules import BySize
from wordkiln.config.value_types import Integer, Number, as_names
from wordkiln.errors import InputError

LossName = Literal["softmax", "one_vs_all", "hierarchical"]
BALANCED = "balanced"


def _check_class_weights(assignments: tuple[str, ...]) -> tuple[str, ...]:
    if assignments != (BALANCED,):
        weights_by_label(assignments)
    return assignments


def weights_by_label(assignments: tuple[str, ...]) -> dict[str, float]:
    weights = {}
    for assignment in assignments:
        label, _, number = assignment.rpartition("=")
        try:
            weights[label.strip()] = weight = float(number)
        except ValueError:
            weight = math.nan
        if not (label and 0 < weight < math.inf):
            raise ValueError(f"should be {BALANCED}, or labels with weights above 0, as in spam=3")
    return weights


ClassWeights = Annotated[
    tuple[str, ...], BeforeValidator(as_names), AfterValidator(_check_class_weights)
]


class ClassifierSettings(ModelSettings):
    defaults = {
        "model.dim": 64,
        "model.max_ngrams": BySize({2_000_000: 400_000, 100_000_000: 2_000_000}),
        "vocabulary.min_count": 1,
        "vocabulary.max_size": 1_000_000,
        "vocabulary.held_out": 0.05,
        "train.epochs": BySize({10_000: 25, 300_000: 10, 10_000_000: 5}),
        "train.learning_rate": 0.3,
        "export.formats": ("parquet",),
    }
    needs_every_line = True  # how often a text comes with a label is what there is to learn
    has_word_neighbours = False
    takes = ("input.label_column", "input.weight_column")
    vocabulary_needs = VocabularyNeeds(encodes_lines=False, keeps_words_of="base")
    follows_base = ("word_ngrams", "min_n", "max_n", "buckets", "weighting")

    loss: LossName | None = None
    """A classifier's loss. By default it follows the labels."""
    word_ngrams: Integer = Field(default=2, ge=1, le=10)
    """The most words in a row that are one feature of a classifier."""
    min_n: Integer = Field(default=3, ge=1, le=32)
    """The length of the shortest character n-grams."""
    max_n: Integer = Field(default=5, ge=0, le=32)
    """The length of the longest character n-grams. 0 is none."""
    buckets: Integer = Field(default=100_000_000, ge=1, le=100_000_000)
    """The number of hash buckets for n-grams. Only the buckets in use are trained."""
    max_ngrams: Integer = Field(default=2_000_000, ge=0, le=100_000_000)
    """The most n-grams that get a row in a classifier. Those in the fewest texts are left out."""
    weighting: Literal["tfidf", "mean"] = "tfidf"
    """How a classifier adds up a text's rows. `mean` also starts and steps as fastText does."""
    dropout: Number = Field(default=0.2, ge=0, le=0.9)
    """The share of a text's features that a classifier leaves out of each step."""
    class_weights: ClassWeights = ()
    """How much each label's rows count, as in `spam=3`. With `balanced`, all labels count alike."""

    def source(self, given: InputSettings) -> InputSettings:
        return LabelledInput(**dict(given))

    def check(self, export: ExportSettings) -> None:
        if 0 < self.max_n < self.min_n:
            raise InputError(f"model.min_n is {self.min_n}, so model.max_n cannot be {self.max_n}")

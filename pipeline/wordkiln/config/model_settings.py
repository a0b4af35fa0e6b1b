"""The section `model`. Each model has a subclass, with its own keys, defaults and limits."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from wordkiln.config.sections import ExportSettings, InputSettings, Section, TextVectors
from wordkiln.config.value_types import LARGEST_WINDOW, Integer, Weighting, WindowSize
from wordkiln.errors import InputError

# The settings outside `model` that only some models take, each with the value that asks nothing.
OPTIONAL_SETTINGS: Mapping[str, Any] = {
    "export.vector": "word",
    "export.level": False,
    "input.positive_column": None,
    "input.negative_column": None,
    "input.label_column": None,
    "input.labels": [],
    "input.weight_column": None,
}
# The formats that only some models can write.
OPTIONAL_FORMATS = ("fasttext_binary",)


class VocabularyNeeds(NamedTuple):
    """What a model asks of the `vocabulary` stage."""

    encodes_lines: bool = True  # otherwise the model's own stage makes examples from the tokens
    # Where the vocabulary takes more words from, even if the corpus lacks them.
    keeps_words_of: Literal["tokenizer", "base"] | None = None


class ModelSettings(Section):
    """The keys that every model has."""

    # This model's own defaults, by dotted name. A `BySize` follows the size of the corpus.
    defaults: ClassVar[dict[str, Any]] = {}
    defaults_for_events: ClassVar[dict[str, Any]] = {}  # these win if `input.group_by` is set
    needs_every_line: ClassVar[bool] = False  # if so, repeated lines are never dropped
    has_word_neighbours: ClassVar[bool] = True  # if not, gates do not expect them to stay
    text_weighting: ClassVar[Weighting] = "centered"  # the best way to average a text's words
    takes: ClassVar[tuple[str, ...]] = ()  # of the optional settings and formats
    follows_base: ClassVar[tuple[str, ...]] = ()  # keys that a base model of this kind sets
    vocabulary_needs: ClassVar[VocabularyNeeds] = VocabularyNeeds()

    kind: str = "skipgram"
    """The model to train."""
    dim: Integer = Field(default=100, ge=1, le=65_536)
    """The number of dimensions of a vector. In a warm start, the default is the base model's."""

    def source(self, given: InputSettings) -> InputSettings:
        """Return the input as this model needs it to be read."""
        return given

    def implied_defaults(self) -> dict[str, Any]:
        """Return the defaults that depend on this section's other keys, by dotted name."""
        return {}

    @property
    def text_vectors(self) -> TextVectors:
        """How this model's versions embed a text, unless the caller asks for another way."""
        return TextVectors(weighting=self.text_weighting, normalize=True)

    @property
    def adopts_vectors(self) -> bool:
        """Whether a warm start can begin from word vectors alone."""
        return True

    @property
    def reweights_base(self) -> bool:
        """Whether a warm start scales the base model's rows, and so cannot take its tables."""
        return False

    @property
    def tokenizer_model(self) -> str | None:
        """The pretrained model whose tokenizer this model must use."""
        return None

    def check(self, export: ExportSettings) -> None:
        """Reject the combinations of settings that this model does not support."""


class ContextSettings(ModelSettings):
    """The keys of a model that learns from the words around each word."""

    window: WindowSize = 5
    """The largest distance between a word and its context. `all` is the whole line or list."""

    @property
    def radius(self) -> int:
        return LARGEST_WINDOW if self.window == "all" else self.window


class FixedContextSettings(ContextSettings):
    """The keys of such a model whose window cannot be a whole line."""

    def check(self, export: ExportSettings) -> None:
        if self.window == "all":
            raise InputError(f"{self.kind} needs a number for model.window, not all")
        super().check(export)

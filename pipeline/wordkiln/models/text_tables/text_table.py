"""What `distilled` and `contrastive` share: one table, whose rows are averaged over a text.

A row's length is its token's weight, so the plain mean is the vector that was trained.
"""

import pydantic

from wordkiln.config.settings import ExportSettings, ModelSettings
from wordkiln.config.value_types import Weighting
from wordkiln.errors import InputError
from wordkiln.training.model import TrainedModel
from wordkiln.training.tables import State, Table

_NEW_ROW_LENGTH = 0.5  # a table starts with a mean row length of 1


class TextTableSettings(ModelSettings):
    embeds_texts = True

    base_weighting: Weighting | None = None
    """The weights that a warm start gives the base rows. Default: `sif`, unless they have some."""

    @pydantic.field_validator("window")
    @classmethod
    def _ignore_window(cls, _: object) -> object:
        """A text has no windows, so the value must not reach the fingerprint."""
        return ModelSettings.model_fields["window"].default

    def check(self, export: ExportSettings) -> None:
        super().check(export)
        if export.normalize:
            cause = f"the length of a {self.kind} row is its weight, so export.normalize would harm"
            raise InputError(cause, "normalise the vectors of the texts instead")


class TextTable(TrainedModel):
    needs_contexts = False
    merge_frequency = 3  # every token of a text corrects the same error, so replicas drift apart
    rate_exponent = 0

    def tables(self) -> list[Table]:
        """A row is the vector, and AdaGrad's sum of squares."""
        spread, state = _NEW_ROW_LENGTH * (3 / self.dim) ** 0.5, State(1, "summed")
        return [Table("word", len(self.vocabulary), self.dim + 1, spread, state=state)]

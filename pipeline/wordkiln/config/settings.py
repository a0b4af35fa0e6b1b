"""All the settings of a run."""

import uuid
from typing import Any

import pydantic

from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.sections import (
    CooccurrenceSettings,
    EvaluationSettings,
    ExportSettings,
    GateSettings,
    InputSettings,
    OutputSettings,
    PairsSettings,
    PhraseSettings,
    RunSettings,
    Section,
    SubstitutionSettings,
    TokenizeSettings,
    TrainSettings,
    VocabularySettings,
)


class Settings(Section):
    input: InputSettings = InputSettings()
    output: OutputSettings = OutputSettings()
    tokenize: TokenizeSettings = TokenizeSettings()
    substitution: SubstitutionSettings = SubstitutionSettings()
    phrases: PhraseSettings = PhraseSettings()
    vocabulary: VocabularySettings = VocabularySettings()
    pairs: PairsSettings = PairsSettings()
    cooccurrence: CooccurrenceSettings = CooccurrenceSettings()
    model: pydantic.SerializeAsAny[ModelSettings] = ModelSettings()  # the subclass for model.kind
    train: TrainSettings = TrainSettings()
    export: ExportSettings = ExportSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    gates: GateSettings = GateSettings()
    run: RunSettings = RunSettings()

    _word_files: tuple[str, ...] = ()

    @property
    def source(self) -> InputSettings:
        """The input, as the model needs it to be read."""
        return self.model.source(self.input)

    @property
    def tokenizer_model(self) -> str | None:
        return self.model.tokenizer_model or self.tokenize.model

    @property
    def word_files(self) -> tuple[str, ...]:
        """The files of stop words and of pairs, whose content stands in these settings."""
        return self._word_files

    def with_word_files(self, paths: tuple[str, ...]) -> "Settings":
        settings = self.model_copy()
        settings._word_files = paths
        return settings

    def with_table_version(self) -> "Settings":
        """A table counts as changed in every run, unless the user gives it a version."""
        if not self.input.table or self.input.version:
            return self
        source = self.input.model_copy(update={"version": f"unnamed-{uuid.uuid4().hex[:12]}"})
        return self.model_copy(update={"input": source})

    def sections(self) -> dict[str, dict[str, Any]]:
        """Return every section as JSON values, without credentials."""
        return self.model_dump(mode="json")

    def select(self, *names: str) -> dict[str, Any]:
        """Return the values of whole sections and of single keys, by dotted name."""
        return {
            f"{section}.{key}": value
            for section, values in self.sections().items()
            for key, value in values.items()
            if section in names or f"{section}.{key}" in names
        }

"""All the settings of a run."""

import uuid
from collections.abc import Mapping
from typing import Any

import pydantic

from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.sections import (
    CleanSettings,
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
from wordkiln.config.size_rules import BySize


class Settings(Section):
    input: InputSettings = InputSettings()
    output: OutputSettings = OutputSettings()
    tokenize: TokenizeSettings = TokenizeSettings()
    substitution: SubstitutionSettings = SubstitutionSettings()
    clean: CleanSettings = CleanSettings()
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
    _size_rules: Mapping[str, BySize] = pydantic.PrivateAttr(default_factory=dict)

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

    @property
    def size_rules(self) -> Mapping[str, BySize]:
        """The settings that follow the size of the corpus, because the user did not give them.

        Each has the value for a large corpus, until `with_values` puts in the chosen one.
        """
        return self._size_rules

    def with_size_rules(self, rules: Mapping[str, BySize]) -> "Settings":
        settings = self.model_copy()
        settings._size_rules = rules
        return settings

    def with_values(self, values: Mapping[str, Any]) -> "Settings":
        """Replace some values, by dotted name. They are not validated."""
        settings = self
        for name, value in values.items():
            section, key = name.split(".")
            changed = getattr(settings, section).model_copy(update={key: value})
            settings = settings.model_copy(update={section: changed})
        return settings

    def with_table_version(self) -> "Settings":
        """A table counts as changed in every run, unless the user gives it a version."""
        if not self.input.table or self.input.version:
            return self
        return self.with_values({"input.version": f"unnamed-{uuid.uuid4().hex[:12]}"})

    def sections(self) -> dict[str, dict[str, Any]]:
        """Return every section as JSON values, without credentials."""
        return self.model_dump(mode="json")

    def select(self, *names: str) -> dict[str, Any]:
        """Return the values of whole sections and of single keys, by dotted name."""
        wanted = {name.partition(".")[0] for name in names}
        return {
            f"{section}.{key}": value
            for section, values in self.model_dump(mode="json", include=wanted).items()
            for key, value in values.items()
            if section in names or f"{section}.{key}" in names
        }

    def select_as_given(self, *names: str) -> dict[str, Any]:
        """Like `select`, but a setting that follows the size has its rule in place of a value."""
        values = self.select(*names)
        return values | {
            name: str(rule) for name, rule in self.size_rules.items() if name in values
        }

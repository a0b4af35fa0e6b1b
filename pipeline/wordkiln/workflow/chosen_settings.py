"""Gives a value to each setting whose default follows the size of the corpus.

The first stage that depends on such a setting chooses it, from what its inputs have counted. Its
manifest records the value, and later stages take it from there. A fingerprint holds the rule in
place of the value, so it is known before anything is counted.
"""

from collections.abc import Collection, Mapping
from typing import Any

from wordkiln.config.settings import Settings
from wordkiln.config.size_rules import CorpusSize
from wordkiln.corpus.stage import Artifacts
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.training.model import TrainedModel, model_class
from wordkiln.vectors.loading import Pinned, is_standalone
from wordkiln.vectors.versions.version import read_version

Chosen = dict[str, Any]  # by dotted name

_OUTGROWN = 4  # a base model's table is given up for one that is this many times as large


def chosen_by(artifacts: Artifacts) -> Chosen:
    """Gather the values that these results were made with."""
    chosen: Chosen = {}
    for artifact in artifacts.values():
        chosen |= artifact.manifest.chosen
    return chosen


def counted_size(artifacts: Artifacts) -> CorpusSize | None:
    """Return the size of the corpus, if the vocabulary is among these results."""
    if not (encoded := artifacts.get(VOCABULARY)):
        return None
    counted = VocabularyResult.of(encoded.manifest)
    return CorpusSize(counted.tokens, counted.words)


def choose(
    settings: Settings, names: Collection[str], size: CorpusSize, base_model: Pinned | None = None
) -> Chosen:
    """Choose a value for those of the named settings that follow the size."""
    rules = settings.size_rules
    chosen = {name: rules[name].at(size) for name in rules if name in names}
    for name, of_base in _layout_of(base_model, settings, chosen).items():
        if chosen[name] <= _OUTGROWN * of_base:
            chosen[name] = of_base
    return chosen


def describe(chosen: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in chosen.items())


def _layout_of(base_model: Pinned | None, settings: Settings, names: Collection[str]) -> Chosen:
    """Read the base model's values of the keys that shape its tables. A warm start needs them."""
    model = model_class(settings.model.kind)
    if not base_model or not issubclass(model, TrainedModel):
        return {}
    keys = [key for key in model.layout if f"model.{key}" in names]
    if not keys or is_standalone(base_model.location):
        return {}
    version = read_version(base_model.location)
    if not version or version.setting("model", "kind") != settings.model.kind:
        return {}
    return {f"model.{key}": version.setting("model", key) for key in keys}

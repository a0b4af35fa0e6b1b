"""How a task gets its model. Building one takes a pass over the vocabulary, so workers keep it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from wordkiln.config.model_settings import ModelSettings
from wordkiln.corpus.stage import Artifacts
from wordkiln.corpus.stages.vocabulary import VOCABULARY
from wordkiln.storage.location import Location
from wordkiln.text.vocabulary import Vocabulary, stamp
from wordkiln.training.model import Model, build_model, model_class


@dataclass(frozen=True)
class ModelSource:
    """Tells a task how to rebuild the model. It holds no weights, so it is small."""

    settings: ModelSettings
    folder: Location  # of the vocabulary
    stamp: str | None
    files: Location | None  # of the stage that stores its examples

    @staticmethod
    def of(settings: ModelSettings, results: Artifacts) -> "ModelSource":
        """The results must include the vocabulary."""
        folder = results[VOCABULARY].folder
        examples = results.get(model_class(settings.kind).examples_stage())
        return ModelSource(settings, folder, stamp(folder), examples.folder if examples else None)

    def open(self) -> Any:
        """Return the model. The caller knows whether it is a trained or a solved one."""
        return _build_once(self)


@lru_cache(maxsize=1)
def _build_once(source: ModelSource) -> Model:
    return build_model(source.settings, Vocabulary.cached(source.folder), source.files)

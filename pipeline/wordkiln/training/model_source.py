"""How a task gets its model. Building one takes a pass over the vocabulary, so workers keep it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from wordkiln.config.model_settings import ModelSettings
from wordkiln.storage.location import Location
from wordkiln.text.vocabulary import Vocabulary, stamp
from wordkiln.training.model import Model, build_model


@dataclass(frozen=True)
class ModelSource:
    """Tells a task how to rebuild the model. It holds no weights, so it is small."""

    settings: ModelSettings
    folder: Location  # of the vocabulary
    stamp: str | None

    @staticmethod
    def of(settings: ModelSettings, folder: Location) -> "ModelSource":
        return ModelSource(settings, folder, stamp(folder))

    def open(self) -> Any:
        """Return the model. The caller knows whether it is a trained or a solved one."""
        return _build_once(self)


@lru_cache(maxsize=1)
def _build_once(source: ModelSource) -> Model:
    return build_model(source.settings, Vocabulary.cached(source.folder))

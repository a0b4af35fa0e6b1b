"""One module a model, behind the interface in `base`."""

from wordkiln.models.base import Model
from wordkiln.models.skipgram import SkipGram

MODELS: dict[str, type[Model]] = {"skipgram": SkipGram}

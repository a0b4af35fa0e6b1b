"""Each model has its own module. To add a model, write its module and list it here."""

from collections.abc import Mapping
from typing import Any

from wordkiln.config.loading import validate_settings
from wordkiln.config.settings import ModelSettings, Settings
from wordkiln.models import base, cbow, counts, doc2vec, fasttext, glove, nplm, skipgram, svd
from wordkiln.models.base_dimensions import base_dimensions
from wordkiln.text.vocabulary import Vocabulary

MODELS: dict[str, type[base.Model]] = {
    "skipgram": skipgram.SkipGram,
    "cbow": cbow.Cbow,
    "fasttext": fasttext.FastText,
    "glove": glove.GloVe,
    "doc2vec": doc2vec.Doc2Vec,
    "nplm": nplm.Nplm,
    "count": counts.Count,
    "tfidf": counts.TfIdf,
    "svd": svd.Svd,
}


def settings_classes() -> list[tuple[str, type[ModelSettings]]]:
    return [(kind, model.settings_class) for kind, model in MODELS.items()]


def build_settings(values: Mapping[str, Any]) -> Settings:
    """Validate settings given by dotted name. The `model` section gets its model's own class.

    Unless `model.dim` is given, a warm start takes it from its base model.
    """
    settings = validate_settings(values, *settings_classes())
    is_open = values.get("model.dim") is None and issubclass(
        MODELS[settings.model.kind], base.TrainedModel
    )
    if is_open and (dim := base_dimensions(settings)):
        return validate_settings({**values, "model.dim": dim}, *settings_classes())
    return settings


def build_model(settings: ModelSettings, vocabulary: Vocabulary) -> base.Model:
    return MODELS[settings.kind](settings, vocabulary)

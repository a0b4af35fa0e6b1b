"""Each model has its own module. To add a model, write its module and list it here."""

from collections.abc import Mapping
from typing import Any

from wordkiln.config.loading import validate_settings
from wordkiln.config.settings import ModelSettings, Settings
from wordkiln.corpus.word_lists import with_pairs_of_files, word_files_in
from wordkiln.models.counts import glove, svd
from wordkiln.models.counts import raw_counts as counts
from wordkiln.models.doc2vec import model as doc2vec
from wordkiln.models.language import elmo, nplm
from wordkiln.models.text_tables import contrastive, distilled
from wordkiln.models.word2vec import cbow, fasttext, skipgram
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training import model as base
from wordkiln.workflow.base_defaults import base_defaults

MODELS: dict[str, type[base.Model]] = {
    "skipgram": skipgram.SkipGram,
    "cbow": cbow.Cbow,
    "fasttext": fasttext.FastText,
    "glove": glove.GloVe,
    "doc2vec": doc2vec.Doc2Vec,
    "nplm": nplm.Nplm,
    "elmo": elmo.Elmo,
    "count": counts.Count,
    "tfidf": counts.TfIdf,
    "svd": svd.Svd,
    "distilled": distilled.Distilled,
    "contrastive": contrastive.Contrastive,
}


def settings_classes() -> list[tuple[str, type[ModelSettings]]]:
    return [(kind, model.settings_class) for kind, model in MODELS.items()]


def build_settings(values: Mapping[str, Any]) -> Settings:
    """Validate settings given by dotted name. The `model` section gets its model's own class.

    A warm start takes its sizes, its tokenizer and its kept words from its base model by default.
    """
    return _validated(values).with_word_files(word_files_in(values))


def _validated(values: Mapping[str, Any]) -> Settings:
    if pairs := values.get("substitution.pairs"):
        values = {**values, "substitution.pairs": with_pairs_of_files(pairs)}
    settings = validate_settings(values, *settings_classes())
    if not issubclass(MODELS[settings.model.kind], base.TrainedModel):
        return settings
    given = {name: value for name, value in values.items() if value is not None}
    inherited = base_defaults(settings, needs_dim="model.dim" not in given)
    if "tokenize.kind" in given and given["tokenize.kind"] != inherited.get("tokenize.kind"):
        inherited = {
            name: value for name, value in inherited.items() if not name.startswith("tokenize.")
        }
    return validate_settings(inherited | given, *settings_classes()) if inherited else settings


def build_model(settings: ModelSettings, vocabulary: Vocabulary) -> base.Model:
    return MODELS[settings.kind](settings, vocabulary)

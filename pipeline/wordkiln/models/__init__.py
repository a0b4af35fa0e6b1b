"""One module a model, behind the interface in `base`."""

from wordkiln.models.base import Model
from wordkiln.models.counts import Count, TfIdf
from wordkiln.models.glove import GloVe
from wordkiln.models.skipgram import SkipGram
from wordkiln.models.svd import Svd

MODELS: dict[str, type[Model]] = {
    "skipgram": SkipGram,
    "glove": GloVe,
    "count": Count,
    "tfidf": TfIdf,
    "svd": Svd,
}

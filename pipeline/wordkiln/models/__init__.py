"""One module a model, behind the interface in `base`."""

from wordkiln.models.base import Model
from wordkiln.models.cbow import Cbow
from wordkiln.models.counts import Count, TfIdf
from wordkiln.models.doc2vec import Doc2Vec
from wordkiln.models.fasttext import FastText
from wordkiln.models.glove import GloVe
from wordkiln.models.nplm import Nplm
from wordkiln.models.skipgram import SkipGram
from wordkiln.models.svd import Svd

MODELS: dict[str, type[Model]] = {
    "skipgram": SkipGram,
    "cbow": Cbow,
    "fasttext": FastText,
    "doc2vec": Doc2Vec,
    "nplm": Nplm,
    "glove": GloVe,
    "count": Count,
    "tfidf": TfIdf,
    "svd": Svd,
}

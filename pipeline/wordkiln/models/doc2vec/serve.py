"""doc2vec recommends as word2vec does, if it has trained an input row for each word."""

from wordkiln.models.word2vec import serve as word2vec
from wordkiln.vectors.serving import SavedModel, Serving


def serve(model: SavedModel) -> Serving:
    settings = model.settings["model"]
    if settings["architecture"] == "dbow" and not settings["train_words"]:
        return Serving(lacks_for_predictor="this doc2vec model has no input row for each item")
    return word2vec.serve(model)

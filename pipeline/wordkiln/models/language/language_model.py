"""Scores and predicts text with an `nplm` or `elmo` model, for `wordkiln.load_language_model`."""

import numpy as np

from wordkiln.models.language.predictor import WordPredictor
from wordkiln.storage.location import Address
from wordkiln.text.analyser import Text
from wordkiln.text.token_ids import Sentences
from wordkiln.training.loaded_model import LoadedModel, load_model
from wordkiln.vectors.neighbours import highest


class LanguageModel:
    """A model from `wordkiln.load_language_model`. The constructor is private.

    Each method takes a text, which is split as the corpus was, or a list of tokens.
    """

    def __init__(self, loaded: LoadedModel[WordPredictor]) -> None:
        self._loaded = loaded
        self._words = loaded.lexicon.words
        self._scorer = loaded.model.scorer(loaded.tables)

    def __repr__(self) -> str:
        return f"<LanguageModel of {len(self._words):,} words>"

    def score(self, text: Text) -> float:
        """The log probability of the tokens and line ends. All unknown words share one symbol."""
        return float(self._scorer.score(self._encode(text)).sum())

    def perplexity(self, text: Text) -> float:
        """exp(-score / n), over the n tokens and line ends, to compare texts of any length."""
        return float(np.exp(-self._scorer.score(self._encode(text)).mean()))

    def predict(self, text: Text, topn: int = 10) -> list[tuple[str, float]]:
        """The `topn` likeliest next words with their probabilities, best first.

        The remaining probability belongs to the unknown word and the end of the line.
        """
        scores = self._scorer.next_symbol(self._encode(text))
        probabilities = np.exp(scores[: len(self._words)])
        likeliest = highest(probabilities, topn).tolist()
        return [(self._words[row], float(probabilities[row])) for row in likeliest]

    def _encode(self, text: Text) -> Sentences:
        lines = self._loaded.encode(text, self._loaded.model.unknown)
        return lines if len(lines.words) else Sentences(np.zeros(2, np.int32), lines.words)


def load_language_model(path: Address) -> LanguageModel:
    """Open an `nplm` or `elmo` model in an output folder or a version, without starting Spark."""
    return LanguageModel(load_model(path, WordPredictor))  # type: ignore[type-abstract]

"""An encoder under test. A word's vector is that of the word alone, as a text."""

from collections.abc import Iterable, Sequence

from wordkiln.arrays import Floats
from wordkiln.config.settings import EvaluationSettings
from wordkiln.encoders.encoder import Encoder
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest
from wordkiln.vectors.word_vectors import WordVectors


class EncoderUnderTest(VectorsUnderTest):
    def __init__(
        self, encoder: Encoder, words: Iterable[str], settings: EvaluationSettings
    ) -> None:
        """`words` are all those that the tests will look up."""
        listed = list(dict.fromkeys(words)) or [""]
        vectors = encoder.embed([word.replace("_", " ") for word in listed])
        super().__init__(WordVectors(listed, vectors), settings)
        self._encoder, self.weighting = encoder, "encoder"

    def _embed(self, texts: Sequence[str]) -> Floats:
        return self._encoder.embed(texts)

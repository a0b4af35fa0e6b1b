"""An encoder under test. A word's vector is that of the word alone, as a text."""

from collections.abc import Iterable, Sequence

from wordkiln.arrays import Floats
from wordkiln.config.sections import EvaluationSettings
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, in_context
from wordkiln.text.analyser import to_arrow
from wordkiln.vectors.encoders.encoder import Encoder, encode_batch
from wordkiln.vectors.text_vectors import Pooling
from wordkiln.vectors.word_vectors import WordVectors


class EncoderUnderTest(VectorsUnderTest):
    def __init__(
        self, encoder: Encoder, words: Iterable[str], settings: EvaluationSettings
    ) -> None:
        """`words` are all those that the tests will look up."""
        listed = list(dict.fromkeys(words)) or [""]
        vectors = encoder.embed([word.replace("_", " ") for word in listed])
        super().__init__(WordVectors(listed, vectors), settings)
        self._encoder, self.weighting = encoder, in_context(settings.weighting)

    def _embed(self, texts: Sequence[str]) -> Floats:
        return encode_batch(self._encoder, to_arrow(texts), Pooling(self.settings.weighting))[0]

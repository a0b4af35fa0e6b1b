"""An `elmo` version as an encoder."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.models.language.contextual import Contextual
from wordkiln.text.analyser import Text, to_arrow
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.text_vectors import Embedded, Pooling, embed_batch


@dataclass(frozen=True)
class Trained:
    """A version, and the layer to read. By default that is the mean of all."""

    version: Pinned
    layer: int | None = None


class TrainedEncoder:
    def __init__(self, source: Trained) -> None:
        record = source.version.load()
        if not record.contextual:
            cause = f"{source.version.location} holds static vectors, and no contextual model"
            raise InputError(cause, "use wordkiln.load, or train with model.kind = elmo")
        self._contextual = Contextual(record.contextual.network.loaded(), source.layer)
        self._record = replace(record, contextual=self._contextual)
        self.dim = self._contextual.dim

    def embed_batch(self, texts: pa.Array, pooling: Pooling) -> Embedded:
        return embed_batch(self._record, texts, pooling)

    def embed_tokens(self, text: Text) -> tuple[list[str], Floats]:
        block = self._record.analyser.block(to_arrow([text]))
        rows = [vectors for _, vectors in self._contextual.of_tokens(block)]
        tokens = block.spellings.take(block.lines.words).to_pylist()
        return tokens, np.concatenate([np.zeros((0, self.dim), np.float32), *rows])


load_once = lru_cache(maxsize=1)(TrainedEncoder)  # a worker runs many tasks

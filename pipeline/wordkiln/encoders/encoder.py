"""`wordkiln.load_encoder`, and the `Encoder` that it returns."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.encoders import transformer
from wordkiln.errors import InputError
from wordkiln.storage.location import Address, Location
from wordkiln.storage.pretrained import Pretrained, may_be_on_hub
from wordkiln.text.analyser import Text, require_texts, to_arrow
from wordkiln.vectors.formats.model2vec import is_transformer
from wordkiln.vectors.neighbours import unit_rows

Static = TypeVar("Static")


class Encoder:
    """A pretrained transformer, as `wordkiln.load_encoder` returns it."""

    def __init__(self, source: Pretrained) -> None:
        self._source = source

    def __reduce__(self) -> tuple[type["Encoder"], tuple[Pretrained]]:
        """A task gets only the name and the revision, and its worker loads the model."""
        return Encoder, (self._source,)

    def __repr__(self) -> str:
        return f"<Encoder {self._source.name} at revision {self._source.revision[:12]}>"

    @property
    def dim(self) -> int:
        """The length of a text's vector."""
        return int(self._model.dim)

    def embed(self, texts: str | Iterable[Text | None], *, normalize: bool = False) -> Floats:
        """The vectors that sentence-transformers gives. A plain model's tokens are averaged.

        Args:
            texts: Strings, or lists of tokens, which are joined with spaces. The model cuts a text
                that is too long for it.
            normalize: Scale each vector to unit length. Many models do so themselves.

        Returns:
            A float32 matrix with a row for each text, and zeros for one that is missing or blank.
            For a single string, its vector.
        """
        if isinstance(texts, str):
            return np.asarray(self.embed([texts], normalize=normalize)[0])
        return encode_batch(self, to_arrow(require_texts(texts)), normalize)[0]

    def embed_tokens(self, text: str) -> tuple[list[str], Floats]:
        """The text's tokens, with special ones such as `[CLS]`, and a row for each in context."""
        if not isinstance(text, str):
            raise InputError(f"expected one string, not {type(text).__name__}")
        if not to_arrow([text])[0].as_py().strip():
            return [], np.zeros((0, self.dim), np.float32)
        return self._model.embed_tokens(text)

    @cached_property
    def _model(self) -> transformer.Transformer:
        return transformer.load_once(self._source)


def load_encoder(model: Address) -> Encoder:
    """Load a transformer, on a GPU if PyTorch finds one. This needs the extra `transformers`.

    Args:
        model: A folder, or a name on the Hugging Face hub, with `@REVISION` if it should be fixed.
            Its weights must be safetensors, and code that comes with it is never run.

    Raises:
        InputError: The extra is not installed, or the model cannot be found or loaded.
    """
    transformer.require_extra()
    encoder = Encoder(Pretrained.find(model))
    _ = encoder.dim  # so that errors come now
    return encoder


def encoder_or_vectors(model: Static | Encoder) -> Static | Encoder:
    """A transformer's folder stands for its encoder, which is loaded when it is first used."""
    if isinstance(model, str | os.PathLike):
        if is_transformer(place := Location.parse(model)):
            return Encoder(Pretrained.find(model))
        if isinstance(model, str) and may_be_on_hub(model) and not place.parent.exists():
            advice = "for a model on the hub, give --encoder, or call wordkiln.load_encoder"
            raise InputError(f"{place} does not exist", advice)
    return model


def require_plain_mean(weighting: str) -> None:
    if weighting != "mean":
        raise InputError(f"an encoder weights the tokens itself, and cannot use {weighting}")


def source_of(encoder: Encoder) -> Pretrained:
    return encoder._source


def encode_batch(
    encoder: Encoder, texts: pa.Array, normalize: bool
) -> tuple[Floats, NDArray[np.bool_]]:
    """A row for each text, and which texts have a vector."""
    texts = pc.binary_join(texts, " ") if pa.types.is_list(texts.type) else texts
    filled = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(texts), "").fill_null(False))
    vectors = np.zeros((len(texts), encoder.dim), np.float32)
    vectors[filled] = encoder._model.embed(texts.filter(filled).to_pylist())
    return unit_rows(vectors) if normalize else vectors, filled

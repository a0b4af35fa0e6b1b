"""`wordkiln.load_encoder`, and the `Encoder` that it returns."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import TypeVar, get_args

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.storage.hub import hub_advice, hub_model
from wordkiln.storage.layout import is_own_folder
from wordkiln.storage.location import Address, Location
from wordkiln.storage.pretrained import Pretrained
from wordkiln.text.analyser import Text, require_texts, to_arrow
from wordkiln.vectors.embeddings import lexicon_of, serving_of
from wordkiln.vectors.encoders import transformer
from wordkiln.vectors.encoders.transformer import Prompt
from wordkiln.vectors.formats.model2vec import is_transformer
from wordkiln.vectors.loading import Pinned, pin
from wordkiln.vectors.pooling import Pooling
from wordkiln.vectors.text_vectors import TEXTS_AT_ONCE, Embedded, TextEmbedder

Static = TypeVar("Static")


@dataclass(frozen=True)
class Trained:
    """A version, and the layer to read. By default that is the mean of all."""

    version: Pinned
    layer: int | None = None


class _TrainedModel:
    """The `context_model` of a version, with the methods of a `Transformer`."""

    def __init__(self, source: Trained) -> None:
        vectors = source.version.load()
        serving = serving_of(vectors)
        if not serving.context_model:
            cause = f"{source.version.location} holds static vectors, and no contextual model"
            raise InputError(cause, "use wordkiln.load, or train with model.kind = elmo")
        self._context = serving.context_model(source.layer).loaded()
        self._lexicon = lexicon_of(vectors)
        self._embedder = TextEmbedder(self._lexicon, vectors.vectors, serving, self._context)
        self.dim = self._context.dim
        self.weighting = self._lexicon.text_vectors.weighting

    def embed_batch(self, texts: pa.Array, pooling: Pooling, prompt: Prompt | None) -> Embedded:
        return self._embedder.embed_batch(texts, pooling)

    def embed_tokens(self, text: Text) -> tuple[list[str], Floats]:
        block = self._lexicon.analyser.block(to_arrow([text]))
        tokens = block.spellings.take(block.lines.words).to_pylist()
        return tokens, self._context.token_vectors(block)


_load_trained_once = lru_cache(maxsize=1)(_TrainedModel)  # a worker runs many tasks


class Encoder:
    """A pretrained transformer or an `elmo` model, as `wordkiln.load_encoder` returns it."""

    def __init__(self, source: Pretrained | Trained) -> None:
        self._source = source

    def __reduce__(self) -> tuple[type["Encoder"], tuple[Pretrained | Trained]]:
        """Pickle only the model's address and revision. A task's worker loads the model."""
        return Encoder, (self._source,)

    def __repr__(self) -> str:
        if isinstance(source := self._source, Trained):
            layer = "all layers" if source.layer is None else f"layer {source.layer}"
            return f"<Encoder {source.version.name}, {layer}>"
        return f"<Encoder {source.name} at revision {source.revision[:12]}>"

    @property
    def dim(self) -> int:
        """The length of a text's vector."""
        return int(self._model.dim)

    def embed(
        self,
        texts: str | Iterable[Text | None],
        *,
        normalize: bool | None = None,
        prompt: Prompt | None = None,
    ) -> Floats:
        """A vector for each text. It is a mean of its tokens', unless the model has its own.

        Args:
            texts: Strings, or lists of tokens. A transformer joins a list with spaces, and cuts a
                text that is too long for it.
            normalize: Scale each vector to unit length. By default, the model decides.
            prompt: `query` or `document`, to use the prompt that the model declares for those.

        Returns:
            A float32 matrix with a row for each text, and zeros for one that is missing or blank.
            For a single string, its vector.
        """
        if prompt not in (None, *get_args(Prompt)):
            raise InputError(f"prompt should be query or document, not {prompt!r:.40}")
        if isinstance(texts, str):
            return np.asarray(self.embed([texts], normalize=normalize, prompt=prompt)[0])
        rest = iter(require_texts(texts))
        pooling = Pooling(normalize=normalize)
        batches = map(to_arrow, iter(lambda: list(islice(rest, TEXTS_AT_ONCE)), []))
        rows = (encode_batch(self, batch, pooling, prompt)[0] for batch in batches)
        return np.concatenate([np.zeros((0, self.dim), np.float32), *rows])

    def embed_tokens(self, text: Text) -> tuple[list[str], Floats]:
        """The text's tokens, and a row for each in its context.

        A transformer adds special tokens, such as `[CLS]`. `elmo` also takes a list of tokens.
        """
        return self._model.embed_tokens(text)

    @cached_property
    def _model(self) -> transformer.Transformer | _TrainedModel:
        if isinstance(self._source, Trained):
            return _load_trained_once(self._source)
        return transformer.load_once(self._source)


def load_encoder(model: Address, *, layer: int | None = None) -> Encoder:
    """Load an `elmo` model, or a transformer. Only the latter needs the extra `transformers`.

    Args:
        model: An output folder or a version of `elmo`. Or a transformer's folder, or
            `hf://owner/model` for one on the Hugging Face hub, with `@REVISION` if it should be
            fixed. A transformer's weights must be safetensors, and code that comes with it is
            never run. It uses a GPU if PyTorch finds one.
        layer: Of `elmo`: 0 for the token layer, 1 for the first LSTM, and so on. By default, the
            mean of all layers.

    Raises:
        InputError: The extra is not installed, or the model cannot be found or loaded.
        WordkilnError: The hub is down, and the model has not been downloaded before.
    """
    encoder = find_encoder(model, layer)
    _ = encoder.dim  # so that errors come now
    return encoder


def find_encoder(model: Address, layer: int | None = None) -> Encoder:
    """Find an encoder without loading it. That happens on its first use."""
    place = None if hub_model(model) else Location.parse(model)
    if place and place.is_folder() and is_own_folder(place):
        return Encoder(Trained(pin(place), layer))
    if layer is not None:
        cause = "does not exist" if place and not place.exists() else "holds no elmo model"
        raise InputError(f"{place or model} {cause}", "only an elmo model's folder takes a layer")
    return Encoder(Pretrained.find(model))


def encoder_or_vectors(model: Static | Encoder) -> Static | Encoder:
    """Turn a transformer's name or folder into its encoder, and return anything else as it is."""
    if isinstance(model, str | os.PathLike):
        if hub_model(model) or is_transformer(place := Location.parse(model)):
            return Encoder(Pretrained.find(model))
        if (advice := hub_advice(model)) and not place.suffix and not place.parent.exists():
            raise InputError(f"{place} does not exist", advice)
    return model


def require_weighting(encoder: Encoder, weighting: str | None) -> None:
    if weighting not in (None, "mean") and isinstance(encoder._source, Pretrained):
        raise InputError(f"an encoder weights the tokens itself, and cannot use {weighting}")


def weighting_of(encoder: Encoder) -> str | None:
    """Return the weighting that a version records. A transformer has none."""
    model = encoder._model
    return model.weighting if isinstance(model, _TrainedModel) else None


def origin_of(encoder: Encoder) -> tuple[Pretrained | Pinned, int | None]:
    """The model, and its layer if one was chosen."""
    source = encoder._source
    return (source.version, source.layer) if isinstance(source, Trained) else (source, None)


def encode_batch(
    encoder: Encoder, texts: pa.Array, pooling: Pooling, prompt: Prompt | None = None
) -> Embedded:
    """A row for each text, and which texts have a vector."""
    return encoder._model.embed_batch(texts, pooling, prompt)

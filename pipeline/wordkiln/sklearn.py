"""A scikit-learn transformer that turns each text into a vector."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wordkiln import extras
from wordkiln.api.arguments import GivenSettings, read_settings
from wordkiln.api.training import train
from wordkiln.arrays import Floats
from wordkiln.config.value_types import Weighting
from wordkiln.errors import InputError
from wordkiln.storage.location import Address
from wordkiln.text.analyser import Text, require_texts
from wordkiln.vectors.embeddings import Embeddings, detached
from wordkiln.vectors.loading import load
from wordkiln.vectors.pooling import Pooling

extras.require("sklearn", "wordkiln.sklearn")

from sklearn.base import BaseEstimator, TransformerMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

__all__ = ["Vectorizer"]

_SETTING_OF = {
    "kind": "model.kind",
    "dim": "model.dim",
    "window": "model.window",
    "min_count": "vocabulary.min_count",
    "epochs": "train.epochs",
}


class Vectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Embeds texts, or lists of tokens, with vectors that it trains in `fit` or is given.

    A parameter that is None takes wordkiln's default, which may follow the size of the data.

    Args:
        model: `Embeddings`, or a path that `wordkiln.load` takes. `fit` then trains nothing.
        kind, dim, window, min_count, epochs: The settings of these names.
        settings: Any other settings, as for `wordkiln.train`.
        weighting, normalize: As for `Embeddings.embed`.
        random_state: With a seed, training uses one thread and gives the same vectors each time.

    Attributes:
        embeddings_: The word vectors, after `fit`.
    """

    def __init__(
        self,
        model: Embeddings | Address | None = None,
        *,
        kind: str | None = None,
        dim: int | None = None,
        window: int | None = None,
        min_count: int | None = None,
        epochs: int | None = None,
        settings: GivenSettings = None,
        weighting: Weighting | None = None,
        normalize: bool | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.model = model
        self.kind = kind
        self.dim = dim
        self.window = window
        self.min_count = min_count
        self.epochs = epochs
        self.settings = settings
        self.weighting = weighting
        self.normalize = normalize
        self.random_state = random_state

    def fit(self, X: Iterable[Text | None], y: object = None) -> Self:
        """Train on the texts, or load `model`. The labels are not used."""
        Pooling(self.weighting)  # refuses a wrong one before any training
        values = self._training_values()
        if self.model is None:
            # An array is always taken for texts, even if they look like paths.
            texts = np.fromiter(_as_texts(X), object)
            vectors = train(texts, settings=values | self._seeding())
        elif not isinstance(self.model, Embeddings | str | os.PathLike):
            cause = f"model should be vectors or their path, not {self.model!r:.40}"
            raise InputError(cause, "name the other parameters, as in dim=50")
        elif values:
            raise InputError(
                f"{next(iter(values))} has no effect on a model that is trained already"
            )
        else:
            vectors = self.model if isinstance(self.model, Embeddings) else load(self.model)
        self.embeddings_ = detached(vectors, recommends=False)  # a pickle then needs no files
        return self

    def transform(self, X: Iterable[Text | None]) -> Floats:
        """Return a row for each text, with zeros for one that has no known word."""
        check_is_fitted(self)
        return self.embeddings_.embed(_as_texts(X), self.weighting, normalize=self.normalize)

    def fit_transform(self, X: Iterable[Text | None], y: object = None) -> Floats:
        """Fit, and embed the same texts. A generator is read only once."""
        texts = _as_texts(X)
        return self.fit(texts).transform(texts)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Name the dimensions `vectorizer0`, `vectorizer1` and so on."""
        check_is_fitted(self)
        return np.array([f"vectorizer{at}" for at in range(self.embeddings_.dim)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.non_deterministic = self.model is None and self.random_state is None
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _training_values(self) -> dict[str, Any]:
        values = read_settings(self.settings)
        values.pop("output.folder", None)  # each fold of a search would be published there
        for parameter, setting in _SETTING_OF.items():
            if (value := getattr(self, parameter)) is not None:
                values[setting] = value.item() if isinstance(value, np.generic) else value
        return values

    def _seeding(self) -> dict[str, int]:
        if self.random_state is None:
            return {}
        seed = check_random_state(self.random_state).randint(2**31)
        return {"train.seed": int(seed), "train.threads": 1}


def _as_texts(data: Any) -> list[Text | None]:
    """Return the texts as a list. A `ColumnTransformer` may give them as a table of one column."""
    if isinstance(data, str):
        raise ValueError("Iterable over raw text documents expected, string object received.")
    shape: tuple[int, ...] = getattr(data, "shape", ())
    if len(shape) == 2:
        if shape[1] != 1:
            raise InputError(f"expected one column of texts, not {shape[1]}")
        data = np.asarray(data, object)[:, 0]
    return list(require_texts(data))

"""`load_classifier`, and what it returns."""

from collections.abc import Iterable
from functools import cache, partial
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, overload

import pyarrow as pa
from joblib import cpu_count

from wordkiln.arrays import Floats
from wordkiln.corpus.labelled import PREFIX
from wordkiln.errors import InputError, WordkilnError
from wordkiln.models.classifier.fasttext_file import read_model
from wordkiln.models.classifier.fasttext_scorer import fasttext_scorer
from wordkiln.models.classifier.saved import open_scorer
from wordkiln.models.classifier.scorer import Scorer
from wordkiln.storage.location import Address, Location
from wordkiln.storage.stored_file import unchanged
from wordkiln.text.analyser import Text, require_texts, to_arrow
from wordkiln.vectors.loading import Pinned, pin
from wordkiln.vectors.versions.saved_version import SavedVersion
from wordkiln.vectors.versions.version import Version, following_pointer

Prediction = list[tuple[str, float]]
Texts = Iterable[Text | None]

all_cores = cache(cpu_count)


class Classifier:
    """Predicts the labels of texts. It can be pickled, and used by several threads at once."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._labels = [name.removeprefix(PREFIX) for name in scorer.labels]

    @property
    def labels(self) -> list[str]:
        """The labels, from the most frequent in training to the rarest."""
        return list(self._labels)

    def predict_proba(self, texts: str | Texts) -> Floats:
        """Return a row for each text, with the probability of each of `labels`.

        One string gives one row of one dimension. The row of a missing text, as None is, is NaN.
        """
        probabilities = self._scorer.probabilities(_as_arrow(texts), all_cores())
        return probabilities[0] if isinstance(texts, str) else probabilities

    @overload
    def predict(self, texts: str, k: int = 1, threshold: float = 0.0) -> Prediction: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, texts: Texts, k: int = 1, threshold: float = 0.0) -> list[Prediction]: ...

    def predict(self, texts: str | Texts, k: int = 1, threshold: float = 0.0) -> Any:
        """Return `[(label, probability), ...]` for each text, or that list for one string.

        Args:
            texts: Strings, or lists of tokens. A missing text, as None is, gets no label.
            k: The most labels for a text, or -1 for all. The likeliest comes first.
            threshold: Leave out the labels with a lower probability.
        """
        k = checked_request(k, threshold, len(self._labels))
        best = self._scorer.best(_as_arrow(texts), k, threshold, all_cores())
        names = map(self._labels.__getitem__, best.labels.tolist())
        pairs = list(zip(names, best.probabilities.tolist(), strict=True))
        by_text = [pairs[start:end] for start, end in pairwise(best.offsets.tolist())]
        return by_text[0] if isinstance(texts, str) else by_text

    def __repr__(self) -> str:
        shown = ", ".join(self._labels[:5]) + ", ..." * (len(self._labels) > 5)
        return f"<Classifier of {len(self._labels):,} labels: {shown}>"


def load_classifier(path: Address) -> Classifier:
    """Open a classifier, without starting Spark.

    Args:
        path: An output folder, for its current version; a version's folder; or a supervised model
            of fastText, as `.bin` or `.ftz`. That then gives fastText's predictions.

    Raises:
        InputError: There is no classifier at the path, or it is damaged.
    """
    return Classifier(read_scorer(pin(Location.parse(path))))


def read_scorer(pinned: Pinned, shares: bool = True) -> Scorer:
    """Open what was pinned. If it `shares`, a large table is mapped from the machine's cache."""
    identity = repr(("classifier", str(pinned.location), pinned.stamps)) if shares else None
    if pinned.version_name:
        scorer = following_pointer(pinned.location, partial(_of_version, identity))
        if pin(pinned.location).stamps != pinned.stamps:
            cause = f"{pinned.location} was replaced while it was being read"
            raise WordkilnError(cause, "repeat the command")
        return scorer
    if pinned.location.is_folder():
        raise InputError(f"{pinned.location} holds vectors, and no classifier")
    with unchanged(pinned.files):
        return fasttext_scorer(partial(read_model, pinned.location), identity)


def scorer_of(classifier: Classifier) -> Scorer:
    return classifier._scorer


def checked_request(k: int, threshold: float, labels: int) -> int:
    """Refuse a wrong k or threshold, and return k with -1 spelled out."""
    if isinstance(k, bool) or not isinstance(k, Integral) or (k < 1 and k != -1):
        raise InputError(f"k should be a whole number of 1 or more, or -1 for all, not {k!r:.40}")
    if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
        raise InputError(f"the threshold should be from 0 to 1, not {threshold!r:.40}")
    return labels if k == -1 else int(k)


def _of_version(identity: str | None, version: Version) -> Scorer:
    if (kind := version.setting("model", "kind")) != "classifier":
        cause = f"{version.folder} holds a {kind} model, which has no labels"
        raise InputError(cause, "train with model.kind = classifier")
    return open_scorer(SavedVersion(version), version.analyser, identity)


def _as_arrow(texts: str | Texts) -> pa.Array:
    return to_arrow([texts] if isinstance(texts, str) else require_texts(texts))

"""fastText's interface for classifiers: `import wordkiln.fasttext as fasttext`.

The names, the arguments and the results are fastText's. Like fastText, it raises ValueError.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, cast

import numpy as np

from wordkiln.corpus.labelled import PREFIX
from wordkiln.engines.choice import choose_engine
from wordkiln.errors import InputError
from wordkiln.models.classifier.classifier import all_cores, checked_request, read_scorer
from wordkiln.models.classifier.fasttext_file import write_model
from wordkiln.models.classifier.fasttext_scorer import Trained, fasttext_scorer
from wordkiln.models.classifier.model import TextClassifier
from wordkiln.models.classifier.scorer import Scorer
from wordkiln.storage.location import Address, Location
from wordkiln.storage.stored_file import unchanged
from wordkiln.text.arrow import as_binary, as_strings
from wordkiln.vectors.loading import Pinned, pin
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.sweeps import train_without_export

__all__ = ["FastText", "load_model", "train_supervised"]

# fastText's arguments in their order, with their defaults and the settings that they become.
_ARGUMENTS: dict[str, tuple[Any, str | None]] = {
    "input": (None, "input.paths"),
    "lr": (0.1, "train.learning_rate"),
    "dim": (100, "model.dim"),
    "ws": (5, None),
    "epoch": (5, "train.epochs"),
    "minCount": (1, "vocabulary.min_count"),
    "minCountLabel": (0, None),
    "minn": (0, "model.min_n"),
    "maxn": (0, "model.max_n"),
    "neg": (5, None),
    "wordNgrams": (1, "model.word_ngrams"),
    "loss": ("softmax", "model.loss"),
    "bucket": (2_000_000, "model.buckets"),
    "thread": (None, "train.threads"),
    "lrUpdateRate": (100, None),
    "t": (1e-4, None),
    "label": (PREFIX, None),
    "verbose": (2, None),
    "pretrainedVectors": ("", "train.warm_start"),
    "seed": (0, "train.seed"),
}
_ALIASES = {
    "min_count": "minCount",
    "word_ngrams": "wordNgrams",
    "lr_update_rate": "lrUpdateRate",
    "label_prefix": "label",
    "pretrained_vectors": "pretrainedVectors",
}
_WITHOUT_EFFECT = ("ws", "neg", "t", "verbose")  # fastText's classifiers ignore the first three too
_LOSSES = {"softmax": "softmax", "hs": "hierarchical", "ova": "one_vs_all"}
_AS_FASTTEXT = {
    "model.kind": "classifier",
    "model.weighting": "mean",
    "model.dropout": 0,
    "input.format": "text",
    "input.exact_ids": True,
    "input.undecodable": "replace",
    "tokenize.kind": "exact",
    "tokenize.lowercase": False,
    "vocabulary.held_out": 0,
    "vocabulary.max_size": 30_000_000,
    "run.engine": "local",
}
_LINES_AT_ONCE = 1 << 16


class FastText:
    """A supervised model."""

    def __init__(self, origin: Pinned | Trained) -> None:
        self._origin = origin
        if isinstance(origin, Pinned):  # a damaged file is refused at once
            self._scorer = read_scorer(origin)

    @cached_property
    def _scorer(self) -> Scorer:
        """A program that only saves its model does not wait for this."""
        return fasttext_scorer(cast(Trained, self._origin).as_fasttext)

    @property
    def labels(self) -> list[str]:
        return list(self._scorer.labels)

    def get_labels(self) -> list[str]:
        return self.labels

    def predict(
        self,
        text: str | list[str],
        k: int = 1,
        threshold: float = 0.0,
        on_unicode_error: str = "strict",  # labels are always decoded, so it has no effect
    ) -> tuple[Any, Any]:
        """Return a tuple of labels and an array of probabilities. For a list, a list of each."""
        texts = text if isinstance(text, list) else [text]
        if not all(isinstance(line, str) for line in texts):
            raise TypeError("predict takes a string, or a list of strings")
        if any("\n" in line for line in texts):
            raise ValueError("predict processes one line at a time (remove '\\n')")
        offsets, labels, probabilities = self._best(as_strings(texts), k, threshold)
        names = [self._scorer.labels[label] for label in labels.tolist()]
        if not isinstance(text, list):
            return tuple(names), probabilities.astype(np.float64)
        edges = list(pairwise(offsets.tolist()))
        return [names[a:b] for a, b in edges], [probabilities[a:b] for a, b in edges]

    def test(self, path: Address, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        """Return the number of lines with a known label, and the precision and recall on them."""
        ids = {name.encode(): number for number, name in enumerate(self._scorer.labels)}
        rows = right = predicted = true = 0
        with _as_value_error():
            lines = iter(Location.parse(path).read_limited(2**40).split(b"\n"))
        while batch := list(islice(lines, _LINES_AT_ONCE)):
            offsets, labels, _ = self._best(as_binary(batch).view("string"), k, threshold)
            for line, (start, end) in zip(batch, pairwise(offsets.tolist()), strict=True):
                if truth := [ids[word] for word in line.split() if word in ids]:
                    rows += 1
                    right += sum(label in truth for label in labels[start:end].tolist())
                    predicted += end - start
                    true += len(truth)
        return rows, right / predicted if predicted else np.nan, right / true if true else np.nan

    def save_model(self, path: Address) -> None:
        """Write a `.bin` file. A model that was loaded is copied as it is."""
        target = Location.parse(path)
        if isinstance(self._origin, Trained):
            write_model(self._origin.as_fasttext(), target)
            return
        stored = self._origin.location
        with target.create() as copy, unchanged(self._origin.files), stored.open_stream() as source:
            shutil.copyfileobj(source, copy)

    def _best(self, texts: Any, k: int, threshold: float) -> Any:
        threshold = min(max(threshold, 0), 1)
        with _as_value_error():
            k = checked_request(k, threshold, len(self._scorer.labels))
        return self._scorer.best(texts, k, threshold, all_cores())


def load_model(path: Address) -> FastText:
    """Open a supervised `.bin` or `.ftz` file."""
    with _as_value_error():
        if (pinned := pin(Location.parse(path))).version_name:
            raise InputError(f"{path} is no fastText file", "open it with wordkiln.load_classifier")
        return FastText(pinned)


def train_supervised(*in_order: Any, **named: Any) -> FastText:
    """Train on a file of `__label__` lines, with fastText's model, arguments and defaults."""
    given = dict(zip(_ARGUMENTS, in_order, strict=False))
    for name, value in named.items():
        if (key := _ALIASES.get(name, name)) not in _ARGUMENTS or key in given:
            raise TypeError(f"train_supervised does not take {name}, or was given it twice")
        given[key] = value
    values = _settings_of({name: default for name, (default, _) in _ARGUMENTS.items()} | given)
    with tempfile.TemporaryDirectory(prefix="wordkiln-") as scratch, _as_value_error():
        settings = build_settings(values | {"output.folder": scratch})
        with choose_engine(settings) as engine:
            fitted, _ = train_without_export(settings, engine)
        model = cast(TextClassifier, fitted.model)
        trained = Trained(
            features=model.features,
            labels=model.labels,
            inputs=fitted.weights("word").whole(pageable=False),
            outputs=fitted.weights("label").whole(pageable=False),
            epochs=settings.train.epochs,
            min_count=values["vocabulary.min_count"],
        )
    return FastText(trained)


def _settings_of(arguments: dict[str, Any]) -> dict[str, Any]:
    if arguments["input"] is None:
        raise TypeError("train_supervised needs an input")
    if arguments["loss"] not in _LOSSES:
        raise ValueError(f"loss={arguments['loss']!r} is not supported; use softmax, hs or ova")
    for name, (default, setting) in _ARGUMENTS.items():
        if not setting and name not in _WITHOUT_EFFECT and arguments[name] != default:
            raise ValueError(f"{name}={arguments[name]!r} is not supported")
    settings = {key: arguments[name] for name, (_, key) in _ARGUMENTS.items() if key}
    buckets = max(1, arguments["bucket"])
    return (
        _AS_FASTTEXT
        | settings
        | {
            "input.paths": os.fspath(arguments["input"]),
            "model.loss": _LOSSES[arguments["loss"]],
            "model.min_n": max(1, arguments["minn"]),
            "model.buckets": buckets,
            "model.max_ngrams": buckets,
            "train.threads": arguments["thread"] and min(arguments["thread"], all_cores()),
            "train.warm_start": os.fspath(arguments["pretrainedVectors"]) or None,
        }
    )


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ValueError(str(error)) from None

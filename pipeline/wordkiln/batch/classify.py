"""Adds columns to a data set, with a classifier's labels for each row's text."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.batch.added_column import RowWriter, outcome_of
from wordkiln.batch.copied_rows import find_input
from wordkiln.batch.results import JobOutput, write_result
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.cells import has_content
from wordkiln.engines.base import Engine
from wordkiln.errors import Advice, InputError
from wordkiln.models.classifier.classifier import (
    Classifier,
    checked_request,
    read_scorer,
    scorer_of,
)
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Result
from wordkiln.vectors.loading import Pinned, pin

NAME_ADVICE = Advice("choose another name with prefix=", "choose another name with --prefix")


@dataclass(frozen=True)
class Request:
    """Either the best labels, or the probabilities of named ones."""

    k: int = 1
    threshold: float = 0.0
    labels: Sequence[str] = ()
    prefix: str = "predicted_"  # of the new columns

    def check(self, known: Sequence[str]) -> None:
        checked_request(self.k, self.threshold, len(known))
        if self.labels and (self.k != 1 or self.threshold):
            cause = "named labels get their probabilities, whichever labels are best"
            raise InputError(cause, "give either those labels, or a number and a threshold")
        if missing := [name for name in self.labels if name not in known]:
            cause = f"the classifier has no label {missing[0]!r:.40}"
            raise InputError(cause, f"its labels are {', '.join(known):.600}")
        if len({name.casefold() for name in self.labels}) < len(self.labels):
            raise InputError("a label is named twice")

    @property
    def schema(self) -> pa.Schema:
        columns = {"label": pa.string(), "probability": pa.float32()}
        if self.labels:
            columns = dict.fromkeys(self.labels, pa.float32())
        elif self.k != 1:
            columns = {"labels": pa.list_(pa.string()), "probabilities": pa.list_(pa.float32())}
        return pa.schema((self.prefix + name, kind) for name, kind in columns.items())


@dataclass(frozen=True)
class LabelColumns:
    """The columns to add. Tasks call it with the texts. A row without text gets nulls."""

    fetch: Callable[[], Classifier]  # inside a task
    request: Request
    takes_ids = False

    @property
    def names(self) -> list[str]:
        return list(self.request.schema.names)

    @property
    def width(self) -> int:
        is_narrow = self.request.k == 1 and not self.request.labels
        return 16 if is_narrow else len(self.fetch().labels)

    def __call__(self, texts: pa.Array) -> list[pa.ChunkedArray]:
        is_blank = ~has_content(texts)
        columns = self._of_named(texts) if self.request.labels else self._of_best(texts)
        return [
            pa.chunked_array([pc.if_else(is_blank, pa.nulls(len(texts), cells.type), cells)])
            for cells in columns
        ]

    def has_answer(self, cells: pa.ChunkedArray) -> bool:
        """With a threshold, no label is an answer too."""
        return bool(self.request.threshold) or cells.null_count < len(cells)

    def _of_named(self, texts: pa.Array) -> list[pa.Array]:
        classifier = self.fetch()
        probabilities = scorer_of(classifier).probabilities(texts)
        columns = map(classifier.labels.index, self.request.labels)
        return [pa.array(probabilities[:, column], from_pandas=True) for column in columns]

    def _of_best(self, texts: pa.Array) -> list[pa.Array]:
        classifier = self.fetch()
        k = checked_request(self.request.k, self.request.threshold, len(classifier.labels))
        offsets, labels, probabilities = scorer_of(classifier).best(
            texts, k, self.request.threshold
        )
        items = [pa.array(classifier.labels, pa.string()).take(labels), pa.array(probabilities)]
        if self.request.k != 1:
            return [pa.ListArray.from_arrays(offsets, values) for values in items]
        places = pa.array(offsets[:-1], mask=np.diff(offsets) == 0)
        return [values.take(places) for values in items]


@lru_cache(maxsize=1)
def load_once(model: Pinned) -> Classifier:
    """Open the classifier once in each Python worker, which runs many tasks."""
    return Classifier(read_scorer(model))


def classify(
    model: Location,
    source: InputSettings,
    folder: Location,
    request: Request,
    engine: Engine,
    keep: Sequence[str] = (),
) -> Result:
    if source.period or source.group_by:
        raise InputError("classify copies every row", "leave out input.period and input.group_by")
    files = find_input(source, folder)
    pinned = pin(model)
    request.check(load_once(pinned).labels)
    added = LabelColumns(partial(load_once, pinned), request)

    def work(staged: Location) -> JobOutput:
        written = RowWriter("classify", added, source, staged, keep, NAME_ADVICE).copy(
            files, engine
        )
        refusal = InputError(f"no row of {source.name} has a text", "check input.column")
        return outcome_of(written, source.name, "unlabelled_rows", refusal)

    settings = {"input": source.model_dump(mode="json"), **asdict(request)}
    inputs = [file.location for file in files]
    return write_result("classify", folder, pinned, settings, inputs, engine, work)

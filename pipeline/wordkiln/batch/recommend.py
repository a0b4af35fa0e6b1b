"""Writes recommendations for every item of a model, or for every session of a data set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Floats
from wordkiln.batch.added_column import RowWriter, Written, outcome_of
from wordkiln.batch.copied_rows import find_input
from wordkiln.batch.knn import require_count
from wordkiln.batch.results import TASK_PRODUCTS, JobOutput, load_once, write_result
from wordkiln.config.loading import validate_settings
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.file_formats import detect_format, separator_as_in_training
from wordkiln.corpus.files import find_files
from wordkiln.corpus.sources.base import Rows
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Result
from wordkiln.text.token_ids import Sentences
from wordkiln.text.word_list import WordList
from wordkiln.vectors.embeddings import lexicon_of, recommender_of
from wordkiln.vectors.loading import Pinned, is_standalone, pin
from wordkiln.vectors.neighbours import Filter
from wordkiln.vectors.queries import make_filter
from wordkiln.vectors.recommending import Preferences
from wordkiln.vectors.serving import open_serving
from wordkiln.vectors.versions.saved_version import SavedVersion
from wordkiln.vectors.versions.version import SETTINGS, find_version

_EVENT_SETTINGS = ("column", "group_by", "exact_ids", "headings")
_ORDER_SETTINGS = ("order_by", "session_gap", "time_format")
_FEWEST_ITEMS = 4096


@dataclass(frozen=True)
class Request:
    topn: int = 10
    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    preferences: Preferences = field(default_factory=Preferences)

    def __post_init__(self) -> None:
        require_count(self.topn)


def with_training_columns(vectors: Location, values: Mapping[str, Any]) -> dict[str, Any]:
    """Add the training's columns of events, unless the input is text or `group_by` is unset."""
    if is_standalone(vectors) or not values.get("input.group_by", True):
        return dict(values)
    trained = find_version(vectors).section("input", InputSettings)
    files = {name: values.get(name) for name in ("input.paths", "input.format", "input.separator")}
    given = validate_settings(files).input
    if not trained.group_by or not (given.paths or values.get("input.table")):
        return dict(values)
    names = _EVENT_SETTINGS + (_ORDER_SETTINGS if values.get("input.order_by", True) else ())
    inherited = {name: getattr(trained, name) for name in names}
    if given.paths:
        first = find_files(given.paths)[0].location
        inherited["separator"] = given.separator or separator_as_in_training(first, trained)
        if detect_format(first, given.model_copy(update=inherited)) == "text":
            return dict(values)
    return {f"input.{name}": value for name, value in inherited.items()} | dict(values)


def recommend_all(
    vectors: Location,
    source: InputSettings,
    folder: Location,
    request: Request,
    engine: Engine,
    keep: Sequence[str] = (),
) -> Result:
    """Write a list for each session. Without input, each item of the model is a session."""
    has_input = bool(source.paths or source.table)
    if not has_input and request.preferences.repeats is None:  # or each item would lead its list
        request = replace(request, preferences=replace(request.preferences, repeats=False))
    pinned = pin(vectors)
    if keep and (source.group_by or not has_input):
        raise InputError("columns can be kept only of input that has a row for each session")
    if source.period and not source.group_by:
        raise InputError("input.period applies only to a table of events")
    if not is_standalone(pinned.location):  # refused before an engine starts
        version = find_version(pinned.location)
        version.require_as_listed(SETTINGS)
        open_serving(SavedVersion(version)).require_predictor()
    files = find_input(source, folder) if has_input else []

    def work(staged: Location) -> JobOutput:
        size, allowed = engine.run_alone(partial(_prepare, pinned, request))
        column = _Recommendations(pinned, request.topn, allowed, request.preferences)
        writer = RowWriter("recommend", column, source, staged, keep)
        if not has_input:
            written = _for_items(writer, pinned, size, engine)
        else:
            written = writer.copy(files, engine)
        refusal = _nothing_recommended(written, pinned, source)
        return outcome_of(written, source.name, "rows_without_known_item", refusal)

    settings: dict[str, Any] = {"top": request.topn, **asdict(request.preferences)}
    settings |= {"input": source.model_dump(mode="json")} if has_input else {}
    inputs = [file.location for file in files]
    return write_result("recommend", folder, pinned, settings, inputs, engine, work)


def _nothing_recommended(
    written: Sequence[Written], pinned: Pinned, source: InputSettings
) -> InputError:
    if all(counts["nulls"] == counts["rows"] for _, counts in written):
        return InputError(f"{pinned.location} knows no item of {source.name}", "check input.column")
    cause = "no item is left to recommend for any row"
    return InputError(cause, "check the candidates and the excluded items")


def _prepare(pinned: Pinned, request: Request) -> tuple[int, Filter]:
    vectors = load_once(pinned)
    size = len(recommender_of(vectors).predictor.outputs)
    allowed = make_filter(lexicon_of(vectors), request.exclude, request.candidates)
    if allowed.candidates is not None and not len(allowed.candidates):
        raise InputError(f"{pinned.location} knows none of the candidates")
    return size, allowed


@dataclass(frozen=True)
class _Recommendations:
    vectors: Pinned
    topn: int
    allowed: Filter
    preferences: Preferences
    names = ("recommendations",)

    @property
    def width(self) -> int:
        return load_once(self.vectors).dim + 8 * self.topn

    @property
    def takes_ids(self) -> bool:
        return lexicon_of(load_once(self.vectors)).analyser.settings.holds_ids

    def __call__(self, sessions: pa.Array) -> list[pa.ChunkedArray]:
        """Recommend for each session. A column of dictionary type holds the model's own rows."""
        lexicon = lexicon_of(load_once(self.vectors))
        recommender = recommender_of(load_once(self.vectors))
        if pa.types.is_dictionary(sessions.type):
            histories = Sentences.singly(sessions.indices.to_numpy())
        else:
            block = lexicon.analyser.block(sessions)
            items = block.by_text(len(sessions))
            rows = lexicon.item_rows(block.spellings.to_pylist()).astype(np.int32)[items.words]
            is_known = (rows >= 0) & (rows < len(recommender.predictor.outputs))
            histories = Sentences(items.offsets, rows).mask_words(is_known)
        asked = Sentences(np.unique(histories.offsets), histories.words)
        best, scores = recommender.recommend(asked, self.topn, self.allowed, self.preferences)
        return [self._as_column(best, scores, histories.lengths > 0)]

    def has_answer(self, cells: pa.ChunkedArray) -> bool:
        return len(pc.list_flatten(cells)) > 0

    def _as_column(self, best: Sentences, scores: Floats, was_asked: Any) -> pa.ChunkedArray:
        rows, which = np.unique(best.words, return_inverse=True)
        words = load_once(self.vectors).words
        items = pa.array([words[row] for row in rows], pa.string()).take(which)
        pairs = pa.StructArray.from_arrays([items, scores], ["item", "score"])
        offsets = best.offsets[np.concatenate([[0], np.cumsum(was_asked)])]
        return pa.chunked_array(
            [pa.ListArray.from_arrays(offsets, pairs, mask=pa.array(~was_asked))]
        )


def _for_items(writer: RowWriter, pinned: Pinned, size: int, engine: Engine) -> list[Written]:
    def write(task: tuple[int, int]) -> Written:
        number, start = task
        rows = np.arange(start, min(start + step, size))
        words = load_once(pinned).words
        items = pa.DictionaryArray.from_arrays(rows, WordList.of(words).array)
        table = pa.table({"item": items.dictionary_decode()})
        return writer.write(number, [Rows(table, items, 0, rows)])

    step = max(_FEWEST_ITEMS, min(TASK_PRODUCTS // size, math.ceil(size / engine.capacity.cores)))
    return engine.map(write, [*enumerate(range(0, size, step))], "recommend")

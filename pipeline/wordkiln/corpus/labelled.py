"""Reads each row as one text with its labels and its weight. Plain text has fastText's form.

The lines get two more columns: `labels`, with a line break between two cells, and `weight`.
"""

import re
from collections.abc import Callable, Container, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats
from wordkiln.config.sections import LabelledInput
from wordkiln.corpus.cells import as_keys, from_array
from wordkiln.corpus.columns import (
    LABEL_COLUMNS,
    FieldPath,
    column_number,
    dotted,
    fold_name,
    is_list,
    paths_in_schema,
)
from wordkiln.corpus.formats.records import Records
from wordkiln.corpus.pairs.labels import class_names
from wordkiln.corpus.written_lists import as_single_items, lists_or, unmistakable_lists
from wordkiln.errors import InputError
from wordkiln.text.arrow import contiguous, on_one_line
from wordkiln.text.cell_errors import CellError, naming_lines

PREFIX = "__label__"
LIST_SEPARATORS = ",;|"
_FLAGS = {"0", "1", "true", "false", "True", "False"}
_LONGEST_LABEL = 1000  # bytes
_LARGEST_WEIGHT = 1e30


def cells_of_row(written: str) -> list[str]:
    return list(dict.fromkeys(written.split("\n")))


def split_cell(cell: str, separators: str) -> list[str]:
    """Return the distinct labels between these separators."""
    parts = re.split(f"[{separators}]", cell) if separators else [cell]
    return list(dict.fromkeys(filter(None, map(str.strip, parts)))) or [cell]


def labels_among(written: str, known: Container[str], has_several: bool) -> list[str]:
    """Return a row's labels for a trained model. A cell that it knows is never split.

    If its rows had several labels, one known part makes a cell a list. Otherwise all must be known.
    """
    labels = []
    for cell in cells_of_row(written):
        parts = split_cell(cell, LIST_SEPARATORS)
        are_known = (any if has_several else all)(part in known for part in parts)
        labels += parts if are_known and cell not in known else [cell]
    return list(dict.fromkeys(labels))


def labelled_lines(block: pa.Table, exact: bool | None) -> tuple[pa.Table, dict[str, int]]:
    """Take the words that start with `__label__` out of lines of plain text. None is blank."""
    spaced = pc.binary_join_element_wise(" ", contiguous(block["text"]), "")
    for space in "\t" if exact else "\t\xa0":
        spaced = pc.replace_substring(spaced, f"{space}{PREFIX}", f" {PREFIX}")
    # A line's first piece is text. Each later one is a label, and then any more text.
    pieces = pc.split_pattern(spaced, f" {PREFIX}")
    offsets = pieces.offsets.to_numpy()
    split = pc.ascii_split_whitespace if exact else pc.utf8_split_whitespace
    halves = split(pieces.flatten(), max_splits=1)
    is_labelled = np.ones(len(halves), np.bool_)
    is_labelled[offsets[:-1]] = False
    is_label = np.zeros(len(halves.values), np.bool_)
    is_label[halves.offsets.to_numpy()[:-1][is_labelled]] = True
    of_lines = pa.ListArray.from_arrays(halves.offsets.to_numpy()[offsets], halves.values)
    texts = pc.binary_join(_filter_items(of_lines, ~is_label), " ")
    weights = np.ones(len(block), np.float32)
    labels = _plain_labels(_filter_items(of_lines, is_label), exact)
    return _usable(texts, block["line"], labels, weights)


class LabelReader:
    """Reads the batches of one split of a table, in their order."""

    def __init__(self, origin: str, settings: LabelledInput) -> None:
        self._origin = origin
        self._settings = settings
        self._given = {
            "label_column": settings.label_column,
            "weight_column": settings.weight_column,
        }
        self._seen: dict[str, None] = {}  # the names of all columns
        self._found = set[str]()  # the settings whose columns have occurred

    def keeps(self, column: str) -> bool:
        given = (fold_name(name).partition(".")[0] for name in self._given.values() if name)
        usual = () if self._settings.label_column else LABEL_COLUMNS
        return fold_name(column).partition(".")[0] in (*given, *usual)

    def lines(
        self, batch: Records, rows: Counts, describe_line: Callable[[int], str]
    ) -> tuple[pa.Table, dict[str, int]]:
        """Return a line for each of these rows, and the number that are left out, by reason."""
        self._seen |= dict.fromkeys(batch.kept.schema.names)
        records = batch.table.take(rows)
        texts = contiguous(records["text"])
        if pa.types.is_string(texts.type):
            texts = on_one_line(texts)
        label_path, weight_path = self.find(batch.kept.schema, batch.text_name)

        def cells(path: FieldPath) -> pa.Array:
            return from_array(contiguous(batch.kept[path[0]].take(rows)), path[1:], False)

        labels = as_single_items(pa.nulls(len(rows), pa.string()))
        weights = np.full(len(rows), np.nan if self._settings.weight_column else 1, np.float32)
        with naming_lines(records["line"], describe_line):
            if label_path:
                names = class_names(batch.kept.schema, label_path)
                labels = self._labels(cells(label_path), dotted(label_path), names)
            if weight_path:
                weights = _weights(cells(weight_path), dotted(weight_path))
            return _usable(texts, records["line"], labels, weights)

    def find(self, schema: pa.Schema, text_name: str) -> list[FieldPath | None]:
        """Find the columns of labels and of weights. JSON leaves out a field that is null."""
        paths = [path for path in paths_in_schema(schema) if dotted(path) != text_name]
        found: list[FieldPath | None] = []
        for key, name in self._given.items():
            wanted = [[fold_name(name)]] if name else []
            if key == "label_column" and not name:
                wanted = [["label"], list(LABEL_COLUMNS)]
            matches: list[FieldPath] = []
            for names in wanted:
                matches = matches or [path for path in paths if fold_name(dotted(path)) in names]
            if not matches and name and (number := column_number(name)):
                matches = [(column,) for column in schema.names[number - 1 : number]]
            if len(matches) > 1:
                listed = " and ".join(map(dotted, matches))
                raise InputError(f"{self._origin} has {listed}", f"set input.{key} to one of them")
            self._found |= {key} if matches else set()
            found.append(matches[0] if matches else None)
        if self._settings.weight_column and "weight_column" not in self._found:
            self._refuse("weight_column", schema.names)
        return found

    def require_labels(self, columns: list[str] | None = None) -> None:
        """Call after the last batch, which in JSON settles whether there is such a column."""
        if (columns := columns or list(self._seen)) and "label_column" not in self._found:
            self._refuse("label_column", columns)

    def _refuse(self, key: str, columns: list[str]) -> None:
        name = self._given[key]
        problem = f"no column {name!r}" if name else "no obvious column of labels"
        choices = ", ".join(map(repr, columns))
        raise InputError(
            f"{self._origin} has {problem}", f"set input.{key} to one of {choices:.600}"
        )

    def _labels(self, cells: pa.Array, column: str, names: list[str]) -> pa.ListArray:
        """Return each row's labels. `names` are those that a data set stored for its numbers."""
        if is_list(cells.type):
            lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
            items = as_keys(self._origin, column, pc.list_flatten(cells), self._settings)
            lists = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), items)
        else:
            texts = as_keys(self._origin, column, cells, self._settings)
            lists = lists_or(unmistakable_lists(texts, are_ids=True), as_single_items(texts))
        labels = _plain_labels(lists, self._settings.exact_ids, names)
        longest = pc.max(pc.list_value_length(labels)).as_py() or 0
        if longest > 2 and set(labels.flatten().unique().to_pylist()) <= _FLAGS:
            raise InputError(
                f"{self._origin}: {column} holds a flag for each label, as in [0, 1, 0]",
                "give each row the names or the numbers of the labels that it has",
            )
        return labels


def _plain_labels(
    lists: pa.ListArray, exact: bool | None, names: Sequence[str] = ()
) -> pa.ListArray:
    """Spell each label in one way. If some labels are missing, pandas writes 1 as 1.0."""
    by_number = {str(number): name for number, name in enumerate(names)}
    if names:
        by_number["-1"] = ""  # how Hugging Face marks a row without a label

    def plain(label: str) -> str:
        if not exact:
            label = " ".join(label.split()).removeprefix(PREFIX)
            label = re.sub(r"^(-?\d+)\.0$", r"\1", label)
        return by_number.get(label, label).replace("\n", " ")

    encoded = lists.flatten().fill_null("").dictionary_encode()
    spelled = pa.array([*map(plain, encoded.dictionary.to_pylist())], pa.string())
    offsets = lists.offsets.to_numpy()
    return pa.ListArray.from_arrays(offsets - offsets[0], spelled.take(encoded.indices))


def _weights(cells: pa.Array, column: str) -> Floats:
    if pa.types.is_primitive(cells.type):
        return np.array(cells.cast(pa.float32(), safe=False).fill_null(np.nan))
    weights = np.empty(len(cells), np.float32)
    for row, cell in enumerate(cells.to_pylist()):
        try:
            weights[row] = np.nan if cell in (None, "") else min(float(cell), 2 * _LARGEST_WEIGHT)
        except (TypeError, ValueError):
            raise CellError(row, f"{column} should be a number, not {cell!r:.40}") from None
    return weights


def _usable(
    texts: pa.Array, lines: pa.ChunkedArray, labels: pa.ListArray, weights: Floats
) -> tuple[pa.Table, dict[str, int]]:
    """Leave out the rows without a label, and those that weigh nothing."""
    sizes = pc.binary_length(labels.flatten()).to_numpy()
    if sizes.max(initial=0) > _LONGEST_LABEL:
        row = pc.list_parent_indices(labels)[sizes.argmax()].as_py()
        raise CellError(row, f"a label has {sizes.max():,} bytes", "check input.label_column")
    labels = _filter_items(labels, sizes > 0)
    has_label = pc.list_value_length(labels).to_numpy() > 0
    is_wrong = has_label & ~((weights >= 0) & (weights <= _LARGEST_WEIGHT))
    if is_wrong.any():
        weight = weights[row := int(is_wrong.argmax())]
        found = "has no weight" if np.isnan(weight) else f"has the weight {weight:g}"
        raise CellError(row, f"the row {found}", "give each labelled row a weight of 0 or more")
    is_used = has_label & (weights > 0)
    columns = {"text": texts, "line": lines, "labels": pc.binary_join(labels, "\n")}
    skipped = {
        "rows_without_label": int((~has_label).sum()),
        "rows_without_weight": int((has_label & ~is_used).sum()),
    }
    return pa.table(columns | {"weight": weights}).filter(is_used), skipped


def _filter_items(lists: pa.ListArray, is_kept: NDArray[np.bool_]) -> pa.ListArray:
    offsets = np.append(0, np.cumsum(is_kept))[lists.offsets.to_numpy()]
    return pa.ListArray.from_arrays(offsets, lists.flatten().filter(is_kept))

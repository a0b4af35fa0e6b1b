"""Finds the columns of positives, negatives and labels, and asks about those that look like one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.config.sections import PairInput
from wordkiln.corpus.cells import from_array
from wordkiln.corpus.columns import (
    ANCHOR_COLUMNS,
    STRINGS,
    FieldPath,
    column_number,
    dotted,
    fold_name,
    given_columns,
    is_list,
    paths_in_schema,
)
from wordkiln.corpus.pairs.labels import MATCHES, MISMATCHES, NEITHER, plain_label
from wordkiln.corpus.written_lists import as_single_items, lists_or, unmistakable_lists
from wordkiln.errors import InputError
from wordkiln.text.arrow import contiguous

_OF_TEXTS = r"(_(passage|text|doc|document|ctx|context|sentence|answer|response)s?)?"
# By setting, the patterns of the usual names. A later one counts only if no column fits an earlier.
_USUAL = {
    "positive_column": (
        "positives?|pos|answer|response|hypothesis|sentence2|text2|question2|title|document|passage"
        "|context",
        f"(positive|pos){_OF_TEXTS}|passages|passage_text|documents|docs",
    ),
    "negative_column": (rf"(hard_?)?(negatives?|negs?){_OF_TEXTS}(_?\d+)?",),
    "label_column": ("label|gold_label|clicked|is_duplicate", "labels"),
}
_TEXT_FIELDS = ("text", "passage_text", "content", "contents", "body")
_LIKE_A_LABEL = re.compile("score|label|relevan|rating|grade|similar|match$")
_LIKE_NEGATIVES = re.compile(
    r"(\b|_|hard)neg(ative)?s?(\b|_|\d)|rejected|distractor|incorrect|wrong"
)
# An index, or what is known about a text.
_NEVER_A_LABEL = re.compile(
    r"(ids?|idx|index)$|^_c0$|^unnamed|^__index|^(hard_?)?(neg(ative)?|pos(itive)?)s?[_.]"
)
_LIKE_A_MISMATCH = (*MISMATCHES, "-1")
_MOST_SPELLINGS = 32


class PairPaths(NamedTuple):
    """The columns that a batch has. JSON leaves out a field that is null."""

    positive: FieldPath | None
    negatives: list[FieldPath]
    label: FieldPath | None


class PairColumns:
    """Finds the other columns of one file or table, beside that of the anchors."""

    def __init__(self, origin: str, settings: PairInput) -> None:
        self._origin = origin
        self._settings = settings
        self._seen: dict[str, None] = {}  # the names of all columns, in their order
        self._found = set[str]()  # the settings whose columns have occurred
        self._given = {key: name for key in _USUAL if (name := getattr(settings, key))}
        self._taken = set(map(fold_name, given_columns(settings)))
        if not settings.column:
            self._taken |= set(ANCHOR_COLUMNS)
        self.names = dict(self._given)  # by setting, of the columns that are expected

    def keeps(self, column: str) -> bool:
        """Note a column, and return whether the pairs need it. Readers ask of each, in order."""
        self._seen[column] = None
        name = fold_name(column)
        given = (fold_name(self._named(key)) for key in self._given)
        if any(name in (path, path.partition(".")[0]) for path in given):
            return True
        return any(self._is_usual(name, pattern) for key in _USUAL for pattern in self._usual(key))

    def find(self, schema: pa.Schema) -> PairPaths:
        """Find a batch's columns. The first batch must have the positives."""
        paths = PairPaths(
            self._only("positive_column", schema),
            self._matching("negative_column", schema),
            self._only("label_column", schema),
        )
        first_of_each = (paths.positive, next(iter(paths.negatives), None), paths.label)
        present = {key: path for key, path in zip(_USUAL, first_of_each, strict=True) if path}
        if self._found and paths.label and "label_column" not in self.names:
            cause = f"{self._origin}: its first rows have no label, but later ones do"
            raise InputError(cause, "set input.label_column to skip the rows without one")
        self._found |= set(present)
        self.names |= {key: dotted(path) for key, path in present.items()}
        if "positive_column" not in self._found:
            self.require_named()
            cause = f"{self._origin} has no obvious column of texts that match the anchors"
            raise InputError(cause, self._choose("positive_column"))
        return paths

    def require_named(self) -> None:
        """Raise if a named column never occurred. In JSON, only the last batch settles that."""
        if self._seen and (key := min(self._given.keys() - self._found, default=None)):
            cause = f"{self._origin} has no column {self._given[key]!r}"
            raise InputError(cause, self._choose(key))

    def _named(self, key: str) -> str:
        """Return the name that a setting gives, or that of the column with its number."""
        name: str = self._given[key]
        number = column_number(name)
        is_position = number and name not in self._seen and number <= len(self._seen)
        return list(self._seen)[number - 1] if number and is_position else name

    def _usual(self, key: str) -> tuple[str, ...]:
        return _USUAL[key] if getattr(self._settings, key) is None else ()

    def _is_usual(self, name: str, pattern: str) -> bool:
        return name not in self._taken and bool(re.fullmatch(pattern, re.sub("[- ]", "_", name)))

    def _only(self, key: str, schema: pa.Schema) -> FieldPath | None:
        if len(matches := self._matching(key, schema)) > 1:
            names = " and ".join(map(dotted, matches))
            raise InputError(f"{self._origin} has {names}", f"set input.{key} to one of them")
        return matches[0] if matches else None

    def _matching(self, key: str, schema: pa.Schema) -> list[FieldPath]:
        paths = [*paths_in_schema(schema)]
        matches = []
        if key in self._given:
            wanted = fold_name(self._named(key))
            matches = [path for path in paths if fold_name(dotted(path)) == wanted]
        for pattern in self._usual(key):
            columns = (name for name in schema.names if self._is_usual(fold_name(name), pattern))
            matches = matches or [(name,) for name in columns]
        return [self._text_within(path, paths, key) for path in matches]

    def _text_within(self, path: FieldPath, paths: list[FieldPath], key: str) -> FieldPath:
        """Return the field of text, if the column holds objects with an id and a title too."""
        fields = [inner for inner in paths if inner[:-1] == path]
        texts = [field for field in fields if fold_name(field[-1]) in _TEXT_FIELDS]
        if fields and len(texts) != 1:
            listed = ", ".join(repr(dotted(field)) for field in fields)
            cause = f"{self._origin} has fields inside {dotted(path)!r}"
            raise InputError(cause, f"set input.{key} to one of {listed:.600}")
        return texts[0] if texts else path

    def _choose(self, key: str) -> str:
        return f"set input.{key} to one of {', '.join(map(repr, self._seen)):.600}"


class UnusedColumns:
    """Watches the other columns of a split. Leaving out labels would make every row a match."""

    def __init__(self, origin: str, settings: PairInput) -> None:
        self._origin = origin
        self._settings = settings
        # By name, the values so far, or None once one of them is no label.
        self._values: dict[str, set[str] | None] = {}

    def note(self, batch: pa.Table, used: PairPaths, anchor_name: str) -> None:
        taken = {anchor_name, *given_columns(self._settings)}
        taken |= {dotted(path) for path in (used.positive, *used.negatives) if path}
        taken = set(map(fold_name, taken))
        paths = [*paths_in_schema(batch.schema)]
        parents = {path[:-1] for path in paths}
        for path in paths:
            name = fold_name(dotted(path))
            if path in parents or name in taken or batch.schema.names.count(path[0]) > 1:
                continue
            is_beside_negatives = any(path[0] == other[0] for other in used.negatives)
            if self._settings.negative_column is None and not is_beside_negatives:
                self._require_no_negatives(path, batch)
            may_be_label = not _NEVER_A_LABEL.search(name)
            if self._settings.label_column is None and not used.label and may_be_label:
                self._note_values(path, batch)

    def require_no_labels(self) -> None:
        """Call after the last batch. Until then, a column of counts may have held only 0 and 1."""
        for name, values in self._values.items():
            if values and not values.isdisjoint(_LIKE_A_MISMATCH):
                raise self._about_labels(name, sorted(values))

    def _require_no_negatives(self, path: FieldPath, batch: pa.Table) -> None:
        if _LIKE_NEGATIVES.search(fold_name(path[0])) and not re.search(
            "(ids?|scores?)$", fold_name(path[-1])
        ):
            values = _values_at(path, batch)
            if (
                values.type in STRINGS
                and pc.any(pc.match_substring_regex(values, r"\pL\pL")).as_py()
            ):
                raise InputError(
                    f"{self._origin} has the column {dotted(path)!r}, perhaps of hard negatives",
                    f"set input.negative_column to {dotted(path)!r}, or to false if it does not",
                )

    def _note_values(self, path: FieldPath, batch: pa.Table) -> None:
        name = dotted(path)
        if (known := self._values.setdefault(name, set())) is None:
            return
        values = {plain_label(value) for value in _spellings(_values_at(path, batch))}
        if _LIKE_A_LABEL.search(fold_name(path[-1])) and not values <= {*MATCHES, ""}:
            raise self._about_labels(name, sorted(values))
        self._values[name] = (
            known | values if values <= {*MATCHES, *_LIKE_A_MISMATCH, *NEITHER} else None
        )

    def _about_labels(self, name: str, values: list[str]) -> InputError:
        shown = ", ".join([value[:20] for value in values if value][:4])
        return InputError(
            f"{self._origin} has the column {name!r}, which may say whether a row's texts match "
            f"(it holds {shown})",
            f"set input.label_column to {name!r}, or to false if all rows are matches",
        )


def _values_at(path: FieldPath, batch: pa.Table) -> pa.Array:
    values = from_array(contiguous(batch[path[0]]), path[1:], joins_texts=False)
    while is_list(values.type):
        values = pc.list_flatten(values)
    return values


def _spellings(values: pa.Array) -> Iterator[object]:
    """Yield some of the distinct values. Those of a written list count singly."""
    try:
        distinct = pc.unique(values)[:_MOST_SPELLINGS]
        if distinct.type == pa.string():
            lists = unmistakable_lists(distinct, are_ids=True)
            distinct = lists_or(lists, as_single_items(distinct)).flatten()
        yield from distinct.to_pylist()
    except (pa.ArrowException, InputError, ValueError, OverflowError):
        yield values.type  # which is no label

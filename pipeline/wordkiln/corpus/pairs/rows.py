"""Turns a row into a line for each of its texts, the anchor first. `role` tells them apart."""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts
from wordkiln.config.sections import PairInput
from wordkiln.corpus.cells import as_keys, as_text, from_array, has_content
from wordkiln.corpus.columns import FieldPath, dotted, is_list
from wordkiln.corpus.formats.records import Records
from wordkiln.corpus.gaps import SplitGaps
from wordkiln.corpus.pairs.columns import PairColumns, UnusedColumns
from wordkiln.corpus.pairs.labels import SKIPPED, Role, class_names, plain_label, roles_of
from wordkiln.corpus.written_lists import as_single_items, lists_or, unmistakable_lists
from wordkiln.errors import InputError
from wordkiln.text.arrow import TOKEN_LISTS, contiguous, on_one_line
from wordkiln.text.cell_errors import CellError, naming_lines, within_lists

_NAMES = ["text", "row", "role"]


class PairReader:
    """Reads the batches of one split, in their order."""

    def __init__(self, origin: str, settings: PairInput) -> None:
        self.columns = PairColumns(origin, settings)
        self._origin = origin
        self._settings = settings
        self._unused = UnusedColumns(origin, settings)
        # By setting and name, the texts of a detected column: with a letter (True), and without.
        self._by_letters = defaultdict[tuple[str, str], Counter[bool]](Counter)

    def lines(
        self, batch: Records, describe_line: Callable[[int], str], gaps: SplitGaps
    ) -> tuple[pa.Table, dict[str, int]]:
        """Return a line for each text, and the number of rows that are left out, by reason."""
        records, kept, anchor_name = batch
        if pa.types.is_list(records["text"].type):
            cause = f"{self._origin}: an anchor should be a text, not a list"
            raise InputError(
                cause, "join its tokens with spaces; if it lists both texts, give each a column"
            )
        paths = self.columns.find(kept.schema)
        self._unused.note(kept, paths, anchor_name)
        names = self.columns.names
        rows = np.arange(len(records))
        with naming_lines(records["line"], describe_line):
            lists = self._texts("positive_column", kept, paths.positive, len(rows))
            roles = np.full(len(lists.flatten()), Role.POSITIVE)
            if "label_column" in names:
                roles, is_labelled = self._roles(kept, paths.label, lists)
                gaps.note("label", names["label_column"], is_labelled, records["line"])
            partners = _by_text(lists, roles)
            negatives = [
                self._texts("negative_column", kept, path, len(rows)) for path in paths.negatives
            ]

        has_partner = np.isin(rows, partners["row"].to_numpy())
        gaps.note("positive", names["positive_column"], has_partner, records["line"])
        is_whole = has_partner & has_content(records["text"])
        partners = partners.filter(pc.not_equal(partners["role"], SKIPPED))
        is_used = is_whole & np.isin(rows, partners["row"].to_numpy())
        anchor = Role.LABELLED_ANCHOR if "label_column" in names else Role.ANCHOR
        texts = [pa.table([records["text"], rows, np.full(len(rows), anchor)], _NAMES), partners]
        texts += [
            _by_text(cells, np.full(len(cells.flatten()), Role.NEGATIVE)) for cells in negatives
        ]
        lines = pa.concat_tables(texts)
        lines = lines.filter(is_used[lines["row"].to_numpy()]).sort_by("row")
        columns = {
            "text": on_one_line(lines["text"]),
            "line": records["line"].take(lines["row"]),
            "role": lines["role"].cast(pa.int8()),
        }
        skipped = {
            "rows_without_text": int((~is_whole).sum()),
            "rows_with_other_label": int((is_whole & ~is_used).sum()),
        }
        return pa.table(columns), skipped

    def require_plain_meaning(self) -> None:
        """Call after the last batch, when all values of each column have been seen."""
        self._unused.require_no_labels()
        for (key, name), by_letters in self._by_letters.items():
            if by_letters[False] > 1 and not by_letters[True]:
                raise InputError(
                    f"{self._origin}: {name!r} holds only numbers, which may be ids or ranks",
                    f"set input.{key} to the column of texts, or to {name!r} if it is that",
                )

    def _texts(self, key: str, kept: pa.Table, path: FieldPath | None, size: int) -> pa.ListArray:
        """Return each row's texts. A cell holds one, or a list of them."""
        if not path:
            return as_single_items(pa.nulls(size, pa.string()))
        texts = as_text(self._origin, dotted(path), _cells(kept, path), self._settings)
        if not pa.types.is_list(texts.type):
            texts = lists_or(unmistakable_lists(texts, are_ids=False), as_single_items(texts))
        if getattr(self._settings, key) is None:
            filled = texts.flatten().filter(has_content(texts.flatten()))
            has_letter = pc.match_substring_regex(filled, r"\pL")
            counts = {True: has_letter.true_count, False: has_letter.false_count}
            self._by_letters[key, dotted(path)].update(counts)
        return texts

    def _roles(
        self, kept: pa.Table, path: FieldPath | None, texts: pa.ListArray
    ) -> tuple[Counts, NDArray[np.bool_]]:
        """Return the role of each text, and which rows have a label."""
        lengths = np.asarray(pc.list_value_length(texts))
        if not path:  # JSON leaves out null fields
            return np.full(lengths.sum(), SKIPPED), np.zeros(len(texts), np.bool_)
        labels: list[str] = []
        is_labelled = np.zeros(len(texts), np.bool_)
        for row, cell in enumerate(self._labels(_cells(kept, path), dotted(path))):
            listed = cell if isinstance(cell, list) else [cell] * lengths[row]
            if len(listed) != lengths[row]:
                cause = f"{dotted(path)} has {len(listed)} labels for {lengths[row]} texts"
                raise CellError(row, cause)
            labels += map(plain_label, listed)
            is_labelled[row] = bool(plain_label(cell))
        with within_lists(texts):
            roles = roles_of(labels, self._settings.labels, class_names(kept.schema, path))
        return roles, is_labelled

    def _labels(self, cells: pa.Array, name: str) -> list[object]:
        """Return each row's label, or its list of them."""
        if is_list(cells.type):
            return list(cells.to_pylist())
        texts = as_keys(self._origin, name, cells, self._settings)
        lists = unmistakable_lists(texts, are_ids=True) or pa.nulls(len(texts), TOKEN_LISTS)
        both = zip(texts.to_pylist(), lists.to_pylist(), strict=True)
        return [text if listed is None else listed for text, listed in both]


def _cells(kept: pa.Table, path: FieldPath) -> pa.Array:
    return from_array(contiguous(kept[path[0]]), path[1:], joins_texts=False)


def _by_text(lists: pa.ListArray, roles: Counts) -> pa.Table:
    """Return each text that is not blank, with its row and its role."""
    rows = np.asarray(pc.list_parent_indices(lists), np.int64)
    texts = pa.table([lists.flatten(), rows, roles], _NAMES)
    return texts.filter(has_content(texts["text"]))

"""Reads CSV, TSV, JSON Lines and Parquet as batches of `text`, `line` and maybe `id`.

A record's line is where it starts in the file, from 0, or its row in Parquet.
"""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wordkiln.config.settings import InputSettings
from wordkiln.errors import InputError
from wordkiln.storage import Location
from wordkiln.text.spans import Span, open_text, refuse_nuls

_OBVIOUS = ("text", "content", "body", "sentence", "document", "tokens", "words", "items")
_BATCH = 1024  # records
_LARGEST_CELL = 1 << 30
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_SEPARATORS = {".csv": ",;\t", ".tsv": "\t,;"}  # the first of these that the headings hold
_TOKENS = pa.list_(pa.string())


class _Record(NamedTuple):
    line: int
    text: Any
    id: Any


def read_records(span: Span, settings: InputSettings) -> Iterator[tuple[pa.Table, int]]:
    """Batches whose `text` is strings or lists of strings, and how many records had none."""
    if span.file.suffix == ".parquet":
        batches = _read_parquet(span.file, settings)
    else:
        parse = _parse_json if span.file.suffix in (".jsonl", ".ndjson") else _parse_csv
        batches = _in_batches(span.file, parse(span, settings))
    for whole in batches:
        size = pc.binary_length if pa.types.is_string(whole["text"].type) else pc.list_value_length
        batch = whole.filter(pc.greater(size(whole["text"]).fill_null(0), 0))
        if not settings.id_column:
            yield batch.select(["text", "line"]), len(whole) - len(batch)
            continue
        nameless = batch["line"].filter(pc.equal(batch["id"], "").fill_null(True))
        if len(nameless):
            unit = "row" if span.file.suffix == ".parquet" else "line"
            raise InputError(
                f"{span.file}, {unit} {nameless[0].as_py() + 1}: no {settings.id_column}; give "
                "every document an id, or unset input.id_column"
            )
        yield batch, len(whole) - len(batch)


def _choose_columns(
    file: Location, names: Sequence[str], settings: InputSettings
) -> tuple[str, str | None]:
    """The columns of the text and of the id, as the file spells them."""

    def named(*wanted: str) -> list[str]:
        folded = [name.strip().casefold() for name in wanted]
        return [name for name in names if name.strip().casefold() in folded]

    def only(found: Sequence[str], setting: str, wanted: str | None) -> str:
        if wanted and found.count(wanted) == 1:
            return wanted
        if len(found) == 1:
            return found[0]
        listed = ", ".join(repr(name[:40]) for name in names[:20])
        problem = f"no single column {wanted!r}" if wanted else "no obvious column of text"
        where = ", in its first row" if file.suffix in _SEPARATORS else ""
        raise InputError(f"{file} has {problem}{where}; set {setting} to one of {listed}")

    id_name = None
    if settings.id_column:
        id_name = only(named(settings.id_column), "input.id_column", settings.id_column)
    found = named(settings.column) if settings.column else named(*_OBVIOUS)
    # A CSV file with one unknown heading more likely has no headings at all.
    if not (found or settings.column) and file.suffix not in _SEPARATORS:
        found = [name for name in names if name != id_name]
    return only(found, "input.column", settings.column), id_name


def _read_parquet(file: Location, settings: InputSettings) -> Iterator[pa.Table]:
    with file.naming_faults(), file.open() as source:
        reader = pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
        text, id_name = _choose_columns(file, reader.schema_arrow.names, settings)
        first = 0
        for batch in reader.iter_batches(
            _BATCH, columns=[text, id_name or text], use_threads=False
        ):
            lines = np.arange(first, first + len(batch))
            table = pa.table({"text": _as_text(file, text, batch[text]), "line": lines})
            if id_name:
                table = table.append_column("id", _as_labels(file, id_name, batch[id_name]))
            yield table
            first += len(batch)


def _as_text(file: Location, name: str, column: pa.Array) -> pa.Array:
    if not hasattr(column.type, "value_field"):
        return _as_labels(file, name, column)
    lists = column.cast(pa.list_(column.type.value_type))
    labels = _as_labels(file, name, lists.values).fill_null("")  # which makes no token
    return pa.ListArray.from_arrays(lists.offsets, labels, _TOKENS)


def _as_labels(file: Location, name: str, column: pa.Array) -> pa.Array:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (pa.types.is_integer(kind) or pa.types.is_null(kind) or kind in _STRINGS):
        raise InputError(f"{file}: {name} holds {kind}; it should hold strings or integers")
    return column.cast(kind).cast(pa.string())


def _parse_csv(span: Span, settings: InputSettings) -> Iterator[_Record]:
    csv.field_size_limit(_LARGEST_CELL)
    with open_text(span, settings.encoding) as stream:
        lines = map(refuse_nuls, stream)
        top = list(islice(lines, _BATCH))
        headings, usual = next(filter(str.strip, top), ""), _SEPARATORS[span.file.suffix]
        separator = next((each for each in usual if each in headings), usual[0])
        quote = None if settings.quoted is False else '"'
        rows = csv.reader(chain(top, lines), delimiter=separator, quotechar=quote, strict=True)
        names: list[str] = []
        following = 0
        try:
            for cells in rows:
                line, following = following, rows.line_num
                if not "".join(cells).strip():
                    continue
                if not names:
                    names = cells
                    text, id_name = _choose_columns(span.file, names, settings)
                    text_at, id_at = names.index(text), names.index(id_name or text)
                    continue
                if "".join(cells[len(names) :]).strip():
                    raise InputError(
                        f"{span.file}, line {line + 1}: {len(cells)} cells under {len(names)} "
                        "headings; put quotes around text that holds the separator"
                    )
                cells += [""] * (len(names) - len(cells))
                # Most TSV is not quoted, and two stray quotes would swallow the rows between.
                if (
                    following > line + 1
                    and settings.quoted is None
                    and separator == "\t"
                    and "\t" in "".join(cells)
                ):
                    raise InputError(
                        f"{span.file}, lines {line + 1} to {following}: one quoted cell, or "
                        "several rows? Set input.quoted to true for one, or false for several"
                    )
                yield _Record(line, cells[text_at], cells[id_at].strip() if id_name else None)
        except csv.Error as error:
            raise InputError(
                f"{span.file}, line {following + 1}: broken quoting ({error}); if its quotes are "
                "only text, set input.quoted to false"
            ) from None


def _parse_json(span: Span, settings: InputSettings) -> Iterator[_Record]:
    """The first batch decides the columns: writers leave out the fields that are null."""
    with open_text(span, settings.encoding) as stream:
        lines = enumerate(map(refuse_nuls, stream))
        objects = (
            (n, _parse_object(span.file, n, each)) for n, each in lines if not each.isspace()
        )
        if first := list(islice(objects, _BATCH)):
            names = list(dict.fromkeys(name for _, record in first for name in record))
            text, id_name = _choose_columns(span.file, names, settings)
            for line, record in chain(first, objects):
                yield _Record(line, record.get(text), record.get(id_name) if id_name else None)


def _parse_object(file: Location, line: int, content: str) -> dict[str, Any]:
    try:
        record = json.loads(content)
        if not isinstance(record, dict):
            raise ValueError(f"found {content.strip()[:20]!r}")
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(
            f"{file}, line {line + 1}: expected one JSON object a line ({reason})"
        ) from None
    return record


def _in_batches(file: Location, records: Iterable[_Record]) -> Iterator[pa.Table]:
    batch: list[_Record] = []
    lists = None
    for line, text, name in records:
        try:
            if text is not None:
                lists = isinstance(text, list) if lists is None else lists
                if lists != isinstance(text, list):
                    raise ValueError("text and lists of tokens are mixed in one file")
                text = [_label(item) or "" for item in text] if lists else _label(text)
            batch.append(_Record(line, text, _label(name)))
        except ValueError as error:
            raise InputError(f"{file}, line {line + 1}: {error}") from None
        if len(batch) == _BATCH:
            yield _to_table(batch, bool(lists))
            batch = []
    if batch:
        yield _to_table(batch, bool(lists))


def _label(value: Any) -> str | None:
    if type(value) is int:
        return str(value)
    if value is None:
        return None
    if not isinstance(value, str):
        raise ValueError(f"expected a string or an integer, not {json.dumps(value)[:40]}")
    if not value.isascii():
        value.encode()  # JSON can spell half of a surrogate pair, which is no text
    return value


def _to_table(batch: Sequence[_Record], lists: bool) -> pa.Table:
    lines, texts, names = zip(*batch, strict=True)
    text = pa.array(texts, _TOKENS if lists else pa.string())
    return pa.table({"text": text, "line": np.array(lines), "id": pa.array(names, pa.string())})

"""Decides a file's format: by the settings, by its extension, or else by its first bytes."""

import json
import re

from wordkiln.config.sections import InputSettings
from wordkiln.config.value_types import InputFormat
from wordkiln.errors import InputError
from wordkiln.storage.location import START_SIZE, Location

_BY_SUFFIX: dict[str, InputFormat] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),  # Spark names JSON Lines .json
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    **dict.fromkeys((".wet", ".warc", ".wat"), "wet"),
}
# Read as text, these would train on their markup or their bytes without complaint.
_NOT_TEXT = (
    *(".orc", ".avro", ".pdf", ".doc", ".docx", ".xls", ".xlsx"),
    *(".lz4", ".snappy", ".7z", ".rar"),
    *(".zip", ".tar", ".tgz", ".tbz2", ".txz"),  # when they are inside another archive
)
# Warehouses and Hadoop write files without an extension.
_BY_SIGNATURE: dict[bytes, InputFormat] = {
    rb"PAR1[\x00-\x1f]": "parquet",
    rb"ARROW1\0\0|\xff\xff\xff\xff..\0\0": "arrow",
    rb"WARC/\d\.\d+\r?\n": "wet",
}
_CONVERT = "convert it, or leave it out with a glob such as 'corpus/*.txt'"
_UNREADABLE = {
    rb"\x1f\x8b\x08": ("compressed with gzip", "add .gz to its name"),
    rb"BZh\d1AY&SY": ("compressed with bzip2", "add .bz2 to its name"),
    rb"\xfd7zXZ\0": ("compressed with xz", "add .xz to its name"),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", "add .zst to its name"),
    rb"PK\x03\x04": ("a zip archive or an Office document", f"name it .zip, {_CONVERT}"),
    rb"ORC.{0,60}[\x00-\x08]": ("an ORC file", _CONVERT),
    rb"Obj\x01": ("an Avro file", _CONVERT),
    rb"%PDF-\d": ("a PDF document", _CONVERT),
    rb"SQLite format 3\0": ("an SQLite database", _CONVERT),
}
_OPENS_JSON = re.compile(r'(\[\s*)*\{\s*"[^"\n]*"\s*:|\[\s*(\[\s*)?"')
_COLUMN_SETTINGS = (
    "column",
    "id_column",
    "date_column",
    "group_by",
    "label_column",
    "weight_column",
)


def format_by_name(file: Location, settings: InputSettings) -> InputFormat:
    """Return the format without opening the file. One called `text` may turn out to be another."""
    return settings.format or _BY_SUFFIX.get(file.suffix, "csv" if settings.separator else "text")


def require_usual_name(file: Location, settings: InputSettings) -> None:
    if file.suffix in _NOT_TEXT and not settings.format:
        raise InputError(
            f"{file} is not text, JSON, CSV, TSV, Parquet, Arrow or WET by its name",
            "convert it, leave it out with a glob such as 'corpus/*.txt', or set input.format",
        )


def detect_format(file: Location, settings: InputSettings) -> InputFormat:
    """Look at the start of the file, and refuse one that cannot be read as it is."""
    with file.reporting_read_errors():
        start = file.read_start()
    file.require_no_pointer(start)
    top = _Top(start, settings.encoding)
    if settings.format:
        return _json_layout(top, is_by_line=True) if settings.format == "jsonl" else settings.format
    for signature, (what, advice) in _UNREADABLE.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{file} is {what}, by its content", advice)
    for signature, kind in _BY_SIGNATURE.items():
        if re.match(signature, start, re.DOTALL):
            return kind
    named = format_by_name(file, settings)
    if named == "jsonl" or (named == "text" and _is_json(top)):
        return _json_layout(top, is_by_line=file.suffix in (".jsonl", ".ndjson"))
    return named


def checked_format(file: Location, settings: InputSettings) -> InputFormat:
    """Detect the format, and check that the settings suit it."""
    kind = detect_format(file, settings)
    # Read as text, a table would train on its other columns too.
    of_columns = (name for name in _COLUMN_SETTINGS if getattr(settings, name))
    if kind == "text" and (name := next(of_columns, None)):
        raise InputError(
            f"{file} is plain text by its name, without columns",
            f"set input.separator, such as , or :: or tab, or input.format; or unset input.{name}",
        )
    if kind != "text" and settings.document == "file":
        raise InputError(f"{file} is a table, whose rows are documents", "unset input.document")
    return kind


def separator_as_in_training(file: Location, trained_on: InputSettings) -> str | None:
    """Return the separator that was set for the training data, if this file has it too."""
    if not (separator := trained_on.separator):
        return None
    with file.reporting_read_errors():
        start = file.read_start().decode(trained_on.encoding, "replace")
    return separator if separator in start else None


class _Top:
    """The lines at the start of a file that are not blank. The last may be cut off."""

    def __init__(self, start: bytes, encoding: str) -> None:
        self.text = start.decode(encoding, "replace").lstrip("\ufeff").strip()
        self.lines = [line.strip() for line in re.split("[\r\n]", self.text) if line.strip()]
        self.whole_lines = self.lines[:-1] if len(start) == START_SIZE else self.lines


def _is_json(top: _Top) -> bool:
    """Whether every line holds an object or a list, or one of those is spread over many lines."""
    if top.whole_lines and _is_container(top.whole_lines[0]):
        all_open = all(line.startswith(("{", "[")) for line in top.lines)
        return all_open and all(map(_is_container, top.whole_lines[:2]))
    goes_on = not top.whole_lines or top.whole_lines[0].endswith(("[", "{", ","))
    return goes_on and bool(_OPENS_JSON.match(top.text))


def _json_layout(top: _Top, is_by_line: bool) -> InputFormat:
    """Tell a record on each line from an array of records. One plain list could be either."""
    if not top.text.startswith("["):
        return "json" if top.lines[:1] == ["{"] else "jsonl"
    if re.match(r"\[\s*[\[{]", top.text):
        return "json"
    if top.whole_lines and not _is_container(top.whole_lines[0]):
        return "json"
    return "jsonl" if is_by_line or len(top.lines) > 1 else "json"


def _is_container(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False

"""Which files the user's paths stand for."""

import glob
from collections.abc import Iterator, Sequence

from wordkiln.errors import InputError
from wordkiln.storage import Location, StoredFile

TABLES = frozenset([".csv", ".tsv", ".jsonl", ".ndjson", ".parquet"])
# Read as text, these would train on their markup or their bytes without complaint.
_NOT_TEXT = frozenset(".json .orc .avro .pdf .doc .docx .xlsx .zip .tar .tgz .xz .zst .7z".split())  # noqa: SIM905


def find_files(paths: Sequence[str], results: Sequence[Location] = ()) -> list[StoredFile]:
    """Each file once, sorted by path. Nothing in `results` is taken for input."""
    if not paths:
        raise InputError("no input; give --input, or input.paths in a settings file")
    excluded = tuple(f"{location.real_path}/" for location in results)
    found: dict[str, Location] = {}
    for path in paths:
        files = [file for match in _expand(path) for file in _walk(match, excluded, ())]
        if not files:
            raise InputError(
                f"no files in {path}, but for results and names that start with . or _"
            )
        found |= {file.real_path: file for file in files if file.real_path not in found}
    for file in found.values():
        if file.suffix in _NOT_TEXT:
            raise InputError(
                f"{file} is not text, JSON Lines (.jsonl), CSV, TSV or Parquet; convert it, or "
                "leave it out with a glob such as 'corpus/*.txt'"
            )
    return [file.describe() for file in sorted(found.values(), key=str)]


def _expand(path: str) -> list[Location]:
    location = Location.parse(path)
    if location.exists():
        return [location]
    if glob.escape(path) == path:
        raise InputError(f"{location} does not exist")
    # The folders that exist are taken as they are spelled, brackets and all.
    root = location.parent
    while not root.exists():
        root = root.parent
    pattern = location.path.removeprefix(root.path).lstrip("/")
    matches = glob.glob(pattern, root_dir=root.path, recursive=True)
    if not matches:
        raise InputError(f"no file matches {path}")
    visible = (match for match in matches if not any(map(_is_hidden, match.split("/"))))
    return [root / match for match in sorted(visible)]


def _walk(
    location: Location, excluded: tuple[str, ...], above: tuple[str, ...]
) -> Iterator[Location]:
    """`above` is the folders that led here, which a link may loop back to."""
    real_path = location.real_path
    if real_path in above or f"{real_path}/".startswith(excluded):
        return
    if not location.is_folder():
        yield location
        return
    for child in location.children():
        if not _is_hidden(child.name):
            yield from _walk(child, excluded, (*above, real_path))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))

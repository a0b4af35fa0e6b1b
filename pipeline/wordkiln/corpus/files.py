"""Expands the user's paths, folders and globs into a list of files."""

import fnmatch
import glob
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from wordkiln.config.periods import Period, date_in_path
from wordkiln.config.sections import InputSettings, WideInput
from wordkiln.config.settings import Settings
from wordkiln.corpus import table_folders
from wordkiln.corpus.columns import given_columns
from wordkiln.corpus.file_formats import checked_format, require_usual_name
from wordkiln.errors import Advice, InputError
from wordkiln.storage import layout
from wordkiln.storage.archives import Member, as_folder, is_archive, locate
from wordkiln.storage.delta import DeltaFile
from wordkiln.storage.location import Entry, Location, StoredFile

log = logging.getLogger(__name__)

_PARTITION = re.compile(r"/([^/=]+)=([^/]*)(?=/)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_corpus(settings: InputSettings, excluded: Sequence[Location] = ()) -> list[StoredFile]:
    """Find the input files, and check that the settings suit every one. A table has none."""
    if settings.table:
        return []
    return checked_corpus(find_files(settings.paths, excluded), settings)


def checked_corpus(files: list[StoredFile], settings: InputSettings) -> list[StoredFile]:
    """Keep the files of `input.period`, and check that the settings suit every one."""
    if settings.period and not settings.date_column:
        files = [file for file in files if _is_of_period(file.location, settings.period)]
        if not files:
            raise InputError(f"no file in {settings.name} has a date of {settings.period}")
    if not any(file.size for file in files):
        raise InputError(f"the corpus is empty: no text in {', '.join(settings.paths)}")
    for file in files:
        require_usual_name(file.location, settings)
    if given_columns(settings) or settings.document == "file":
        checked_format(files[0].location, settings)  # tasks check the others
    return files


def _is_of_period(file: Location, period: str) -> bool:
    if not (date := date_in_path(file.path)):
        raise InputError(f"{file} has no year in its path", "rename it, or set input.date_column")
    return Period.parse(period).contains(date)


def find_files(paths: Sequence[str], excluded: Sequence[Location] = ()) -> list[StoredFile]:
    """List each file once, sorted by path. wordkiln's own results count only when named."""
    if not paths:
        advice = Advice("give the data", "give --input, or input.paths in a settings file")
        raise InputError("no input", advice)
    prefixes = tuple(f"{location.real_path}/" for location in excluded)
    by_real_path: dict[str, StoredFile] = {}
    for path in paths:
        root, pattern = _split_glob(locate(path))
        files = _Search(root, prefixes).files(pattern)
        if pattern and not files and (files := _Search(root, prefixes, True).files(pattern)):
            log.warning("%s matches only results of batch jobs, so those are the input", path)
        if not files and pattern:
            raise InputError(f"no file matches {path}")
        if not files:
            raise InputError(f"no files in {path}, except results and names starting with . or _")
        for file in files:
            by_real_path.setdefault(file.location.real_path, file)
    return sorted(by_real_path.values(), key=_reading_order)


def _reading_order(file: StoredFile) -> tuple[str, int]:
    if isinstance(member := file.location, Member) and member.is_sequential:
        return f"{member.archive.location}/", member.position
    if isinstance(file.location, DeltaFile):  # their names are random
        return f"{file.location.table}/", file.location.position
    return str(file.location), 0


def find_files_in(folder: Location) -> list[StoredFile]:
    return _Search(folder).files([])


def find_files_at(location: Location) -> list[Location]:
    """List one file, or the files of a folder or a glob."""
    if location.is_file():
        return [location]
    root, pattern = _split_glob(location)
    files = sorted(_Search(root).files(pattern), key=_reading_order)
    return [file.location for file in files] or [location]


def input_roots(settings: InputSettings) -> list[Location]:
    """List what the paths name. For a glob, that is the folder above its first pattern."""
    return [_split_glob(locate(path))[0] for path in settings.paths]


def partition_values(file: Location, roots: Sequence[Location] = ()) -> dict[str, str | None]:
    """Return the columns that a Hive layout keeps in the path, such as /year=2024/.

    Only the folders below the `roots` count, if any are given. A Delta table has its own record.
    """
    if isinstance(file, DeltaFile):
        return dict(file.partitions)
    above = (root.path for root in roots if f"{file.path}/".startswith(f"{root.path}/"))
    pairs = _PARTITION.findall(file.path.removeprefix(min(above, key=len, default="")))
    return {name: None if value == _NULL_PARTITION else unquote(value) for name, value in pairs}


def _split_glob(location: Location) -> tuple[Location, list[str]]:
    """Split off the glob pattern. An existing folder is taken literally, even with brackets."""
    root = location
    with location.reporting_read_errors():
        while glob.escape(root.path) != root.path and not root.exists():
            root = root.parent
    root.require_reachable()
    return root, [name for name in location.path.removeprefix(root.path).split("/") if name]


def _entered(entry: Entry) -> Entry:
    """Return an archive as a folder, and any other entry as it is."""
    root = as_folder(entry.location)
    return entry if root is entry.location else Entry(root, True, None)


@dataclass(frozen=True)
class _Search:
    """A search below one folder. `above` lists the folders passed so far, to stop link loops."""

    root: Location
    excluded: tuple[str, ...] = ()
    takes_job_results: bool = False
    delta_tables: list[Location] = field(default_factory=list)  # those met so far

    def files(self, pattern: Sequence[str]) -> list[StoredFile]:
        with self.root.reporting_read_errors():
            root = Entry(self.root, self.root.is_folder(), None)
        matches = list(self._match(root, pattern, ()))
        files = [file for match in matches for file in self._walk(match, ())]
        has_parquet = any(file.location.suffix == ".parquet" for file in files)
        if has_parquet and (table := table_folders.delta_table_above(self.root)):
            self.delta_tables.append(table)
        if not self.delta_tables:
            return files
        folders = [match.location for match in matches if match.is_folder]
        current = table_folders.as_of_now(files, self.delta_tables, folders)
        if not current and self.delta_tables[0].contains(self.root):
            raise InputError(f"{self.root} has no row of its Delta table's current version")
        return current

    def _match(self, entry: Entry, names: Sequence[str], above: tuple[str, ...]) -> Iterator[Entry]:
        """Match a glob by listing folders, which works on any file system. `**` is recursive."""
        if not names:
            yield entry
        elif not entry.is_folder and not entry.file:
            entry.location.require_reachable()
        elif entry.is_folder and (real_path := entry.location.real_path) not in above:
            if names[0] == "**":
                yield from self._match(entry, names[1:], above)
            for child in self._visible(entry.location):
                if names[0] == "**":
                    yield from self._match(child, names, (*above, real_path))
                elif fnmatch.fnmatchcase(child.location.name, names[0]):
                    # Only a pattern such as *.zip leads into archives, and * does not.
                    enters = is_archive(entry.location / names[0])
                    yield from self._match(_entered(child) if enters else child, names[1:], above)

    def _walk(self, entry: Entry, above: tuple[str, ...]) -> Iterator[StoredFile]:
        real_path = entry.location.real_path
        if real_path in above or f"{real_path}/".startswith(self.excluded):
            return
        if not (entry := _entered(entry)).is_folder:
            entry.location.require_reachable()
            yield entry.file or entry.location.describe()
            return
        for child in self._visible(entry.location):
            yield from self._walk(child, (*above, real_path))

    def _visible(self, folder: Location) -> list[Entry]:
        with folder.reporting_read_errors():
            entries = folder.entries()
        if folder.is_link and not entries:  # an empty mount point
            raise InputError(f"{folder} is a link to an empty folder", "mount or remove it")
        if table_folders.is_delta_table(folder, entries):
            self.delta_tables.append(folder)
        if folder != self.root and (
            layout.is_stage_or_version(folder, entries)
            or (not self.takes_job_results and layout.is_job_result(folder, entries))
        ):
            return []
        pointer = folder / layout.POINTER if layout.holds_pointer(entries) else None
        return [
            entry
            for entry in table_folders.without_data_set_records(entries)
            if not entry.location.name.startswith((".", "_")) and entry.location != pointer
        ]


def input_settings(settings: Settings) -> list[str]:
    """Name the settings that decide what is read from a run's files."""
    names = [f"input.{key}" for key in InputSettings.model_fields if key != "paths"]
    return [*names, "model.kind"] if isinstance(settings.source, WideInput) else names

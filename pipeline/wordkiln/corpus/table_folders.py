"""Folders in which only some of the files hold the data: Delta tables and saved data sets."""

import json
from collections.abc import Iterable, Iterator, Sequence

from wordkiln.errors import InputError
from wordkiln.storage import delta
from wordkiln.storage.location import Entry, Location, StoredFile
from wordkiln.storage.stores import is_permanent

_HUDI = ".hoodie"


def is_delta_table(folder: Location, entries: Sequence[Entry]) -> bool:
    """Look at a folder's listing. Other tables that keep superseded rows are refused."""
    names = {entry.location.name for entry in entries if entry.is_folder}
    if delta.LOG not in names:
        _refuse_other_table(folder, names)
    return delta.LOG in names


def delta_table_above(place: Location) -> Location | None:
    """Find the table that holds a file or a folder. Only a Delta table is not refused."""
    below = place
    while (folder := below.parent) != below and folder.path:
        if _is_folder(folder / delta.LOG):
            return folder
        marks = (_HUDI, "metadata") if below.name == "data" else (_HUDI,)
        _refuse_other_table(folder, {name for name in marks if _is_folder(folder / name)})
        below = folder
    return None


def _is_folder(place: Location) -> bool:
    try:
        return place.is_folder()
    except OSError as error:
        if is_permanent(error):  # a user may be allowed to read only the input itself
            return False
        raise


def _refuse_other_table(folder: Location, subfolders: set[str]) -> None:
    if _HUDI in subfolders:
        kind = "a Hudi"
    elif "metadata" in subfolders and any(
        ".metadata.json" in file.name for file in (folder / "metadata").children()
    ):
        kind = "an Iceberg"
    else:
        return
    cause = f"{folder} is {kind} table, whose files also hold superseded rows"
    raise InputError(cause, delta.THROUGH_SPARK)


def as_of_now(
    files: Iterable[StoredFile], tables: Iterable[Location], folders: Sequence[Location]
) -> list[StoredFile]:
    """Keep only the current files of Delta tables. `folders` are those that were read whole."""
    found = {file.location.path: file for file in files}
    whole = tuple(f"{folder.path}/" for folder in folders)
    for table in dict.fromkeys(tables):
        inside = [path for path in found if path.startswith(f"{table.path}/")]
        listed = {path: found.pop(path) for path in inside}
        for file in delta.current_files(table):
            if file.path in listed or file.path.startswith(whole):
                # A listing skips some names, and the file may be newer than it.
                stored = listed.get(file.path) or file.describe()
                found[file.path] = StoredFile(
                    file, stored.size, stored.modified_ns, stored.changed_ns
                )
    return list(found.values())


def without_data_set_records(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Leave out what Hugging Face's `save_to_disk` and its cache keep beside the data."""
    by_name = {entry.location.name: entry for entry in entries}
    shards = [name for name in by_name if name.endswith(".arrow")]
    if "dataset_info.json" not in by_name or not shards:
        return (entry for name, entry in by_name.items() if name != "dataset_dict.json")
    if "state.json" not in by_name:
        return (by_name[name] for name in shards if not name.startswith("cache-"))
    state = by_name["state.json"].location
    try:
        shards = [shard["filename"] for shard in json.loads(state.read_text())["_data_files"]]
        missing = [name for name in shards if name not in by_name]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{state} is damaged", "save the data set again") from None
    if missing:
        raise InputError(f"{state} lists {missing[0]!r:.80}, which is missing")
    return (by_name[name] for name in shards)

"""Where a corpus lies. A new kind of input is a subclass of `Source`, and a line in `open_rows`."""

from collections.abc import Sequence

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.sources.base import RowSource
from wordkiln.corpus.sources.events import EventSource
from wordkiln.corpus.sources.files import FileSource
from wordkiln.corpus.sources.table import TableSource
from wordkiln.engines.base import Engine
from wordkiln.engines.stored_table import StoredTable, store_table
from wordkiln.storage.location import Location, StoredFile
from wordkiln.storage.parts import Part


def open_source(
    settings: InputSettings, files: Sequence[StoredFile], engine: Engine, folder: Location
) -> RowSource:
    """Return the source that the settings describe. `files` are those that `find_corpus` found.

    Events are sorted inside `folder`, and the caller removes what that leaves there.
    """
    rows = open_rows(settings, files, engine)
    return EventSource(rows, folder / "events") if settings.group_by else rows


def open_rows(settings: InputSettings, files: Sequence[StoredFile], engine: Engine) -> RowSource:
    """Return the input's rows as they are stored, even if they are events."""
    if settings.table:
        return TableSource(settings, engine, engine.open_table(settings.table))
    return FileSource(settings, engine, files)


def store_rows(
    settings: InputSettings, engine: Engine, folder: Location, all_columns: bool
) -> list[Part]:
    """Copy a Spark table for `open_documents`. Any other input needs no copy."""
    if not settings.is_spark_table:
        return []
    table = engine.open_table(settings.name)
    columns = TableSource(settings, engine, table, with_ids=True).columns_read()
    return store_table(table, folder, () if all_columns else columns)


def open_documents(
    settings: InputSettings, files: Sequence[StoredFile], engine: Engine, stored: Sequence[Location]
) -> RowSource:
    """Like `open_rows`, but each document lies in one split, and at the same line in every pass.

    `stored` are the files that `store_rows` wrote.
    """
    if not settings.table:
        return FileSource(settings, engine, files, whole_documents=True)
    table = engine.open_table(settings.table)
    if settings.is_spark_table:
        table = StoredTable(table.schema, stored, engine)
    return TableSource(settings, engine, table, with_ids=True)

"""Where a corpus lies. A new kind of input is a subclass of `Source`, and a line in `open_rows`."""

from collections.abc import Sequence

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.sources.base import Source
from wordkiln.corpus.sources.events import EventSource
from wordkiln.corpus.sources.files import FileSource
from wordkiln.corpus.sources.table import TableSource
from wordkiln.engines.base import Engine
from wordkiln.storage.location import Location, StoredFile


def open_source(
    settings: InputSettings, files: Sequence[StoredFile], engine: Engine, folder: Location
) -> Source:
    """Return the source that the settings describe. `files` are those that `find_corpus` found.

    Events are sorted inside `folder`, and the caller removes what that leaves there.
    """
    rows = open_rows(settings, files, engine)
    return EventSource(rows, folder / "events") if settings.group_by else rows


def open_rows(settings: InputSettings, files: Sequence[StoredFile], engine: Engine) -> Source:
    """Return the input's rows as they are stored, even if they are events."""
    if settings.table:
        return TableSource(settings, engine, engine.open_table(settings.table))
    return FileSource(settings, engine, files)

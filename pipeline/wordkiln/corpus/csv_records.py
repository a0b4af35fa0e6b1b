"""The records of a CSV or TSV file."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import (
    choose_columns,
)
from wordkiln.corpus.delimited import ParseError, is_blank, split_rows
from wordkiln.corpus.files import format_of
from wordkiln.corpus.headings import find_headings
from wordkiln.corpus.nested import FieldPath
from wordkiln.corpus.partition_keys import keys_in_path
from wordkiln.corpus.record_batches import ColumnFilter, Record
from wordkiln.corpus.record_lines import LARGEST_RECORD, first_lines, record_lines
from wordkiln.corpus.splits import Counters, FileSplit, open_text
from wordkiln.errors import InputError

_SEPARATORS = {"csv": ",;\t", "tsv": "\t,;"}  # the first that occurs in the headings is used


def parse_csv(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Record]:
    csv.field_size_limit(LARGEST_RECORD)
    with open_text(split, settings) as stream:
        lines = record_lines(split, stream)
        top = list(first_lines(lines))
        above, separator, titles = find_headings(
            split.file, top, _SEPARATORS[format_of(split.file, settings)], settings
        )
        counts[split.number, "rows_above_headings"] = titles
        quote, escape = None if settings.quoted is False else '"', "\\" * settings.backslash or None
        rows = split_rows(chain(top[above:], lines), separator, quote, escape)
        del top
        names: list[str] = []
        following = above
        try:
            for cells, lines_read in rows:
                line, following = following, above + lines_read
                if not cells or (not names and is_blank(cells)):
                    continue
                if not names:
                    names = [*map(str, cells)]
                    in_path = keys_in_path(split, names, settings)
                    constants = [value or "" for value in in_path.values()]
                    paths: list[FieldPath] = [(name,) for name in (*names, *in_path)]
                    columns = choose_columns(split.file, paths, settings, are_headings=True)
                    places = (paths.index(path or columns.text) for path in columns.paths)
                    text_at, id_at, date_at, *keys_at = places
                    fields = _unique(names)
                    continue
                if len(cells) > len(names) and not is_blank(cells[len(names) :]):
                    raise InputError(
                        f"{split.file}, line {line + 1}: {len(cells)} cells under {len(names)} "
                        "headings",
                        "put quotes around text that holds the separator",
                    )
                cells += [""] * (len(names) - len(cells))
                # Most TSV is not quoted, and two stray quotes would swallow the rows between.
                is_doubtful = following > line + 1 and settings.quoted is None and separator == "\t"
                if is_doubtful and any("\t" in cell for cell in cells):
                    raise InputError(
                        f"{split.file}, lines {line + 1} to {following}: this may be one quoted "
                        "cell or several rows",
                        "set input.quoted to true for one, or false for several",
                    )
                name = columns.id and str(cells[id_at]).strip()
                row = keeps and dict(zip(fields, cells, strict=False))
                cells[len(names) :] = constants
                keys = [cells[at] for at in keys_at] if keys_at else ()
                yield Record(line, cells[text_at], name, cells[date_at], keys, row, names[text_at])
        except ParseError as error:
            raise InputError(
                f"{split.file}, line {following + 1}: broken quoting ({error})",
                "if its quotes are only text, set input.quoted to false; if Spark wrote it, "
                "input.backslash to true",
            ) from None


def _unique(headings: Sequence[str]) -> list[str]:
    """A blank or repeated heading is named by its position, as in Spark."""
    names = [heading.strip() for heading in headings]
    return [name if name and name not in names[:at] else f"_c{at}" for at, name in enumerate(names)]

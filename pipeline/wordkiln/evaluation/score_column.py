"""Translates `evaluation.score_column`, which versions of releases 1 and 2 may have stored.

It named the score's column for all files of rated pairs at once. `evaluation.columns` also needs
the columns of the items, so the files have to be read.
"""

from collections.abc import Mapping
from typing import Any

from wordkiln.config.loading import validate_settings
from wordkiln.evaluation.datasets.similarity import detect_columns, read_rated_rows
from wordkiln.evaluation.suite import declared_columns
from wordkiln.storage.archives import locate
from wordkiln.storage.location import Location


def without_score_column(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return stored evaluation settings as today's, which give the same scores."""
    values = dict(stored)
    score_column = values.pop("score_column", None)
    if not score_column:
        return values
    by_name = {f"evaluation.{name}": value for name, value in values.items()}
    settings = validate_settings(by_name).evaluation
    declared = declared_columns(settings)
    paths = [
        path for path in settings.similarity + settings.sentences if locate(path) not in declared
    ]
    is_shared = len(set(map(locate, paths))) > 1
    declarations = list(settings.columns)
    for path in paths:
        if columns := _columns(
            locate(path), path in settings.sentences, score_column - 1, is_shared
        ):
            declarations.append(f"{path}={','.join(columns)}")
    return values | {"columns": declarations}


def _columns(file: Location, sentences: bool, score: int, is_shared: bool) -> list[str]:
    """Return the columns to declare for a file, or none if the setting had no effect on it."""
    rows = read_rated_rows(file, sentences)
    detected = detect_columns(file, rows, sentences)
    if not detected or len(detected.numbers) == 1 or (detected.layout and is_shared):
        return []
    is_clear = len(detected.scores) == 1
    if is_clear and (detected.scores == [score] or score not in detected.numbers):
        return []
    places = [*detected.items, score]
    # Declared numbers also count the empty columns at the left.
    margin = read_rated_rows(file, sentences, keep_margin=True)[0].width - rows[0].width
    columns = [str(margin + place + 1) for place in places]
    if detected.headings:  # naming one of them makes the reader skip every title above
        headings = [heading.casefold() for heading in detected.headings.cells]
        for at, place in enumerate(places):
            heading = detected.headings.cell(place)
            if heading.isidentifier() and headings.count(heading.casefold()) == 1:
                columns[at] = heading
    return columns

"""Reads labelled texts: a table with headings, or a label and a text on each line."""

import io
import logging
import re
from collections import Counter
from itertools import islice

from wordkiln.corpus.formats.dialect import (
    Dialect,
    ParseError,
    cells_in,
    choose_separator,
    filled_width,
)
from wordkiln.corpus.formats.headings import LINES_SEARCHED
from wordkiln.corpus.formats.small_tables import LARGEST_FILE
from wordkiln.errors import InputError
from wordkiln.evaluation.classification import ClassificationSet, Examples
from wordkiln.storage.location import Location

log = logging.getLogger(__name__)

_LABEL_HEADING = re.compile(r"labels?|class|category|target|sentiment", re.IGNORECASE)
_TEXT_HEADING = re.compile(r"text|sentence|content|body|review|question|document", re.IGNORECASE)
_TWO_LEVELS = re.compile(r"([A-Z]+):[a-z]+")  # TREC's coarse:fine; the coarse label is used


def read_classification(training: Location, test: Location) -> ClassificationSet:
    examples = ClassificationSet(_read_examples(training), _read_examples(test))
    labels = {label for label, _ in examples.training}
    if not 2 <= len(labels) <= min(1000, max(2, len(examples.training) // 2)):
        raise InputError(
            f"{training} has {len(labels):,} labels in {len(examples.training):,} lines",
            "each line should start with one of 2 to 1,000 labels, unless headings name a label "
            "and a text",
        )
    if len({text for _, text in examples.training}) < len(labels):
        raise InputError(
            f"{training} has more labels than texts", "put the label first, or add headings"
        )
    unseen = Counter(label for label, _ in examples.test if label not in labels)
    if 10 * unseen.total() > len(examples.test):
        raise InputError(
            f"{test} has labels that {training} lacks, such as {unseen.most_common()[0][0]!r:.40}"
        )
    return examples


def _read_examples(file: Location) -> Examples:
    text = _decode(file)
    lines = [line for line in text.split("\n") if line.strip(" \t,;")]
    examples = _from_table(file, text) if lines else None
    if examples is None:
        separator = "\t" if all("\t" in line for line in lines) else None
        split = (line.strip().split(separator, 1) for line in lines)
        examples = [(label.removeprefix("__label__"), "".join(rest)) for label, *rest in split]
    if not any(text for _, text in examples):
        raise InputError(f"{file} has no line of a label and a text")
    if any(text.startswith("__label__") for _, text in examples):
        raise InputError(f"{file} has a line with several labels", "a text should have one")
    if all(_TWO_LEVELS.fullmatch(label) for label, _ in examples):
        return [(label.partition(":")[0], text) for label, text in examples]
    return examples


def _from_table(file: Location, text: str) -> Examples | None:
    """Read a table, or return None if the file has no headings for a label and a text."""
    lines = io.StringIO(text)
    # Any other file may do without headings, and then a line of its data could look like them.
    searched = LINES_SEARCHED if file.suffix == ".csv" else 1
    try:
        for line in islice((line for line in lines if line.strip(" \t,;\n")), searched):
            separator = choose_separator([line], "\t,;")
            names = cells_in(line, separator)
            label_at = _place_of(_LABEL_HEADING, names)
            text_at = _place_of(_TEXT_HEADING, names)
            if label_at is not None and text_at is not None:
                break
        else:
            if file.suffix == ".csv":
                raise InputError(f"{file} should start with the headings label and text")
            return None
        dialect = Dialect(separator, quoted=separator != "\t", skips_spaces=True)
        rows = [cells for cells in dialect.rows(lines) if filled_width(cells)]
        examples = [(cells[label_at].strip(' "'), cells[text_at]) for cells in rows]
    except (ParseError, IndexError):
        raise InputError(f"{file}: a row has broken quotes, or too few cells") from None
    if too_long := sum(any(cells[len(names) :]) for cells in rows):
        message = "%s: left out cells that have no heading; a text may lack its quotes. Rows: %d"
        log.warning(message, file, too_long)
    return examples


def _place_of(heading: re.Pattern[str], names: list[str]) -> int | None:
    return next((place for place, name in enumerate(names) if heading.fullmatch(name)), None)


def _decode(file: Location) -> str:
    """Read the text. Published sets often have a few invalid bytes, which do no harm."""
    content = io.BytesIO(file.read_limited(LARGEST_FILE))
    text = io.TextIOWrapper(content, "utf-8-sig", "replace").read()
    if (broken := text.count("\ufffd") + text.count("\0")) > len(text) // 10_000:
        raise InputError(f"{file} is not UTF-8", "save it as UTF-8")
    if broken:
        log.warning("%s: replaced bytes that are not UTF-8: %d", file, broken)
    return text

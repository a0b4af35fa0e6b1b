"""Reads multiple-choice synonym questions."""

import logging
import re

from wordkiln.corpus.formats.small_tables import Row, read_rows
from wordkiln.errors import InputError
from wordkiln.evaluation.synonyms import SynonymSet
from wordkiln.evaluation.vectors_under_test import fold
from wordkiln.storage.location import Location

log = logging.getLogger(__name__)

_ANSWER_HEADING = re.compile(
    r"(correct[ _])?answer|correct|solution|key|label|gold|synonym", re.IGNORECASE
)
_WORD_HEADING = re.compile(r"word|question|problem|target|stem", re.IGNORECASE)
_CHOICE_HEADING = re.compile(r"choice|option|wrong|distract|alternat|\d|^.$", re.IGNORECASE)
_KEY = re.compile(r"\(?([a-hA-H0-9])[.)]?")


def read_synonyms(file: Location) -> SynonymSet:
    """The right choice comes first, unless the last column or an `answer` column names it."""
    rows = read_rows(file, columns=3)
    answer_at = None
    if rows and (order := _order_by_headings(rows[0].cells)):
        # A row such as `problem difficulty solution joy` could also be a question.
        if not any(_CHOICE_HEADING.search(rows[0].cell(at)) for at in order[1:-1]):
            log.warning("%s, line %d: took %.200r for headings", file, *rows[0][:2])
        rows = [Row(row.line, [row.cell(at) for at in order]) for row in rows[1:]]
        answer_at = len(order) - 1
    if not rows:
        raise InputError(f"{file} has no line of a word and its choices")
    if answer_at is None:
        named = sum(map(_names_a_choice, (row.cells for row in rows)))
        answer_at = -1 if 2 * named > len(rows) else 1
    keys = sum(bool(_KEY.fullmatch("".join(row.cells[answer_at:][:1]))) for row in rows)
    is_keyed = answer_at != 1 and 2 * keys > len(rows)  # the answers are letters or numbers
    questions = []
    for line, cells, _ in rows:
        choices = list(cells)
        answer = choices.pop(answer_at) if len(cells) > max(2, answer_at) else ""
        word, *choices = choices
        if is_keyed:
            key = match[1].lower() if (match := _KEY.fullmatch(answer)) else "0"
            number = int(key) if key.isdigit() else ord(key) - ord("a") + 1
            answer = choices[number - 1] if 1 <= number <= len(choices) else ""
        elif answer_at == -1 and not _names_a_choice(cells):
            answer = ""
        wrong = [choice for choice in choices if choice and fold(choice) != fold(answer)]
        if not (word and answer and wrong):
            raise InputError(
                f"{file}, line {line}: expected a word, its synonym and wrong choices, with "
                f"any key counted from a or 1, not {cells!r:.200}"
            )
        questions.append([word, answer, *wrong])
    return SynonymSet(questions)


def _order_by_headings(names: list[str]) -> list[int] | None:
    """The columns of the word, the choices and the answer, or None if these are not headings."""
    word, answer = (
        next((at for at, name in enumerate(names) if heading.fullmatch(name)), None)
        for heading in (_WORD_HEADING, _ANSWER_HEADING)
    )
    if word is None or answer is None:
        return None
    others = [at for at, name in enumerate(names) if name.lower() not in ("", "id", "no", "index")]
    choices = [at for at in others if at not in (word, answer)]
    if all(_KEY.fullmatch(names[at]) for at in choices):  # a key then names a heading
        choices.sort(key=lambda at: names[at].lower())
    return [word, *choices, answer]


def _names_a_choice(cells: list[str]) -> bool:
    return bool(_KEY.fullmatch(cells[-1])) or fold(cells[-1]) in map(fold, cells[1:-1])

"""Sets that keep their answers in a second file, line by line: SemEval's two kinds, and MSR."""

from itertools import count

from wordkiln.corpus.formats.small_tables import LARGEST_FILE
from wordkiln.errors import InputError
from wordkiln.storage.location import Location

_NAMES = ((".data.", ".gold."), (".input.", ".gs."), (".questions", ".answers"))


def answer_file(file: Location) -> Location | None:
    for mark, mark_of_answers in _NAMES:
        answers = file.parent / file.name.replace(mark, mark_of_answers)
        if mark in file.name and answers.is_file():
            return answers
    return None


def with_answers(file: Location, answers: Location) -> list[tuple[int, str, str]]:
    """Return each line's number and text, with the same line of the file of answers."""
    texts = file.read_text(LARGEST_FILE).rstrip().split("\n")
    replies = answers.read_text(LARGEST_FILE).removesuffix("\n").split("\n")
    if len(texts) > len(replies) or any(line.strip() for line in replies[len(texts) :]):
        raise InputError(
            f"{file} has {len(texts):,} lines, but {answers.name} has {len(replies):,}"
        )
    numbered = zip(count(1), texts, replies, strict=False)
    return [(number, text, reply) for number, text, reply in numbered if text.strip()]

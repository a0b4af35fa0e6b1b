"""Sets that keep their answers in a second file, line by line: SemEval's two kinds, and MSR."""

from itertools import count

from wordkiln.corpus.small_tables import LARGEST_FILE
from wordkiln.errors import InputError
from wordkiln.storage.location import Location

_NAMES = ((".data.", ".gold."), (".input.", ".gs."), (".questions", ".answers"))


def answer_file(file: Location) -> Location | None:
    for own, other in _NAMES:
        if own in file.name and (found := file.parent / file.name.replace(own, other)).is_file():
            return found
    return None


def with_answers(file: Location, answers: Location) -> list[tuple[int, str, str]]:
    """Each line's number and text, with the same line of the file of answers."""
    own = file.read_text(LARGEST_FILE).rstrip().split("\n")
    theirs = answers.read_text(LARGEST_FILE).removesuffix("\n").split("\n")
    if len(own) > len(theirs) or any(line.strip() for line in theirs[len(own) :]):
        raise InputError(f"{file} has {len(own):,} lines, but {answers.name} has {len(theirs):,}")
    return [each for each in zip(count(1), own, theirs, strict=False) if each[1].strip()]

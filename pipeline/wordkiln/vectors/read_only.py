"""What loaded models hand to their callers. A change would leave their norms and indexes stale."""

from collections.abc import Sequence
from typing import Any, NoReturn

from wordkiln.arrays import Floats
from wordkiln.text.word_list import WordList


class ReadOnlyList(list[str]):
    """A real list, so that it compares, adds and serialises as one. Its slices are plain lists."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("this list is read-only; change a copy of it, made with list(...)")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[type["ReadOnlyList"], tuple[list[str]]]:
        """By default, pickle would fill the list with `extend`."""
        return ReadOnlyList, (list(self),)


def read_only_words(words: Sequence[str]) -> Sequence[str]:
    return words if isinstance(words, WordList) else ReadOnlyList(words)


def read_only_view(matrix: Floats) -> Floats:
    view = matrix.view()
    view.flags.writeable = False
    return view

"""Reads the word lists of association tests."""

import re

from wordkiln.corpus.word_lists import is_word_list, read_json
from wordkiln.errors import InputError
from wordkiln.evaluation.weat import Weat
from wordkiln.storage.location import Location

_ROLES = ("first_target", "second_target", "first_attribute", "second_attribute")


def read_weats(file: Location) -> dict[str, Weat]:
    """A test is named by its `name`, or else by the names of its lists."""
    content = read_json(file)
    tests: dict[str, Weat] = {}
    for number, test in enumerate(content if isinstance(content, list) else [content], 1):
        try:
            lists = [test[role]["words"] for role in _ROLES]
            if not all(map(is_word_list, lists)):
                raise TypeError
            names = [test[role].get("name", "") for role in _ROLES]
            title = test.get("name") or "{} / {}: {} / {}".format(*names) * any(names)
            name = "_".join(re.findall(r"\w+", title.lower())) or f"test_{number}"
        except (KeyError, TypeError, AttributeError):
            raise InputError(
                f"{file}, test {number}: expected {', '.join(_ROLES)}, each with a list of `words`"
            ) from None
        tests[f"{name}_{number}" if name in tests else name] = Weat(title, lists)
    return tests

"""The rules that turn text into tokens."""

import unicodedata
from collections.abc import Callable

import regex

from wordkiln.config.settings import TokenizeSettings

# Maps a field, which is a run of text without ASCII white space, to its tokens.
Tokenizer = Callable[[str], list[str]]

# Marks stay inside a word, and so do the joiners that Persian and Indic spelling need.
_WORD = regex.compile(r"[\p{L}\p{N}](?:[\p{L}\p{M}\p{N}_]|[\u200c\u200d]+(?=[\p{L}\p{M}]))*")
# Soft hyphens, direction marks, word joiners, variation selectors and byte-order marks.
_INVISIBLE = regex.compile(r"[\u00ad\u200e\u200f\u2060\ufe00-\ufe0f\ufeff]")


def make_tokenizer(settings: TokenizeSettings) -> Tokenizer:
    change_case = str.lower if settings.lowercase else str

    def as_given(field: str) -> list[str]:
        return [change_case(field)] if field else []

    def words(field: str) -> list[str]:
        if not field.isascii():
            # Symbols go first, or NFKC would spell them into the word before: ™ becomes TM.
            letters = " ".join(_WORD.findall(_INVISIBLE.sub("", field)))
            field = change_case(unicodedata.normalize("NFKC", letters))
            field = unicodedata.normalize("NFC", field)  # lowercasing can undo composition
        elif field.isalnum():
            return [change_case(field)]
        # Underscores join (new_york), but at a word's ends they are markup (_emphasis_).
        return [word.rstrip("_") for word in _WORD.findall(change_case(field))]

    return words if settings.kind == "words" else as_given

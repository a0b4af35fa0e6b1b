"""The rules that turn text into tokens."""

import unicodedata
from collections.abc import Callable, Container
from dataclasses import dataclass

import regex

from wordkiln.config.sections import TokenizeSettings
from wordkiln.errors import InputError

# Maps a field to its tokens. A field is text between ASCII spaces. With a pattern, it is a line.
Tokenizer = Callable[[str], list[str]]

# Marks stay inside a word, and so do the joiners that Persian and Indic spelling need.
_WORD = regex.compile(r"[\p{L}\p{N}](?:[\p{L}\p{M}\p{N}_]|[\u200c\u200d]+(?=[\p{L}\p{M}]))*")
# Soft hyphens, direction marks, word joiners, variation selectors and byte-order marks.
INVISIBLE = regex.compile(r"[\u00ad\u200e\u200f\u2060\ufe00-\ufe0f\ufeff]")
# The scripts that are written without spaces, and for which ICU has a dictionary.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
# NFKC decomposes these Thai and Lao letters, but ICU's dictionaries need them whole.
_WHOLE_LETTERS = [
    (unicodedata.normalize("NFKC", letter), letter) for letter in "\u0e33\u0eb3\u0edc\u0edd"
]
# These only stretch a word on the page: Arabic's tatweel, and its like in N'Ko and Mongolian.
STRETCHING = regex.compile(r"[\u0640\u07fa\u180a]")
# One emoji, as in Unicode's annex 51: a flag, a keycap, or pictures with their skin tones and tags
# between joiners. Digits and a few signs of plain text have the property Emoji too.
PICTURE_START = r"[\p{Emoji}--[#*0-9©®‼⁉™ℹ]]"
_PICTURE = PICTURE_START + r"[\p{Emoji_Modifier}\U000e0020-\U000e007f]*"
_EMOJI = regex.compile(
    rf"(\p{{Regional_Indicator}}{{2}}|[#*0-9]\u20e3|{_PICTURE}(?:\u200d{_PICTURE})*)", regex.V1
)
_PATTERN_SECONDS = 5
_PATTERN_SECONDS_A_CHARACTER = 1e-5


def lower(text: str) -> str:
    """Unicode lowercases İ to i and a second dot, so `İstanbul` would differ from `istanbul`."""
    return text.lower().replace("i\u0307", "i")


def without_stretching(text: str) -> str:
    return text if text.isascii() else STRETCHING.sub("", text)


def make_tokenizer(settings: TokenizeSettings) -> Tokenizer:
    """Stored versions depend on each edition of the rules, so a change needs a new edition."""
    is_first_edition = settings.rules == 1
    change_case = (str.lower if is_first_edition else lower) if settings.lowercase else str
    pattern = regex.compile(settings.pattern or "")

    def as_given(field: str) -> list[str]:
        field = change_case(field)
        if not field.isascii():  # a joined file may have a byte-order mark anywhere
            field = unicodedata.normalize("NFC", field.replace("\ufeff", ""))
        return [field] if field else []

    def matches(line: str) -> list[str]:
        seconds = _PATTERN_SECONDS + _PATTERN_SECONDS_A_CHARACTER * len(line)
        try:
            occurrences = pattern.finditer(unicodedata.normalize("NFC", line), timeout=seconds)
            return [token for match in occurrences for token in as_given(match[0])]
        except TimeoutError:
            raise InputError(
                f"tokenize.pattern takes too long on the line that starts {line[:40]!r}",
                "avoid a repeat inside a repeat",
            ) from None

    def words(field: str) -> list[str]:
        if not field.isascii():
            # Symbols go first, or NFKC would spell them into the word before: ™ becomes TM.
            letters = " ".join(_WORD.findall(INVISIBLE.sub("", field)))
            letters = unicodedata.normalize("NFKC", letters)
            field = change_case(letters if is_first_edition else without_stretching(letters))
            field = unicodedata.normalize("NFC", field)  # lowercasing can undo composition
            if _UNSPACED.search(field):
                field = _with_spaces(field)
        elif field.isalnum():
            return [change_case(field)]
        # Underscores join (new_york), but at a word's ends they are markup (_emphasis_).
        return [word.rstrip("_") for word in _WORD.findall(change_case(field))]

    def words_and_emoji(field: str) -> list[str]:
        if field.isascii():
            return words(field)
        pieces = _EMOJI.split(INVISIBLE.sub("", field))  # every second piece is an emoji
        by_piece = ([piece] if at % 2 else words(piece) for at, piece in enumerate(pieces))
        return [token for tokens in by_piece for token in tokens]

    if settings.kind == "exact" and not settings.pattern:
        return lambda field: [change_case(field)] if field else []
    if settings.pattern or settings.kind in ("whitespace", "given"):
        return matches if settings.pattern else as_given
    return words if is_first_edition else words_and_emoji


@dataclass(frozen=True)
class ByVocabulary:
    """For vectors whose tokenizer is not known: prefers the spellings that they contain."""

    known: Container[str]

    def __call__(self, field: str) -> list[str]:
        for spelling in (field, field.lower(), lower(field)):
            if spelling in self.known:
                return [spelling]
        return [
            next((form for form in (word, word.lower()) if form in self.known), lower(word))
            for word in _CASED_WORDS(field)
        ]


def mark_sentences(text: str) -> str:
    """Put \\r after each sentence. The locale only adds English abbreviations such as `Mr.`"""
    from icu4py.breakers import SentenceBreaker  # imported late because its data is large

    return "\r".join(SentenceBreaker(text, "en@ss=standard"))


def _with_spaces(text: str) -> str:
    from icu4py.breakers import WordBreaker

    for pieces, letter in _WHOLE_LETTERS:
        text = text.replace(pieces, letter)
    return " ".join(WordBreaker(text, ""))


_CASED_WORDS = make_tokenizer(TokenizeSettings(lowercase=False))

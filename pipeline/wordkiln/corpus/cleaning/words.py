"""The words by which cleaning compares texts. They do not depend on the tokenizer's settings.

Case, punctuation and Unicode's normal forms do not matter. Stored facts depend on these rules, so a
change needs a new `inspection.REVISION`.
"""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import regex
from numpy.typing import NDArray

from wordkiln.arrays import Bits
from wordkiln.kernels.shingles import SLOTS, Alphabet, Signatures, Words, hash_words, sign
from wordkiln.text.hashing import mix
from wordkiln.text.word_list import buffers_of

_CODES = 0x32400  # up to the last ideographs
_LETTER_BASE = 0xD6E8FEB86659FD93
_IGNORED = r"\p{Default_Ignorable_Code_Point}"
_EMOJI = r"[\p{Extended_Pictographic}--[©®‼⁉™ℹ]]"
_SYLLABLES = r"\p{Han}\p{Hiragana}\p{Katakana}"
# These scripts have letters but no spaces. One letter in four ends a word, wherever it stands.
_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS_A_WORD = 4
_HAS_OTHER_FORM = r"\p{Changes_When_Casefolded}\P{Decomposition_Type=None}"

_MULTIPLIERS: Bits = mix(np.arange(1, SLOTS + 1, dtype=np.uint32)) | np.uint32(1)


def words_of(texts: pa.StringArray, syllables_a_word: int = 1) -> Words:
    """In Chinese and Japanese, a word has that many characters on average."""
    return hash_words(*buffers_of(texts), _alphabet(syllables_a_word))


def signatures_of(words: Words) -> Signatures:
    return sign(words, _MULTIPLIERS)


@cache
def _alphabet(syllables_a_word: int) -> Alphabet:
    """The hash is a polynomial, so a letter can stand for all the letters of its plain form."""
    codes = np.arange(_CODES, dtype=np.uint64)
    characters = codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")

    def among(properties: str) -> NDArray[np.bool_]:
        flags = np.zeros(_CODES, np.bool_)
        for run in regex.finditer(f"[{properties}]+", characters, regex.V1):
            flags[run.start() : run.end()] = True
        return flags

    is_ignored = among(_IGNORED)
    is_ignored[-1] = True
    is_letter = among(rf"\p{{L}}\p{{M}}\p{{N}}{_EMOJI}") & ~is_ignored
    ends_word = ~is_letter & ~is_ignored
    ends_word |= among(_EMOJI) | (among(_SYLLABLES) & (codes % syllables_a_word == 0))
    ends_word |= among(_UNSPACED) & (codes % _LETTERS_A_WORD == 0)
    ends_word[0x200B] = True  # the space of no width, which separates words
    factors = np.where(is_letter, np.uint64(_LETTER_BASE), np.uint64(1))
    terms = codes * is_letter
    for code in np.flatnonzero(is_letter & among(_HAS_OTHER_FORM)).tolist():
        factor = 1
        term = 0
        for letter in unicodedata.normalize("NFKD", chr(code)).casefold():
            factor *= _LETTER_BASE
            term = term * _LETTER_BASE + ord(letter)
        factors[code] = factor % 2**64
        terms[code] = term % 2**64
    return Alphabet(factors, terms, np.where(ends_word, np.int8(0), np.int8(-1)))

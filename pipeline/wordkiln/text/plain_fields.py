"""Finds the words of many fields at once, with the result that the word rules would give.

A field is plain if its words are just its runs of letters and digits. In most languages of the
Latin and Cyrillic scripts nearly all fields are, and Python would take microseconds for each.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.text.arrow import as_arrow, as_strings
from wordkiln.text.tokenizers import Tokenizer
from wordkiln.text.word_list import WordList, buffers_of

# Latin and Cyrillic letters that normalising leaves alone, and that have simple lower cases.
_LETTERS = r"\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{12f}\x{134}-\x{13e}\x{141}-\x{148}"
_LETTERS += r"\x{131}\x{14a}-\x{17e}\x{218}-\x{21b}\x{400}-\x{45f}"
# The no-break space, quotes, dashes and the like. None is part of a word or of an emoji.
_SIGNS = r"\x{a0}-\x{a7}\x{ab}\x{b0}\x{b7}\x{bb}\x{bf}\x{d7}\x{2010}-\x{2026}\x{20ac}\x{2212}"
# An underscore is not plain, because its meaning depends on its place in the word.
_NOT_PLAIN = rf"[^\x00-\x5e\x60-\x7f{_LETTERS}{_SIGNS}]"
# For `bytes.translate`: a space for each ASCII character that is no letter or digit.
_SPACED = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))


def space_words(fields: pa.StringArray, tokenizer: Tokenizer, lowercase: bool) -> pa.StringArray:
    """Return each field as its words, with spaces between them."""
    offsets, utf8 = buffers_of(fields)
    utf8 = utf8[: offsets[-1]]
    places = np.flatnonzero((utf8 > 127) | (utf8 == ord("_")))
    is_special = np.zeros(len(fields), np.bool_)
    is_special[
        np.searchsorted(offsets, places[places >= offsets[0]].astype(np.int32), "right") - 1
    ] = True
    special = fields.filter(as_arrow(is_special))

    without_signs = pc.replace_substring_regex(special, f"[{_SIGNS}]", " ")
    spaced = _space_ascii(pc.utf8_lower(without_signs) if lowercase else without_signs, lowercase)
    needs_rules = pc.match_substring_regex(special, _NOT_PLAIN)
    by_rules = as_strings(
        " ".join(tokenizer(field)) for field in WordList(special.filter(needs_rules))
    )
    spaced = pc.replace_with_mask(spaced, needs_rules, by_rules)
    return pc.replace_with_mask(_space_ascii(fields, lowercase), as_arrow(is_special), spaced)


def _space_ascii(fields: pa.StringArray, lowercase: bool) -> pa.StringArray:
    _, offsets, utf8 = fields.buffers()
    spaced = bytes(utf8 or b"").translate(_SPACED.lower() if lowercase else _SPACED)
    return pa.StringArray.from_buffers(
        len(fields), offsets, pa.py_buffer(spaced), offset=fields.offset
    )

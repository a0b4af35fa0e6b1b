"""Tokenizes plain fields all at once, with the result that the word rules would give.

In most languages of the Latin and Cyrillic scripts these are nearly all fields, and Python takes
microseconds for each. A token is then a run of letters and digits.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.text.arrow import as_arrow, as_lists, as_numpy

# Latin and Cyrillic letters that normalising leaves alone, and that have simple lower cases.
_LETTERS = r"\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{12f}\x{134}-\x{13e}\x{141}-\x{148}"
_LETTERS += r"\x{131}\x{14a}-\x{17e}\x{218}-\x{21b}\x{400}-\x{45f}"
# The no-break space, quotes, dashes and the like. None is part of a word or of an emoji.
_SIGNS = r"\x{a0}-\x{a7}\x{ab}\x{b0}\x{b7}\x{bb}\x{bf}\x{d7}\x{2010}-\x{2026}\x{20ac}\x{2212}"
# An underscore is not plain, because its meaning depends on its place in the word.
_NOT_PLAIN = rf"[^\x00-\x5e\x60-\x7f{_LETTERS}{_SIGNS}]"
_IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() or byte > 127 for byte in range(256)])


def is_plain(fields: pa.StringArray) -> NDArray[np.bool_]:
    plain = as_numpy(pc.and_not(pc.string_is_ascii(fields), pc.match_substring(fields, "_")))
    others = fields.filter(as_arrow(~plain))
    plain[~plain] = ~as_numpy(pc.match_substring_regex(others, _NOT_PLAIN))
    return plain


def split_plain(fields: pa.StringArray, lowercase: bool) -> pa.ListArray:
    """Return each field's tokens."""
    wide = pc.invert(pc.string_is_ascii(fields))
    spaced = pc.replace_substring_regex(fields.filter(wide), f"[{_SIGNS}]", " ")
    fields = pc.replace_with_mask(fields, wide, pc.utf8_lower(spaced) if lowercase else spaced)
    fields = pc.ascii_lower(fields) if lowercase else fields
    _, offsets, data = fields.buffers()
    edges = np.frombuffer(offsets, np.int32, len(fields) + 1, 4 * fields.offset)
    text = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
    edges = edges - edges[0]
    inside = _IS_ALPHANUMERIC[text]

    may_start = np.concatenate([[True], ~inside])
    may_start[edges] = True
    starts = may_start[:-1] & inside
    letters = text[inside]
    token_edges = np.append(np.flatnonzero(starts[inside]), len(letters)).astype(np.int32)
    tokens = pa.StringArray.from_buffers(
        len(token_edges) - 1, pa.py_buffer(token_edges), pa.py_buffer(letters)
    )
    firsts = np.searchsorted(np.flatnonzero(starts), edges).astype(np.int32)
    return as_lists(firsts, tokens)

"""Tokenizes plain ASCII fields all at once, with the result that the word rules would give.

In most languages of the Latin script these are nearly all fields, and Python takes microseconds
for each. A token is then a run of letters and digits.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])


def is_plain(fields: pa.StringArray) -> NDArray[np.bool_]:
    """An underscore is not plain, because its meaning depends on its place in the word."""
    plain = pc.and_not(pc.string_is_ascii(fields), pc.match_substring(fields, "_"))
    return np.asarray(plain.to_numpy(zero_copy_only=False))


def split_plain(fields: pa.StringArray, lowercase: bool) -> pa.ListArray:
    """Each field's tokens."""
    fields = pc.ascii_lower(fields) if lowercase else fields
    _, offsets, data = fields.buffers()
    edges = np.frombuffer(offsets, np.int32, len(fields) + 1, 4 * fields.offset)
    text = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
    edges, inside = edges - edges[0], _IS_ALPHANUMERIC[text]

    may_start = np.concatenate([[True], ~inside])
    may_start[edges] = True
    starts = may_start[:-1] & inside
    letters = text[inside]
    token_edges = np.append(np.flatnonzero(starts[inside]), len(letters)).astype(np.int32)
    tokens = pa.StringArray.from_buffers(
        len(token_edges) - 1, pa.py_buffer(token_edges), pa.py_buffer(letters)
    )
    firsts = np.searchsorted(np.flatnonzero(starts), edges).astype(np.int32)
    return pa.ListArray.from_arrays(firsts, tokens)

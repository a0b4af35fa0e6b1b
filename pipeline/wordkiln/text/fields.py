"""Splits lines into fields, and puts the tokens of each field in its place.

A field is the text between ASCII white space. These two steps visit every word of a text.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Ids
from wordkiln.text.arrow import as_arrow, as_numpy, contiguous
from wordkiln.text.token_ids import Sentences

_BYTES_AT_ONCE = 1 << 20
_FIELDS_TAKEN_AT_ONCE = 1 << 17


class Fields(NamedTuple):
    """Lines of ids, which index the distinct fields."""

    lines: Sentences
    distinct: pa.StringArray

    @staticmethod
    def of(edges: Ids, fields: pa.DictionaryArray) -> "Fields":
        """Line n starts at edges[n] - edges[0] in `fields`."""
        return Fields(Sentences(edges - edges[0], as_numpy(fields.indices)), fields.dictionary)


class FieldSplitter:
    """Works with Arrow alone, so it starts at once."""

    def split(self, texts: pa.StringArray) -> Fields:
        """Split a run of lines at a time, so that only its distinct fields are kept as text."""
        step = max(1, len(texts) * _BYTES_AT_ONCE // max(1, texts.nbytes))
        runs = []
        lengths = [np.zeros(1, np.int32)]
        for start in range(0, max(1, len(texts)), step):
            lines = pc.ascii_trim_whitespace(texts[start : start + step])
            is_filled = pc.binary_length(lines).cast(pa.bool_())
            fields = pc.ascii_split_whitespace(lines.filter(is_filled))
            runs.append(fields.flatten().dictionary_encode())
            lengths.append(np.zeros(len(lines), np.int32))
            lengths[-1][as_numpy(is_filled)] = np.diff(as_numpy(fields.offsets))
        edges = np.cumsum(np.concatenate(lengths), dtype=np.int32)
        return Fields.of(edges, contiguous(pa.chunked_array(runs)))

    def expand(self, lines: Sentences, tokens: Sentences) -> Sentences:
        """Replace each field f of the lines by sentence f of `tokens`."""
        by_field = tokens.to_arrow()
        lengths = [np.zeros(1, np.int32)]
        words = [np.zeros(0, np.int32)]
        step = max(1, len(lines.offsets) * _FIELDS_TAKEN_AT_ONCE // max(1, len(lines.words)))
        for start in range(0, len(lines.offsets) - 1, step):
            run = lines.cut_out(slice(start, start + step))
            ids = by_field.take(as_arrow(run.words))
            lengths.append(np.diff(as_numpy(ids.offsets)[run.offsets]))
            words.append(as_numpy(ids.values))
        return Sentences(np.cumsum(np.concatenate(lengths), dtype=np.int32), np.concatenate(words))

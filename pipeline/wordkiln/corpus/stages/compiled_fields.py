"""The splitter of a large corpus. It gives the fields that Arrow gives, several times as fast."""

import pyarrow as pa

from wordkiln.kernels.fields import encode_fields, expand_fields
from wordkiln.text.fields import Fields, FieldSplitter
from wordkiln.text.token_ids import Sentences
from wordkiln.text.word_list import buffers_of


class CompiledSplitter(FieldSplitter):
    def split(self, texts: pa.StringArray) -> Fields:
        edges, fields, ends, letters = encode_fields(*buffers_of(texts))
        distinct = pa.StringArray.from_buffers(
            len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(letters)
        )
        return Fields(Sentences(edges, fields), distinct)

    def expand(self, lines: Sentences, tokens: Sentences) -> Sentences:
        return Sentences(*expand_fields(*lines, *tokens))

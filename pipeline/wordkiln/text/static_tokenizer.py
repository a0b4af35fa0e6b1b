"""Splits a text for another library's static model, exactly as that library does.

`WordPiece` splits each field between spaces by itself. That is faster, but it gives other tokens if
the tokenizer keeps spaces, as byte-level BPE does, or if it has tokens of several words.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.text.arrow import as_arrow, as_strings
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import Sentences
from wordkiln.text.wordpiece import tokenizers_library


@dataclass(frozen=True)
class StaticTokenizer:
    definition: str  # the content of tokenizer.json
    is_model2vec: bool  # or else sentence-transformers', whose unknown token has a vector
    max_length: int | None = None  # model2vec's own setting, in tokens
    prompt: str = ""  # stands before every text

    def __reduce__(self) -> tuple[Any, ...]:
        return StaticTokenizer, (self.definition, self.is_model2vec, self.max_length, self.prompt)

    def block(self, texts: pa.Table) -> TokenBlock:
        """Tokenize the column `text`, with one line for each of its cells."""
        encode = self._tokenizer.encode
        cut = (self.prompt + text[: self._most_characters] for text in texts["text"].to_pylist())
        lines = Sentences.of([encode(text, add_special_tokens=False).ids for text in cut])
        used, words = np.unique(lines.words, return_inverse=True)
        spellings = as_strings(map(self._tokenizer.id_to_token, used.tolist()))
        positions = texts.drop_columns("text").filter(as_arrow(lines.lengths > 0))
        filled = Sentences(np.unique(lines.offsets), words.astype(np.int32))
        return TokenBlock(spellings, filled, positions)

    @cached_property
    def _most_characters(self) -> int | None:
        """model2vec cuts a text before it counts the tokens."""
        if not self.max_length:
            return None
        return self.max_length * int(median(map(len, self._tokenizer.get_vocab())))

    @cached_property
    def _tokenizer(self) -> Any:
        content = json.loads(self.definition) | {"padding": None}
        tokenizer = tokenizers_library().Tokenizer.from_str(json.dumps(content))
        if self.max_length:
            tokenizer.enable_truncation(self.max_length)
        elif self.is_model2vec:
            tokenizer.no_truncation()
        return tokenizer

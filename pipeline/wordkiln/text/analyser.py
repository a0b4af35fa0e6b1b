"""Splits new text as a model's corpus was split."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.config.sections import TokenizeSettings
from wordkiln.errors import InputError
from wordkiln.text.arrow import (
    as_arrow,
    as_lists,
    as_strings,
    as_token_lists,
    contiguous,
    split_lines,
    with_texts,
)
from wordkiln.text.block_tokenizer import tokenize_block
from wordkiln.text.phrases import Pass
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.tokenizers import Tokenizer
from wordkiln.text.wordpiece import WordPiece

Text = str | Sequence[str | int]  # or a ready list of tokens


@dataclass(frozen=True)
class Analyser:
    settings: TokenizeSettings
    passes: Sequence[Pass] = ()
    joins_lines: bool = False
    tokenizer: Tokenizer | None = None  # overrides the tokenizer of the settings

    @property
    def pieces(self) -> WordPiece | None:
        return self.tokenizer if isinstance(self.tokenizer, WordPiece) else None

    def block(self, texts: pa.Array) -> TokenBlock:
        """Tokenize strings or lists of tokens. The `line` column gives each text's index."""
        rows = as_arrow(np.arange(len(texts)))
        splits = as_arrow(np.zeros(len(texts), np.int32))
        table = pa.table({"text": texts, "line": rows, "span": splits}).filter(texts.is_valid())
        if pa.types.is_string(texts.type):
            lines = split_lines(contiguous(table["text"]))
            if self.joins_lines:
                table = table.set_column(0, "text", pc.binary_join(lines, as_strings([" "])[0]))
            else:
                table = with_texts(table, lines)
        block = tokenize_block(table, self.settings, tokenizer=self.tokenizer)
        for phrase_pass in self.passes:
            block = phrase_pass.join(block)
        return block

    def lines(self, text: Text) -> list[list[str]]:
        """Return the tokens of each line that has any."""
        if text is None:
            raise InputError("expected a string or a list of tokens, not None")
        block = self.block(to_arrow([text]))
        tokens = block.spellings.take(as_arrow(block.lines.words))
        return list(as_lists(block.lines.offsets, tokens).to_pylist())

    def tokens(self, text: Text) -> list[str]:
        return [token for line in self.lines(text) for token in line]


def require_texts(texts: Iterable[Text | None]) -> Iterable[Text | None]:
    if isinstance(texts, list):
        return texts
    is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
    if is_table or isinstance(texts, bytes) or not isinstance(texts, Iterable):
        kind = type(texts).__name__
        raise InputError(f"expected texts, such as one column of a table, not {kind}")
    return texts


def to_arrow(texts: Iterable[Text | None]) -> pa.Array:
    """Convert strings, or lists of tokens. The NaN and NA of pandas count as None."""
    try:
        cells = [None if _is_missing(text) else text for text in texts]
        strings = [text for text in cells if text is None or isinstance(text, str)]
        if len(strings) == len(cells):
            return as_strings(strings)
        return as_token_lists(None if tokens is None else _strings(tokens) for tokens in cells)
    except UnicodeError as error:
        raise InputError(f"the text is not valid Unicode: {error}") from None


def _is_missing(text: object) -> bool:
    return type(text).__name__ == "NAType" or (isinstance(text, float) and text != text)


def _strings(tokens: Text) -> list[str]:
    if isinstance(tokens, str):
        raise InputError("strings and lists of tokens are mixed", "give only one kind")
    if isinstance(tokens, bytes) or not hasattr(tokens, "__iter__"):
        raise InputError(f"expected a string or a list of tokens, not {type(tokens).__name__}")
    return ["" if token is None else str(token) for token in tokens]

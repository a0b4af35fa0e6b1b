"""Splits new text as a model's corpus was split."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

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
from wordkiln.text.markup import strip_across_lines
from wordkiln.text.phrases import Pass
from wordkiln.text.pruning import pruned_tokenizer
from wordkiln.text.static_tokenizer import StaticTokenizer
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.tokenizers import Tokenizer
from wordkiln.text.wordpiece import WordPiece

Text = str | Sequence[str | int]  # or a ready list of tokens
_CHARACTERS_SHOWN = 240


@dataclass(frozen=True)
class Analyser:
    settings: TokenizeSettings
    passes: Sequence[Pass] = ()
    joins_lines: bool = False
    tokenizer: Tokenizer | None = None  # overrides the tokenizer of the settings
    static: StaticTokenizer | None = None  # if set, it alone splits strings

    @property
    def pieces(self) -> WordPiece | None:
        return self.tokenizer if isinstance(self.tokenizer, WordPiece) else None

    def limited_to(self, tokens: Sequence[str]) -> "Analyser":
        if not self.pieces:
            return self
        pieces = WordPiece(pruned_tokenizer(self.pieces.definition, tokens))
        static = self.static and replace(
            self.static, definition=pruned_tokenizer(self.static.definition, tokens)
        )
        return replace(self, tokenizer=pieces, static=static)

    def block(self, texts: pa.Array) -> TokenBlock:
        """Tokenize strings or lists of tokens. The `line` column gives each text's index."""
        rows = as_arrow(np.arange(len(texts)))
        splits = as_arrow(np.zeros(len(texts), np.int32))
        table = pa.table({"text": texts, "line": rows, "span": splits}).filter(texts.is_valid())
        if pa.types.is_string(texts.type) and self.static:
            return self.static.block(table)
        if pa.types.is_string(texts.type):
            cells = contiguous(table["text"])
            is_html = self.settings.markup == "html"
            lines = split_lines(strip_across_lines(cells) if is_html else cells)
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


def opening_of(text: Text) -> str:
    """Return the start of a text, to show it to a person."""
    whole = text if isinstance(text, str) else " ".join(map(str, filter(None, text)))
    return whole[:_CHARACTERS_SHOWN].strip() + " …" * (len(whole) > _CHARACTERS_SHOWN)


def require_texts(texts: Iterable[Text | None]) -> Iterable[Text | None]:
    if isinstance(texts, list):
        return texts
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        return list(texts.to_pylist())
    is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
    if is_table or isinstance(texts, bytes) or not isinstance(texts, Iterable):
        kind = type(texts).__name__
        raise InputError(f"expected texts, such as one column of a table, not {kind}")
    return texts


def to_arrow(texts: Iterable[Text | None]) -> pa.Array:
    """Convert strings, or lists of tokens. The NaN, NA and NaT of pandas count as None.

    A number among strings is a text too, as in a column that came from a spreadsheet.
    """
    cells = [text if isinstance(text, str) or not _is_missing(text) else None for text in texts]
    try:
        if any(isinstance(cell, str) for cell in cells) or all(cell is None for cell in cells):
            return as_strings([_as_text(cell) for cell in cells])
        return as_token_lists(None if tokens is None else _as_tokens(tokens) for tokens in cells)
    except UnicodeEncodeError as error:
        around = error.object[max(0, error.start - 30) : error.end + 30]
        raise InputError(f"the text is not valid Unicode, at {around!a}") from None


def _is_missing(cell: object) -> bool:
    is_nan = isinstance(cell, Real) and cell != cell
    return cell is None or is_nan or type(cell).__name__ in ("NAType", "NaTType")


def _as_text(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, Real):
        return _as_token(cell)
    _as_tokens(cell)  # names a cell that is no list either
    raise InputError("strings and lists of tokens are mixed", "give only one kind")


def _as_tokens(tokens: object) -> list[str]:
    if isinstance(tokens, bytes | Mapping) or not isinstance(tokens, Iterable):
        raise InputError(f"expected a string or a list of tokens, not {type(tokens).__name__}")
    return [token if type(token) is str else _as_token(token) for token in tokens]


def _as_token(token: object) -> str:
    """Spell a token. An empty one is dropped later."""
    if _is_missing(token):
        return ""
    if isinstance(token, float | np.floating) and float(token).is_integer():
        return str(int(token))  # in pandas, one gap makes ids floats
    if isinstance(token, Iterable) and not isinstance(token, str):
        raise InputError(f"a token should be a string or a number, not {token!r:.40}")
    return str(token)

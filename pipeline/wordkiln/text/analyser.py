"""Splits new text as a model's corpus was split."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from wordkiln.config.settings import TokenizeSettings
from wordkiln.errors import InputError
from wordkiln.text.phrases import Pass
from wordkiln.text.reader import split_lines
from wordkiln.text.tokens import tokenize_block

Text = str | Sequence[str | int]  # or a ready list of tokens


@dataclass(frozen=True)
class Analyser:
    settings: TokenizeSettings
    passes: Sequence[Pass] = ()

    def lines(self, text: Text) -> list[list[str]]:
        """The tokens of each line that has any."""
        try:
            if isinstance(text, str):
                lines = split_lines(pa.array([text])).flatten()
            else:
                lines = pa.array([_spell(text)], pa.list_(pa.string()))
        except UnicodeError as error:
            raise InputError(f"the text is not valid Unicode: {error}") from None
        places = {"span": [0] * len(lines), "line": [0] * len(lines)}
        block, _ = tokenize_block(pa.table({"text": lines, **places}), self.settings)
        for each in self.passes:
            block = each.join(block)
        tokens = block.spellings.take(block.lines.words)
        return list(pa.ListArray.from_arrays(block.lines.offsets, tokens).to_pylist())

    def tokens(self, text: Text) -> list[str]:
        return [token for line in self.lines(text) for token in line]


def _spell(tokens: Sequence[str | int]) -> list[str]:
    if isinstance(tokens, bytes) or not hasattr(tokens, "__iter__"):
        raise InputError(f"expected a string or a list of tokens, not {type(tokens).__name__}")
    return [str(token) for token in tokens]

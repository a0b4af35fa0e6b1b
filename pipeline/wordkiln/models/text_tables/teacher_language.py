"""Refuses a teacher whose tokenizer has no words of the corpus's language.

Such a teacher spells the text letter by letter, or not at all, and its vectors mean little.
"""

from collections.abc import Sequence

import numpy as np
import regex

from wordkiln.errors import InputError
from wordkiln.text.wordpiece import WordPiece

MULTILINGUAL_TEACHER = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_TEXTS_EXAMINED = 2000
_MOST_SINGLE_LETTERS = 0.7
_MOST_UNKNOWN = 0.3
# With the marks by which tokenizers show where a word starts or goes on. In Chinese, Japanese and
# Korean, one character is a word or a syllable.
_SINGLE_LETTER = regex.compile(
    r"(##|▁|Ġ)?[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}가-힣]]", regex.V1
)
_LETTER = regex.compile(r"[\p{L}\p{M}]")


def require_known_language(
    pieces: WordPiece, texts: Sequence[str], teacher: str, corpus: str
) -> None:
    """`texts` is a sample of the corpus in random order. Only tokens with letters count."""
    fields = [field for text in texts[:_TEXTS_EXAMINED] for field in text.split()]
    ids, counts = np.unique(pieces.split(fields).words, return_counts=True)
    uses = dict(zip(pieces.tokens.take(ids).to_pylist(), counts.tolist(), strict=True))
    unknown = uses.pop(pieces.unknown, 0)
    total = unknown + sum(count for token, count in uses.items() if _LETTER.search(token))
    single = sum(count for token, count in uses.items() if _SINGLE_LETTER.fullmatch(token))
    if unknown > _MOST_UNKNOWN * total or unknown + single > _MOST_SINGLE_LETTERS * total:
        raise InputError(
            f"{teacher} does not know the language of {corpus}: "
            f"{(unknown + single) / total:.0%} of its tokens are single letters or unknown",
            f"set model.teacher to a model that does, such as {MULTILINGUAL_TEACHER}",
        )

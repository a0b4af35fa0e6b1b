"""Writes a model's tokenizer in Hugging Face's format, which libraries in many languages run."""

import json
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow.compute as pc
import regex

from wordkiln.config.sections import TokenizeSettings
from wordkiln.errors import InputError
from wordkiln.text import tokenizers
from wordkiln.text.word_list import WordList
from wordkiln.vectors.lexicon import Lexicon

_MOST_UNSPACED = 0.01  # of the corpus's tokens; any encyclopedia has a few
_UNSPACED = r"\p{Han}|\p{Hiragana}|\p{Katakana}|\p{Thai}|\p{Lao}|\p{Khmer}|\p{Myanmar}"
_CODES = 0x20000
# As in `text/tokenizers.py`, but without the underscores at a word's end.
_WORD = (
    r"[\p{L}\p{N}](?:[\p{L}\p{M}\p{N}]|_+(?=[\p{L}\p{M}\p{N}])|_*[\u200c\u200d]+(?=[\p{L}\p{M}]))*"
)
# The library lowercases each letter by itself.
_FINAL_SIGMA = r"(?<=[\p{Lu}\p{Ll}\p{Lt}])Σ(?![\p{Lu}\p{Ll}\p{Lt}])"


def cannot_express(what: str) -> InputError:
    cause = f"the model2vec format cannot express {what}"
    return InputError(cause, "train with tokenize.kind = wordpiece, or choose another format")


def require_expressible(settings: TokenizeSettings, has_phrases: bool) -> None:
    if has_phrases:
        cause = "the model2vec format cannot express phrases"
        raise InputError(cause, "train without phrases.enabled, or choose another format")
    if settings.pattern:
        raise cannot_express("tokenize.pattern, which other libraries would read differently")
    if settings.kind == "given":
        raise cannot_express("the tokenizer of texts that were given as lists of tokens")


def whole_word_tokenizer(lexicon: Lexicon, settings: TokenizeSettings) -> tuple[str, list[str]]:
    """Return the content of tokenizer.json, and the token of each id. The last is unknown."""
    if settings.kind == "words":
        _require_spaces(lexicon)
        steps, token = _normalizing_words(settings), _token_of_words(settings)
    else:
        steps, token = _lowercasing(settings), r"[^ \t\n\r\f\v]+"
        steps += [] if settings.kind == "exact" else [_replacing("\ufeff", ""), {"type": "NFC"}]
    unknown = "[UNK]"
    while unknown in lexicon:
        unknown = f"[{unknown}]"
    tokens = [*lexicon.words, unknown]
    ids = {token: number for number, token in enumerate(tokens)}
    content: dict[str, Any] = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": token},
            "behavior": "Removed",
            "invert": True,
        },
        "post_processor": None,
        "decoder": None,
        # More libraries know WordPiece than WordLevel. No token starts so, and no word is split.
        "model": {
            "type": "WordPiece",
            "continuing_subword_prefix": "\n\n",
            "max_input_chars_per_word": max(map(len, tokens)),
            "vocab": ids,
            "unk_token": unknown,
        },
    }
    return json.dumps(content, ensure_ascii=False), tokens


def _require_spaces(lexicon: Lexicon) -> None:
    is_unspaced = np.asarray(pc.match_substring_regex(WordList.of(lexicon.words).array, _UNSPACED))
    counts = lexicon.vocabulary.counts if lexicon.vocabulary else np.ones(len(lexicon))
    if counts[is_unspaced].sum() > _MOST_UNSPACED * counts.sum():
        raise cannot_express("the dictionaries that split Chinese, Japanese or Thai into words")


def _normalizing_words(settings: TokenizeSettings) -> list[dict[str, Any]]:
    """Follow `words` in `text/tokenizers.py`, step by step."""
    spelled_out = (
        symbol
        for symbol in _matching(r"[^\p{L}\p{M}\p{N}\p{C}]")
        if regex.search(r"[\p{L}\p{M}\p{N}_]", unicodedata.normalize("NFKC", symbol))
    )
    steps = [
        _replacing(tokenizers.INVISIBLE.pattern, ""),
        _replacing(_as_class([*spelled_out]), " "),
        {"type": "NFKC"},
    ]
    if settings.rules > 1:
        steps.append(_replacing(tokenizers.STRETCHING.pattern, ""))
    return [*steps, *_lowercasing(settings), {"type": "NFC"}]


def _token_of_words(settings: TokenizeSettings) -> str:
    """Emoji are listed, because each library has its own release of Unicode's properties."""
    if settings.rules == 1:
        return _WORD
    modifier = _as_class(_matching(r"\p{Emoji_Modifier}"))
    picture = (
        f"{_as_class(_matching(tokenizers.PICTURE_START))}(?:{modifier}|[\U000e0020-\U000e007f])*"
    )
    flag = _as_class(_matching(r"\p{Regional_Indicator}"))
    return f"{flag}{{2}}|[#*0-9]\u20e3|{picture}(?:\u200d{picture})*|{_WORD}"


def _lowercasing(settings: TokenizeSettings) -> list[dict[str, Any]]:
    if not settings.lowercase:
        return []
    steps = [_replacing(_FINAL_SIGMA, "ς"), {"type": "Lowercase"}]
    return steps if settings.rules == 1 else [*steps, _replacing("i\u0307", "i")]


def _replacing(pattern: str, content: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _matching(pattern: str) -> list[str]:
    """List the characters beyond ASCII that match."""
    characters = "".join(map(chr, range(0x80, _CODES)))
    return list(regex.findall(pattern, characters, regex.V1))


def _as_class(characters: Sequence[str]) -> str:
    """Write rising characters as ranges."""
    runs = groupby(enumerate(characters), lambda entry: ord(entry[1]) - entry[0])
    members = ([character for _, character in run] for _, run in runs)
    return f"[{''.join(run[0] if len(run) == 1 else f'{run[0]}-{run[-1]}' for run in members)}]"

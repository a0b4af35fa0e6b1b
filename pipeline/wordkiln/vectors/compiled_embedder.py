"""Embeds texts with one kernel, if the vectors have a WordPiece tokenizer of BERT's kind.

This is the only use of Numba with finished vectors, so the module is imported when it is needed.
The tokenizers library is asked once for each character, and the kernel does the rest.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.kernels import wordpiece as kernels
from wordkiln.text.word_list import WordList
from wordkiln.text.wordpiece import BertRules
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.precision import Matrix, stored_form

_CHARACTERS = 0x30000  # Unicode's first three planes
_COMMON = (*range(0x530), *range(0x2000, 0x2200))  # Latin, Greek, Cyrillic and punctuation
_TEXTS_A_TASK = 512
_NFC = partial(unicodedata.normalize, "NFC")


class CompiledEmbedder:
    """Splits texts and averages their rows in one pass. Threads may share one."""

    def __init__(self, lexicon: Lexicon, rules: BertRules) -> None:
        self._rules = rules
        self._cores = cpu_count()
        self._spellings = np.zeros((_CHARACTERS, kernels.SPELLING_BYTES), np.uint8)
        self._learn(map(chr, _COMMON))
        offsets, letters = WordList(rules.tokens).buffers()
        slots = np.zeros(2 << len(rules.tokens).bit_length(), np.uint64)
        kernels.index_tokens(letters, offsets, slots)
        rows = lexicon.rows(rules.tokens.to_pylist()).astype(np.int32)
        self._tokenizer = (self._spellings, slots, rules.longest_word, rows)

    def embed(
        self, texts: Sequence[str], vectors: Matrix, weights: Floats, normalize: bool, threads: bool
    ) -> tuple[Floats, NDArray[np.bool_], list[int]]:
        """Return the means, which texts have one, and the texts that only the library can split."""
        means = np.empty((len(texts), vectors.shape[1]), np.float32)
        outcomes = np.empty(len(texts), np.uint8)
        values, scales = stored_form(vectors)
        if values.dtype == np.float16:  # Numba lacks this type
            values = values.view(np.uint16)
        pooling = (values, scales, weights, normalize)

        if 0 < len(texts) <= _TEXTS_A_TASK:
            return means, outcomes.view(np.bool_), self._run(texts, pooling, means, outcomes)

        def run(first: int) -> list[int]:
            task = slice(first, first + _TEXTS_A_TASK)
            left_out = self._run(texts[task], pooling, means[task], outcomes[task])
            return [first + at for at in left_out]

        with ThreadPoolExecutor(self._cores if threads else 1) as pool:
            by_task = pool.map(run, range(0, len(texts), _TEXTS_A_TASK))
            return means, outcomes.view(np.bool_), [at for left_out in by_task for at in left_out]

    def _run(
        self,
        texts: Sequence[str],
        pooling: tuple[NDArray[Any], Floats | None, Floats, bool],
        means: Floats,
        outcomes: NDArray[np.uint8],
        is_repeat: bool = False,
    ) -> list[int]:
        texts = [*map(_NFC, texts)] if self._rules.composes else texts
        encoded = [*map(str.encode, texts)]
        utf8 = np.frombuffer(b"".join(encoded), np.uint8)
        sizes = np.fromiter(map(len, encoded), np.int64)
        if not kernels.embed_utf8(utf8, sizes, *self._tokenizer, *pooling, means, outcomes):
            return []
        left_out = np.flatnonzero(outcomes == kernels.LEFT_OUT)
        outcomes[left_out] = kernels.EMPTY
        again = [texts[at] for at in left_out.tolist()]
        if is_repeat:
            return list(left_out.tolist())
        self._learn(set("".join(again)))  # most often, they had a new character
        repeated = means[left_out], outcomes[left_out]
        still_out = self._run(again, pooling, *repeated, is_repeat=True)
        means[left_out], outcomes[left_out] = repeated
        return list(left_out[still_out].tolist())

    def _learn(self, characters: Iterable[str]) -> None:
        """Note the spellings that are new. The length is written last, for other threads."""
        codes = np.array([code for code in map(ord, characters) if code < _CHARACTERS], np.int64)
        for code in codes[self._spellings[codes, 0] == 0].tolist():
            if len(spelled := self._rules.spell(chr(code)).encode()) < kernels.SPELLING_BYTES:
                self._spellings[code, 1 : len(spelled) + 1] = [*spelled]
                self._spellings[code, 0] = len(spelled) + 1

"""Embeds texts with one kernel, if the vectors have a WordPiece tokenizer of BERT's kind.

This is the only use of Numba with finished vectors, so the module is imported when it is needed.
The tokenizers library is asked once for each character, and the kernel does the rest.
"""

import math
import os
import unicodedata
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.kernels import wordpiece as kernels
from wordkiln.text.word_list import WordList
from wordkiln.text.wordpiece import BertRules
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.precision import Matrix, stored_form

_CHARACTERS = 0x30000  # Unicode's first three planes
_COMMON = (*range(0x530), *range(0x2000, 0x2200))  # Latin, Greek, Cyrillic and punctuation
# In texts. For fewer, waking a thread takes as long as it saves.
_FEWEST_A_TASK = 128
_MOST_A_TASK = 256
_NFC = partial(unicodedata.normalize, "NFC")


@cache
def _pool(_process_id: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, and so needs a pool of its own."""
    return ThreadPoolExecutor(cpu_count())


class CompiledEmbedder:
    """Splits texts and averages their rows in one pass. Threads may share one."""

    def __init__(self, lexicon: Lexicon, rules: BertRules, vectors: Matrix) -> None:
        self._rules = rules
        self._cores = cpu_count()
        self._spellings = np.zeros((_CHARACTERS, kernels.SPELLING_BYTES), np.uint8)
        self._learn(map(chr, _COMMON))
        offsets, letters = WordList(rules.tokens).buffers()
        slots = np.zeros(2 << len(rules.tokens).bit_length(), np.uint64)
        kernels.index_tokens(letters, offsets, slots)
        rows = lexicon.rows(rules.tokens.to_pylist()).astype(np.int32)
        if len(vectors) != len(lexicon.words):  # the kernel does not check bounds
            words = len(lexicon.words)
            raise InputError(f"{words} words need as many vectors, not {len(vectors)}")
        values, scales = stored_form(vectors)
        if values.dtype == np.float16:  # Numba lacks this type
            values = values.view(np.uint16)
        self._dim = vectors.shape[1]
        self._model = (self._spellings, slots, rules.longest_word, rows, values, scales)

    def embed(
        self, texts: Sequence[str], weights: Floats, normalize: bool, threads: bool
    ) -> tuple[Floats, NDArray[np.bool_], list[int]]:
        """Return the means, which texts have one, and the texts that only the library can split."""
        count = len(texts)
        means = np.empty((count, self._dim), np.float32)
        has_mean = np.empty(count, np.bool_)
        if 0 < count < 2 * _FEWEST_A_TASK:
            return means, has_mean, self._run(texts, weights, normalize, means, has_mean)
        cores = self._cores if threads else 1
        return (
            means,
            has_mean,
            self._run_in_tasks(cores, texts, weights, normalize, means, has_mean),
        )

    def _run_in_tasks(
        self,
        cores: int,
        texts: Sequence[str],
        weights: Floats,
        normalize: bool,
        means: Floats,
        has_mean: NDArray[np.bool_],
    ) -> list[int]:
        """The caller's thread takes tasks too, so it never waits for another to start."""
        size = min(max(math.ceil(len(texts) / cores), _FEWEST_A_TASK), _MOST_A_TASK)
        firsts = iter(range(0, len(texts), size))
        left_out: list[int] = []

        def take_tasks() -> None:
            for first in firsts:
                task = slice(first, first + size)
                in_task = self._run(texts[task], weights, normalize, means[task], has_mean[task])
                left_out.extend([first + at for at in in_task])

        helpers = [
            _pool(os.getpid()).submit(take_tasks) for _ in range(min(cores, len(texts) // size) - 1)
        ]
        try:
            take_tasks()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
        return sorted(left_out)

    def _run(
        self,
        texts: Sequence[str],
        weights: Floats,
        normalize: bool,
        means: Floats,
        has_mean: NDArray[np.bool_],
        is_repeat: bool = False,
    ) -> list[int]:
        texts = [*map(_NFC, texts)] if self._rules.composes else texts
        encoded = [*map(str.encode, texts)]
        sizes = np.array([*map(len, encoded)], np.int64)
        utf8 = np.frombuffer(b"".join(encoded), np.uint8)
        if not kernels.embed_utf8(utf8, sizes, *self._model, weights, normalize, means, has_mean):
            return []
        left_out = np.flatnonzero(sizes == kernels.LEFT_OUT)
        if is_repeat:
            return list(left_out.tolist())
        again = [texts[at] for at in left_out.tolist()]
        self._learn(set("".join(again)))  # most often, they had a new character
        repeated = means[left_out], has_mean[left_out]
        still_out = self._run(again, weights, normalize, *repeated, is_repeat=True)
        means[left_out], has_mean[left_out] = repeated
        return list(left_out[still_out].tolist())

    def _learn(self, characters: Iterable[str]) -> None:
        """Note the spellings that are new. The length is written last, for other threads."""
        codes = np.array([code for code in map(ord, characters) if code < _CHARACTERS], np.int64)
        for code in codes[self._spellings[codes, 0] == 0].tolist():
            if len(spelled := self._rules.spell(chr(code)).encode()) < kernels.SPELLING_BYTES:
                self._spellings[code, 1 : len(spelled) + 1] = [*spelled]
                self._spellings[code, 0] = len(spelled) + 1

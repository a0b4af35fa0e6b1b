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
from wordkiln.text.markup import strip_short_text
from wordkiln.text.word_list import WordList
from wordkiln.text.wordpiece import BertRules
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.precision import Matrix, stored_form

_CHARACTERS = 0x30000  # Unicode's first three planes
_COMMON = (*range(0x530), *range(0x2000, 0x2200))  # Latin, Greek, Cyrillic and punctuation
# In texts. For fewer, waking a thread takes as long as it saves.
_FEWEST_A_TASK = 48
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
        analyser = lexicon.analyser
        self._markup = False if analyser.static else analyser.settings.markup
        self._joins_lines = analyser.joins_lines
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
    ) -> list[int]:
        left_out = self._call_kernel(texts, weights, normalize, bool(self._markup), means, has_mean)
        if not left_out:
            return left_out
        # Most often, these have markup or a new character.
        stripped = {at: self._without_markup(texts[at]) for at in left_out}
        again = {at: text for at, text in stripped.items() if text is not None}
        if not again:
            return left_out
        places = [*again]
        self._learn(again.values())
        own_means = means[places]
        own_flags = has_mean[places]
        failed = self._call_kernel(again.values(), weights, normalize, False, own_means, own_flags)
        means[places] = own_means
        has_mean[places] = own_flags
        return sorted([*(stripped.keys() - again.keys()), *(places[at] for at in failed)])

    def _call_kernel(
        self,
        texts: Iterable[str],
        weights: Floats,
        normalize: bool,
        no_markup: bool,
        means: Floats,
        has_mean: NDArray[np.bool_],
    ) -> list[int]:
        """Return the places of the texts that it left out."""
        encoded = [*map(str.encode, map(_NFC, texts) if self._rules.composes else texts)]
        sizes = np.array([*map(len, encoded)], np.int64)
        utf8 = np.frombuffer(b"".join(encoded), np.uint8)
        if not kernels.embed_utf8(
            utf8, sizes, *self._model, weights, normalize, no_markup, means, has_mean
        ):
            return []
        return list(np.flatnonzero(sizes == kernels.LEFT_OUT).tolist())

    def _without_markup(self, text: str) -> str | None:
        return strip_short_text(text, self._markup, self._joins_lines) if self._markup else text

    def _learn(self, texts: Iterable[str]) -> None:
        """Note the spellings that are new. The length is written last, for other threads."""
        characters = set().union(*(map(_NFC, texts) if self._rules.composes else texts))
        codes = np.array([code for code in map(ord, characters) if code < _CHARACTERS], np.int64)
        for code in codes[self._spellings[codes, 0] == 0].tolist():
            if len(spelled := self._rules.spell(chr(code)).encode()) < kernels.SPELLING_BYTES:
                self._spellings[code, 1 : len(spelled) + 1] = [*spelled]
                self._spellings[code, 0] = len(spelled) + 1

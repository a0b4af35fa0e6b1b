"""A word's vector from its spelling (Kim et al. 2016), in NumPy.

A word is its UTF-8 bytes between two marks. Each filter slides over them, and keeps its largest
response. Highway layers and a projection follow:

    f = LayerNorm(max over windows)
    f ← t · relu(A f) + (1 - t) · f,    t = σ(B f + GATE_BIAS)
    vector = f P

The paper has no LayerNorm. Without it, all words share one large component, and learn slowly.
Every matrix also has a bias. `elmo_loss.py` has the same network in PyTorch, for training.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats
from wordkiln.text.arrow import as_strings
from wordkiln.text.token_ids import Sentences
from wordkiln.text.word_list import WordList
from wordkiln.vectors.neighbours import unit_rows

START, END, PADDING = 256, 257, 258
CHARACTERS = 259
CHARACTER_DIM = 16
LONGEST_WORD = 48  # bytes; a longer word is spelled by its two ends
GATE_BIAS = -2.0  # a highway layer starts by passing most of its input on
LEAST_VARIANCE = 1e-5
_WORDS_AT_ONCE = 1024


def character_windows(words: pa.StringArray, widest: int) -> Sentences:
    """For each word, a window that starts at each of its bytes and marks.

    The result's `words` has a row for each window. Windows do not depend on the other words.
    """
    offsets, letters = WordList(words).buffers()
    sizes = np.minimum(np.diff(offsets), LONGEST_WORD)
    starts = np.concatenate([[0], np.cumsum(sizes + 2)]).astype(np.int32)
    owners = np.repeat(np.arange(len(words)), sizes + 2)[:, None]
    places = np.arange(len(owners))[:, None] - starts[owners] - 1 + np.arange(widest)
    skipped = (np.diff(offsets) - sizes)[owners] * (places >= LONGEST_WORD // 2)
    windows = np.where(places < 0, START, np.where(places == sizes[owners], END, PADDING))
    inside = (places >= 0) & (places < sizes[owners])
    windows[inside] = letters[(offsets[owners] + places + skipped)[inside]]
    return Sentences(starts, windows.astype(np.int32))


def filter_mask(filters: Sequence[int]) -> Floats:
    """All filters are stored at the widest width. This is 1 where a filter has a weight."""
    widths = np.repeat(np.arange(1, len(filters) + 1), filters)
    places = np.arange(len(filters) * CHARACTER_DIM)
    return np.asarray(places < CHARACTER_DIM * widths[:, None], np.float32)


def sigmoid(values: Floats) -> Floats:
    return np.asarray(0.5 * np.tanh(0.5 * values) + 0.5)


@dataclass(frozen=True)
class CharacterCnn:
    characters: Floats
    filters: Floats  # masked, with the bias last
    highways: Floats  # for each layer, the rows of A and then those of B, with the bias last
    projection: Floats  # its last row is the bias
    normalizes: bool = False  # the words' vectors have unit length, so composed ones get it too

    def compose(self, words: Sequence[str] | pa.StringArray) -> Floats:
        spelled = words if isinstance(words, pa.Array) else as_strings(words)
        vectors = np.empty((len(spelled), self.projection.shape[1]), np.float32)
        for start in range(0, len(spelled), _WORDS_AT_ONCE):
            batch = slice(start, start + _WORDS_AT_ONCE)
            vectors[batch] = self._features(spelled[batch]) @ self.projection[:-1]
        vectors += self.projection[-1]
        return unit_rows(vectors) if self.normalizes else vectors

    def transformed(self, linear: Callable[[Floats], Floats]) -> "CharacterCnn":
        return replace(self, projection=linear(self.projection))

    def normalized(self) -> "CharacterCnn":
        return replace(self, normalizes=True)

    def _features(self, words: pa.StringArray) -> Floats:
        size = len(self.filters)
        widest = self.filters.shape[1] // CHARACTER_DIM
        starts, windows = character_windows(words, widest)
        responses = self.characters[windows].reshape(len(windows), -1) @ self.filters[:, :-1].T
        features = np.maximum.reduceat(responses, starts[:-1]) + self.filters[:, -1]
        features -= features.mean(axis=1, keepdims=True)
        features /= np.sqrt(features.var(axis=1, keepdims=True) + LEAST_VARIANCE)
        for layer in self.highways.reshape(-1, 2 * size, size + 1):
            changed, gate = np.hsplit(features @ layer[:, :-1].T + layer[:, -1], 2)
            features += sigmoid(gate + GATE_BIAS) * (np.maximum(changed, 0) - features)
        return np.asarray(features)

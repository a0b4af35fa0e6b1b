"""What the language models share. They predict each word of a line, and then its end.

Two symbols follow the vocabulary's words: the unknown word, and the line boundary.
"""

import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from wordkiln.arrays import Doubles, Floats, Ids
from wordkiln.text.token_ids import Sentences
from wordkiln.training.model import TrainedModel
from wordkiln.training.tables import Table, Tables

_LARGEST_EXPONENT = 700  # of a float64
_SCORES_AT_ONCE = 1 << 22
_TOKENS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Scorer:
    """A language model with its weights. A history is a row, in a form that the model chooses."""

    histories: Callable[[Sentences], Any]  # before each word and each line's end
    log_probabilities: Callable[[Any], Floats]
    edge: int
    longest: int = sys.maxsize  # a longer line is cut

    def score(self, lines: Sentences) -> Doubles:
        """Return ln P of each word and of each line's end."""
        lines = lines.cut(self.longest) if len(lines.words) > self.longest else lines
        runs = lines.chunks(_TOKENS_AT_ONCE) if len(lines.words) > _TOKENS_AT_ONCE else [lines]
        return np.concatenate([*map(self._score, runs)])

    def next_symbol(self, lines: Sentences) -> Floats:
        """Return ln P of each symbol, after the words of the last line."""
        last = lines.cut_out(slice(len(lines.lengths) - 1, len(lines.lengths)))
        return np.asarray(self.log_probabilities(self.histories(last.tails(self.longest))[-1:])[0])

    def _score(self, lines: Sentences) -> Doubles:
        histories = self.histories(lines)
        words = np.insert(lines.words, lines.offsets[1:], self.edge)
        scores = np.zeros(len(words))
        size = max(1, _SCORES_AT_ONCE // self.edge)
        for start in range(0, len(words), size):
            batch = slice(start, start + size)
            possible = self.log_probabilities(histories[batch])
            scores[batch] = possible[np.arange(len(possible)), words[batch]]
        return scores


class WordPredictor(TrainedModel):
    """A model that gives a probability for the next word, and so has a perplexity."""

    own_metric_names: ClassVar[tuple[str, ...]] = ("perplexity",)

    @property
    def unknown(self) -> int:
        """The id of the symbol that stands for any word outside the vocabulary."""
        return len(self.vocabulary)

    @property
    def edge(self) -> int:
        """The id of the symbol for the start and the end of a line."""
        return len(self.vocabulary) + 1

    @abstractmethod
    def scorer(self, tables: Tables) -> Scorer:
        """Bind the model to these weights, to score text."""

    def own_metrics(self, load: Callable[[], Tables], chunks: Iterable[Any]) -> dict[str, Any]:
        scorer = self.scorer(load())  # a probability is normalised over all words
        scores = [scorer.score(chunk.all_words(self.unknown)) for chunk in chunks]
        loss = -float(np.concatenate(scores).mean()) if scores else math.inf
        return {"perplexity": math.exp(loss) if loss < _LARGEST_EXPONENT else None}

    def matching_rows(self, table: Table, other: Self, rows: slice) -> Ids:
        words = super().matching_rows(table, other, rows)
        symbols = np.arange(rows.start + len(words), rows.stop) - self.unknown + other.unknown
        return np.append(words, symbols).astype(np.int32)

    def _symbols(self, words: Ids) -> Ids:
        """Return the symbols that are predicted in text that has these words."""
        return np.append(words, [self.unknown, self.edge]).astype(np.int32)

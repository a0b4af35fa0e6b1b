"""The plain record of a set of word vectors, which formats, versions and tests exchange."""

import difflib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Generic

import numpy as np
import regex
from typing_extensions import TypeVar

from wordkiln.arrays import Counts, Floats
from wordkiln.config.sections import InputSettings, TokenizeSettings
from wordkiln.errors import UnknownWordError
from wordkiln.models.language.bilm import BiLm
from wordkiln.models.language.character_cnn import CharacterCnn
from wordkiln.models.language.contextual import Contextual
from wordkiln.storage.location import Location
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.analyser import Analyser
from wordkiln.text.tokenizers import ByVocabulary
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.word_list import WordDict, WordList, index_of
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.prediction import HistoryPredictor, NoPredictionError, Predictor
from wordkiln.vectors.subwords import Subwords

_SPELLINGS_SEARCHED = 100_000
_SIGNS = regex.compile(r"[\p{P}\p{S}]")


Matrix = TypeVar("Matrix", Floats, RowBlocks, default=Floats)


@dataclass(frozen=True)
class Provenance:
    """What a version knows about its training."""

    source: InputSettings
    encoded: Location  # the `vocabulary` stage, which may have been deleted since
    read_predictor: Callable[[], Predictor] | None  # few callers need it, so it is read late


@dataclass(eq=False)
class WordVectors(Generic[Matrix]):
    words: Sequence[str]  # most frequent first; a list, or a `WordList` if there may be millions
    vectors: Matrix  # a row for each word
    subwords: Subwords | CharacterCnn | None = None  # gives a vector to any spelling
    # Only vectors from a version have an analyser, a vocabulary and a provenance.
    trained_analyser: Analyser | None = None
    vocabulary: Vocabulary | None = None
    provenance: Provenance | None = None
    contextual: Contextual | None = None  # if set, a text is the mean of its tokens in context
    output_rows: RowBlocks | None = None  # of a fastText model, while it is exported
    is_by_frequency: bool = True  # Spark stores words in the order of their hashes

    def __post_init__(self) -> None:
        if not isinstance(self.vectors, RowBlocks):
            self.vectors = np.ascontiguousarray(self.vectors, np.float32)

    def __len__(self) -> int:
        return len(self.words)

    @property
    def dim(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def text_dim(self) -> int:
        return self.contextual.dim if self.contextual else self.dim

    def frequent(self, count: int) -> int:
        """How many first rows hold the `count` most frequent words: all, if that is unknown."""
        return min(count, len(self)) if self.is_by_frequency else len(self)

    def first(self, limit: int | None) -> "AnyVectors":
        """The first words. The others then count as unknown tokens of the corpus."""
        if limit is None or limit >= len(self):
            return self
        vectors: Any = self.vectors[:limit]
        vectors = vectors.copy() if vectors.flags.writeable else vectors  # frees the other rows
        vocabulary = self.vocabulary and self.vocabulary.first(limit)
        return replace(self, words=self.words[:limit], vectors=vectors, vocabulary=vocabulary)

    def normalized(self: "WordVectors") -> "WordVectors":
        subwords = self.subwords and replace(self.subwords, normalizes=True)
        return replace(self, vectors=unit_rows(self.vectors), subwords=subwords)

    def rows_of(self, words: Iterable[str]) -> Counts:
        """The row of each word, or -1 if it is unknown."""
        return self.rows.find(words)

    @cached_property
    def rows(self) -> WordList | WordDict:
        return index_of(self.words)

    @cached_property
    def analyser(self) -> Analyser:
        as_given = TokenizeSettings(lowercase=False)
        return self.trained_analyser or Analyser(as_given, tokenizer=ByVocabulary(self.rows))

    @cached_property
    def predictor(self) -> Predictor:
        if not (self.provenance and self.provenance.read_predictor):
            raise NoPredictionError(
                "these vectors come without their model's output rows, so they cannot recommend",
                "load the output folder or the version, or ask for the nearest neighbours",
            )
        return self.provenance.read_predictor().first(len(self))

    def add_network(self, network: BiLm | None, normalizes: bool) -> None:
        """Add what an `elmo` model has besides its static vectors. Set the provenance first."""
        if network and self.provenance:
            self.subwords = network.cnn and replace(network.cnn, normalizes=normalizes)
            self.contextual, read = Contextual(network), partial(HistoryPredictor.of, network)
            self.provenance = replace(self.provenance, read_predictor=read)

    def detach(self) -> None:
        """Read now what would be read late, because the version is about to be deleted."""
        if self.provenance:
            try:
                read = partial(self.predictor.first, len(self))
            except NoPredictionError:
                read = None
            self.provenance = replace(self.provenance, read_predictor=read)

    def spelling_of(self, word: str) -> str:
        """A query's word as the vocabulary would spell it. An exact match wins."""
        is_fasttext_file = self.subwords and not self.trained_analyser  # it knows every spelling
        if word in self.rows or is_fasttext_file or not word.isprintable():
            return word
        # First as one item, because a list of items may hold spaces and punctuation.
        item, tokens = self.analyser.tokens([word]), self.analyser.tokens(word)
        if len(item) == 1 and item[0] in self.rows:
            return item[0]
        if len(tokens) != 1 or len(_SIGNS.findall(word)) > len(_SIGNS.findall(tokens[0])):
            return word  # `C++` is not `c`
        return tokens[0] if self.subwords or tokens[0] in self.rows else word

    def unknown_word(self, word: object, composed: bool = False) -> UnknownWordError:
        plain = unicodedata.normalize("NFKC", str(word)).lower()
        exact = [each for each in (plain, plain.replace(" ", "_")) if each in self.rows]
        near = exact[:1] or difflib.get_close_matches(plain, self.words[:_SPELLINGS_SEARCHED])
        hint = f"did you mean {', '.join(map(repr, near))}?" if near else ""
        parts = ", nor is any of its n-grams" if composed else ""
        return UnknownWordError(f"{word!r} is not in the vocabulary{parts}", hint)


# For code that takes only slices and lists of rows, so that the matrix may stay in its files.
AnyVectors = WordVectors[Any]

"""The words of a set of vectors, and the one place where a word's row is found."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import regex

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings, TextVectors, TokenizeSettings
from wordkiln.errors import UnknownWordError
from wordkiln.storage.location import Location
from wordkiln.text.analyser import Analyser, to_arrow
from wordkiln.text.arrow import as_strings
from wordkiln.text.ids import MAY_CHANGE, plain_ids
from wordkiln.text.tokenizers import ByVocabulary
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.word_list import WordDict, WordList, index_of

_SPELLINGS_SEARCHED = 100_000
_PLAIN_MEAN = TextVectors()
_SIGNS = regex.compile(r"[\p{P}\p{S}]")


class ReadOnlyList(list[str]):
    """A real list, so that it compares, adds and serialises as one. Its slices are plain lists."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("this list is read-only; change a copy of it, made with list(...)")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[type["ReadOnlyList"], tuple[list[str]]]:
        """By default, pickle would fill the list with `extend`."""
        return ReadOnlyList, (list(self),)


@dataclass(frozen=True)
class Provenance:
    """Where a version's training data came from."""

    source: InputSettings
    encoded: Location  # the `vocabulary` stage, which may have been deleted since


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The name of each row, and what is known about the corpus. Only a version knows all of it."""

    words: Sequence[str]  # a list, or a `WordList` if there may be millions
    is_by_frequency: bool = True  # Spark stores words in the order of their hashes
    vocabulary: Vocabulary | None = None  # the count of each word
    trained_analyser: Analyser | None = None
    provenance: Provenance | None = None
    text_vectors: TextVectors = _PLAIN_MEAN

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: object) -> bool:
        return self.row(word) is not None

    @cached_property
    def public_words(self) -> Sequence[str]:
        """The words for callers, who must not change them: the index would be stale."""
        is_read_only = isinstance(self.words, WordList | ReadOnlyList)
        return self.words if is_read_only else ReadOnlyList(self.words)

    @cached_property
    def analyser(self) -> Analyser:
        """The corpus's analyser. If another program split the corpus, known words split a text."""
        analyser = self.trained_analyser or Analyser(TokenizeSettings(lowercase=False))
        if self.trained_analyser and analyser.settings.kind != "given":
            return analyser
        return replace(analyser, tokenizer=ByVocabulary(self._index))

    def with_corpus(self, **known: Any) -> "Lexicon":
        """Set other fields than the words. The index of those is kept, as it is slow to build."""
        lexicon = replace(self, **known)
        lexicon.__dict__["_index"] = self._index
        return lexicon

    def as_limited(self, limit: int | None) -> "Lexicon":
        """If a limit has cut the words, let a subword tokenizer use only those that are left."""
        if len(self) != limit or not self.trained_analyser:
            return self
        return self.with_corpus(trained_analyser=self.trained_analyser.limited_to(self.words))

    def has_repeats(self) -> bool:
        """Whether a plain list of words holds one of them twice."""
        return len(self._index) < len(self)

    def frequent(self, count: int) -> int:
        """Return how many first rows hold the `count` most frequent words: all, if unordered."""
        return min(count, len(self)) if self.is_by_frequency else len(self)

    def first(self, size: int) -> "Lexicon":
        """Keep the first words. The others then count as unknown tokens of the corpus."""
        vocabulary = self.vocabulary and self.vocabulary.first(size)
        return replace(self, words=self.words[:size], vocabulary=vocabulary)

    def rows(self, words: Iterable[str]) -> Counts:
        """Return the row of each exact spelling, or -1 if it is unknown."""
        return self._index.find(words)

    def row(self, word: object) -> int | None:
        """Return the row of a word or of an item's integer id. Accents may be in either form."""
        if not isinstance(word, str | int | np.integer):
            return None
        row: int | None = self._index.get(str(word))
        if row is None:
            row = self._index.get(unicodedata.normalize("NFC", str(word)))
        return row

    def item_rows(self, items: list[str]) -> Counts:
        """Like `rows`, but an unknown item is also tried as the corpus would spell it."""
        rows = self.rows(items)
        numbers = [at for at in np.flatnonzero(rows < 0) if regex.match(MAY_CHANGE, items[at])]
        if numbers:
            plain = plain_ids(as_strings(items[at] for at in numbers))
            rows[numbers] = self.rows(plain.to_pylist())
        # The tokenizer is slow, and would leave most ids as they are.
        may_change = [at for at in np.flatnonzero(rows < 0) if not self._is_plain(items[at])]
        if may_change:
            block = self.analyser.block(to_arrow([items[at]] for at in may_change))
            token_rows = self.rows(block.spellings.to_pylist())[block.lines.words]
            first_rows = token_rows[block.lines.offsets[:-1]]
            places = np.array(may_change)[block.positions["line"].to_numpy()]
            rows[places] = np.where(block.lines.lengths == 1, first_rows, -1)
        return rows

    def spelling(self, word: str, composes: bool = False) -> str:
        """Return a query's word as the corpus would spell it. An exact match wins.

        With `composes`, the vectors can make a vector for any spelling.
        """
        is_fasttext_file = composes and not self.trained_analyser
        if word in self._index or is_fasttext_file or not word.isprintable():
            return word
        # First as one item, because a list of items may hold spaces and punctuation.
        item = self.analyser.tokens([word])
        if len(item) == 1 and item[0] in self._index:
            return item[0]
        tokens = self.analyser.tokens(word)
        if len(tokens) != 1 or len(_SIGNS.findall(word)) > len(_SIGNS.findall(tokens[0])):
            return word  # `C++` is not `c`
        return tokens[0] if composes or tokens[0] in self._index else word

    def unknown_word(self, word: object, composed: bool = False) -> UnknownWordError:
        """Return the error for a word without a vector, which suggests similar spellings."""
        plain = unicodedata.normalize("NFKC", str(word)).lower()
        exact = [form for form in (plain, plain.replace(" ", "_")) if form in self._index]
        near = exact[:1] or difflib.get_close_matches(plain, self.words[:_SPELLINGS_SEARCHED])
        hint = f"did you mean {', '.join(map(repr, near))}?" if near else ""
        parts = ", nor is any of its n-grams" if composed else ""
        return UnknownWordError(f"{word!r} is not in the vocabulary{parts}", hint)

    def _is_plain(self, item: str) -> bool:
        return item.isascii() and (not self.analyser.settings.lowercase or item == item.lower())

    @cached_property
    def _index(self) -> WordList | WordDict:
        return index_of(self.words)

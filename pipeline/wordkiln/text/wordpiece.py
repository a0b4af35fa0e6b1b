"""A subword tokenizer in Hugging Face's format: a model's own, or a WordPiece that is trained."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln import extras
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.text.arrow import as_strings
from wordkiln.text.token_ids import Sentences

FILE_NAME = "tokenizer.json"
_UNKNOWN = "[UNK]"
_CONTINUES = "##"
_MOST_COMPILED_TOKENS = 1 << 22  # the kernel has 22 bits for an id
_SPECIAL = re.compile(r"\[\w{1,30}\]", re.ASCII)
_SPLIT_AT_SPACES = {"type": "WhitespaceSplit"}


def tokenizers_library() -> Any:
    """Import Hugging Face's `tokenizers`, which models of whole words do without."""
    extras.require("tokenizers", "a WordPiece tokenizer")
    import tokenizers

    return tokenizers


@dataclass(frozen=True)
class BertRules:
    """A WordPiece tokenizer that normalises each character by itself, apart from NFC."""

    tokens: pa.StringArray
    longest_word: int  # a word of more characters is unknown
    composes: bool
    normalizer: Any
    pre_tokenizer: Any

    def spell(self, character: str) -> str:
        """What it becomes inside a word, with a space for each boundary between words."""
        framed = f"a{self.normalizer.normalize_str(character)}a"
        words = self.pre_tokenizer.pre_tokenize_str(framed)
        return " ".join(word for word, _ in words)[1:-1]


@dataclass(frozen=True)
class WordPiece:
    """It splits each field by itself, so a distinct field has to be split only once."""

    definition: str  # the content of tokenizer.json

    @staticmethod
    def parse(definition: str, origin: object) -> "WordPiece":
        """Take another model's tokenizer. It will neither pad nor cut a text."""
        library = tokenizers_library()
        try:
            content = json.loads(library.Tokenizer.from_str(definition).to_str())
        except Exception as error:  # the library raises no narrower type
            raise InputError(f"{origin} has no valid {FILE_NAME}: {error}") from None
        content |= {"padding": None, "truncation": None, "post_processor": None}
        content["pre_tokenizer"] = _by_field(content["pre_tokenizer"])
        pieces = WordPiece(json.dumps(content, ensure_ascii=False))
        if pieces.tokens.null_count or len(pieces.tokens) < 2:
            raise InputError(f"{origin}: the ids in {FILE_NAME} should run from 0, without gaps")
        return pieces

    @staticmethod
    def read(folder: Location) -> "WordPiece":
        """Read what `write` wrote, once in each process. Its manifest has its checksum."""
        file = folder / FILE_NAME
        return _read_once(file, file.describe().stamp if file.is_file() else None)

    def write(self, folder: Location) -> None:
        (folder / FILE_NAME).write_text(self.definition)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.definition.encode()).hexdigest()[:16]

    def __reduce__(self) -> tuple[Any, ...]:
        return WordPiece, (self.definition,)

    @cached_property
    def tokens(self) -> pa.StringArray:
        """The tokens in the order of their ids."""
        by_id = {number: token for token, number in self._ids.items()}
        return as_strings(map(by_id.get, range(len(self._ids))))

    @cached_property
    def unknown(self) -> str | None:
        """The token that stands for text which the others cannot spell. It has no vector."""
        model = json.loads(self.definition)["model"]
        number = model.get("unk_id")
        return model.get("unk_token") if number is None else self.tokens[number].as_py()  # type: ignore[no-any-return]

    @cached_property
    def bert_rules(self) -> BertRules | None:
        content = json.loads(self.definition)
        model = content["model"]
        whole = content["normalizer"] or {"type": None}
        *before, last = whole.get("normalizers") or [whole]
        kinds = (model["type"], last["type"], content["pre_tokenizer"]["type"])
        specials = (token for token in content["added_tokens"] if not token["normalized"])
        if (
            kinds != ("WordPiece", "BertNormalizer", "BertPreTokenizer")
            or len(self.tokens) > _MOST_COMPILED_TOKENS
            or before not in ([], [{"type": "NFC"}])
            or model["continuing_subword_prefix"] != _CONTINUES
            or sum(bool(_SPECIAL.fullmatch(token["content"])) for token in specials)
            < len(content["added_tokens"])
        ):
            return None
        options = {key: value for key, value in last.items() if key != "type"}
        return BertRules(
            tokens=self.tokens,
            longest_word=model["max_input_chars_per_word"],
            composes=bool(before),
            normalizer=tokenizers_library().normalizers.BertNormalizer(**options),
            pre_tokenizer=tokenizers_library().pre_tokenizers.BertPreTokenizer(),
        )

    def continues_word(self, tokens: pa.StringArray) -> NDArray[np.bool_]:
        """Flag the pieces that belong to the word before. Some tokenizers mark the others."""
        if prefix := getattr(self._tokenizer.model, "continuing_subword_prefix", None):
            return np.asarray(pc.starts_with(tokens, prefix))
        return np.asarray(pc.match_substring_regex(tokens, r"^[^Ġ\PL]"))

    def __call__(self, field: str) -> list[str]:
        return list(self._tokenizer.encode(field, add_special_tokens=False).tokens)

    def split(self, fields: Sequence[str]) -> Sentences:
        """The ids of each field's tokens, in one call of the library and on this thread."""
        encoded = self._tokenizer.encode(fields, is_pretokenized=True, add_special_tokens=False)
        offsets = np.searchsorted(np.array(encoded.word_ids, np.int32), np.arange(len(fields) + 1))
        return Sentences(offsets.astype(np.int32), np.array(encoded.ids, np.int32))

    def split_items(self, items: Sequence[str]) -> Sentences:
        """In a ready list of tokens, a piece such as `##ing` stays whole."""
        lists = self.split(items).to_arrow().to_pylist()
        both = zip(map(self._ids.get, items), lists, strict=True)
        return Sentences.of([ids if whole is None else [whole] for whole, ids in both])

    def count_words(self, texts: Iterable[str]) -> Counter[str]:
        """Count the normalised words, before they are split into pieces."""
        fields = Counter(field for text in texts for field in text.split())
        normalizer = self._tokenizer.normalizer
        words = Counter[str]()
        for field, count in fields.items():
            plain = normalizer.normalize_str(field) if normalizer else field
            for word, _ in self._tokenizer.pre_tokenizer.pre_tokenize_str(plain):
                words[word] += count
        return words

    @cached_property
    def _tokenizer(self) -> Any:
        return tokenizers_library().Tokenizer.from_str(self.definition)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())


def train_wordpiece(texts: Sequence[str], size: int, lowercase: bool) -> WordPiece:
    """Train a tokenizer. Accents are kept, because many scripts cannot do without their marks."""
    library = tokenizers_library()
    normalizers = library.normalizers
    tokenizer = library.Tokenizer(library.models.WordPiece(unk_token=_UNKNOWN))
    bert = normalizers.BertNormalizer(lowercase=lowercase, strip_accents=False)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), bert])
    tokenizer.pre_tokenizer = library.pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = library.decoders.WordPiece(_CONTINUES)
    first, later = _alphabet(WordPiece(tokenizer.to_str()).count_words(texts), size)
    # The trainer breaks ties by id, and numbers the `##` letters in the order of a hash table. If
    # they are listed beforehand, it gives the same vocabulary each time.
    trainer = library.trainers.WordPieceTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=[_UNKNOWN, *(_CONTINUES + letter for letter in later)],
        initial_alphabet=first,
        limit_alphabet=len(first),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    content = json.loads(tokenizer.to_str()) | {"added_tokens": []}
    return WordPiece(json.dumps(content, ensure_ascii=False))


def _alphabet(words: Counter[str], size: int) -> tuple[list[str], list[str]]:
    """The letters, and those that continue a word. Rare ones are left out if there is no room."""
    letters = Counter[str]()
    later = set[str]()
    for word, count in words.items():
        letters.update(dict.fromkeys(word, count))
        later.update(word[1:])
    kept = sorted(letters, key=lambda letter: (-letters[letter], letter))
    needed = np.cumsum([1 + (letter in later) for letter in kept])
    kept = kept[: np.searchsorted(needed, size)]
    return kept, [letter for letter in kept if letter in later]


def _by_field(step: dict[str, Any] | None) -> dict[str, Any]:
    """Make a pre-tokenizer treat a word alike wherever it stands, as BERT's does."""
    if step and step["type"] == "BertPreTokenizer":
        return step
    steps = step["pretokenizers"] if step and step["type"] == "Sequence" else [step] if step else []
    always: dict[str, Any] = {"add_prefix_space": True, "prepend_scheme": "always"}
    steps = [part | {key: always[key] for key in always.keys() & part} for part in steps]
    others = (part for part in steps if part != _SPLIT_AT_SPACES)
    return {"type": "Sequence", "pretokenizers": [_SPLIT_AT_SPACES, *others]}


@lru_cache(maxsize=2)
def _read_once(file: Location, _stamp: str | None) -> WordPiece:
    return WordPiece(file.read_bytes().decode())

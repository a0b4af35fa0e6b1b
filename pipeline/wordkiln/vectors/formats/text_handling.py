"""What a Parquet file records so that it embeds texts as its version does."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from wordkiln.arrays import Counts
from wordkiln.config.sections import TextVectors, TokenizeSettings
from wordkiln.text.analyser import Analyser
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.word_list import WordList
from wordkiln.text.wordpiece import WordPiece
from wordkiln.vectors.lexicon import Lexicon


class _Counts(BaseModel):
    """The words' weights follow from these. Each list is of 64-bit integers, deflated."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    of_tokens: bytes
    of_documents: bytes | None
    unknown_tokens: int
    documents: int


class _TextHandling(BaseModel):
    settings: TokenizeSettings
    tokenizer: str | None  # of subwords
    text_vectors: TextVectors
    counts: _Counts | None


def stored_handling(lexicon: Lexicon) -> bytes | None:
    """Return None for phrases and for another library's tokenizer, which have no place here."""
    analyser = lexicon.trained_analyser
    if not analyser or analyser.passes or analyser.static:
        return None
    counts = None
    if corpus := lexicon.vocabulary:
        counts = _Counts(
            of_tokens=_packed(corpus.counts),
            of_documents=None
            if corpus.document_counts is None
            else _packed(corpus.document_counts),
            unknown_tokens=corpus.unknown_tokens,
            documents=corpus.documents,
        )
    handling = _TextHandling(
        settings=analyser.settings.model_copy(update={"model": None}),
        tokenizer=analyser.pieces.definition if analyser.pieces else None,
        text_vectors=lexicon.text_vectors,
        counts=counts,
    )
    return handling.model_dump_json().encode()


def lexicon_fields(stored: bytes, words: Sequence[str]) -> dict[str, Any]:
    """`words` are the file's first words. It raises `ValueError` or `zlib.error` on damage."""
    handling = _TextHandling.model_validate_json(stored)
    pieces = WordPiece(handling.tokenizer) if handling.tokenizer else None
    corpus = None
    if counts := handling.counts:
        corpus = Vocabulary(
            WordList.of(words).array,
            _unpacked(counts.of_tokens),
            counts.unknown_tokens,
            documents=counts.documents,
            document_counts=_unpacked(counts.of_documents) if counts.of_documents else None,
        ).first(len(words))
        if len(corpus.counts) < len(words):
            raise ValueError("it has fewer counts than words")
    return {
        "trained_analyser": Analyser(handling.settings, tokenizer=pieces),
        "text_vectors": handling.text_vectors,
        "vocabulary": corpus,
    }


def _packed(counts: Counts) -> bytes:
    return zlib.compress(counts.astype("<i8").tobytes())


def _unpacked(packed: bytes) -> Counts:
    return np.frombuffer(zlib.decompress(packed), "<i8")

"""Turns a block of lines into tokens, and counts what it reads and drops."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.config.sections import TokenizeSettings
from wordkiln.text.arrow import (
    as_arrow,
    as_numpy,
    as_strings,
    as_token_lists,
    contiguous,
    with_texts,
)
from wordkiln.text.fields import Fields, FieldSplitter
from wordkiln.text.markup import strip_markup
from wordkiln.text.plain_fields import space_words
from wordkiln.text.token_block import LONGEST_TOKEN, Counters, TokenBlock
from wordkiln.text.token_ids import Sentences, distinct
from wordkiln.text.tokenizers import Tokenizer, make_tokenizer, mark_sentences
from wordkiln.text.wordpiece import WordPiece

_FIELDS_AT_ONCE = 1 << 15  # as Python objects, which take many times their text
_FEWEST_IN_BULK = 256  # for fewer fields, the calls of Arrow take longer than Python
_ARROW = FieldSplitter()


class _SplitLines(NamedTuple):
    """Lines that are split into fields: the text between white space, or the items of a list."""

    fields: Fields
    positions: pa.Table  # of each line
    with_text: pa.Table  # the positions of the lines that are not blank


def tokenize_block(
    block: pa.Table,
    settings: TokenizeSettings,
    counts: Counters | None = None,
    tokenizer: Tokenizer | None = None,
    splitter: FieldSplitter = _ARROW,
) -> TokenBlock:
    """Tokenize the lines, and drop the empty ones. For text, `tokenizer` overrides the settings.

    The lines are split into fields at white space. The tokenizer sees each distinct field only
    once, which in natural text is about a tenth of all fields.
    """
    pieces = tokenizer if isinstance(tokenizer, WordPiece) else None
    is_list = pa.types.is_list(block["text"].type)
    if is_list:  # each item is a token already
        kind = "exact" if settings.kind == "exact" else "whitespace"
        settings = settings.model_copy(update={"kind": kind, "pattern": None})
        tokenizer = None
        fields, positions, with_text = _fields_of_lists(block)
    else:
        fields, positions, with_text = _fields_of_texts(block, settings, pieces, splitter)

    finds_words = not (tokenizer or settings.pattern) and settings.kind == "words"
    tokenizer = tokenizer or make_tokenizer(settings)
    if pieces:
        by_field, spellings = _split_into_pieces(fields.distinct, pieces, is_list)
    elif finds_words and len(fields.distinct) >= _FEWEST_IN_BULK:
        spaced = space_words(fields.distinct, tokenizer, settings.lowercase)
        by_field, spellings = splitter.split(spaced)
    else:
        by_field, spellings = _tokenize_fields(fields.distinct, tokenizer)
    tokens = splitter.expand(fields.lines, by_field)

    stop_words = as_strings(token for word in settings.stop_words for token in tokenizer(word))
    is_stop = as_numpy(pc.is_in(spellings, stop_words))
    fits = as_numpy(pc.utf8_length(spellings)) <= LONGEST_TOKEN
    short = tokens if fits.all() else tokens.mask_words(fits[tokens.words])
    kept = short.mask_words(~is_stop[short.words]) if is_stop.any() else short
    has_tokens = kept.lengths > 0
    kept_positions = positions.filter(as_arrow(has_tokens))
    if counts is not None:
        by_name = {
            "lines": has_tokens,
            "lines_of_lists": has_tokens & is_list,
            "tokens": kept.lengths,
            "tokens_too_long": tokens.lengths - short.lengths,
            "tokens_stop_words": short.lengths - kept.lengths,
        }
        _add_by_split(counts, positions, by_name)
        _count_documents(counts, "documents", with_text)
        _count_documents(counts, "documents_kept", kept_positions)
    return TokenBlock(
        spellings, Sentences(kept.offsets[np.append(True, has_tokens)], kept.words), kept_positions
    )


def _fields_of_lists(block: pa.Table) -> _SplitLines:
    items = contiguous(block["text"])
    edges = as_numpy(items.offsets)
    positions = block.drop_columns("text")
    with_text = positions.filter(as_arrow(np.diff(edges) > 0))
    return _SplitLines(Fields.of(edges, items.flatten().dictionary_encode()), positions, with_text)


def _fields_of_texts(
    block: pa.Table, settings: TokenizeSettings, pieces: WordPiece | None, splitter: FieldSplitter
) -> _SplitLines:
    original = block
    texts = contiguous(block["text"])
    stripped = strip_markup(texts, settings.markup) if settings.markup else texts
    block = block.set_column(0, "text", stripped)
    if pieces and pieces.bert_rules:  # BERT deletes these, where Arrow would split
        block = block.set_column(0, "text", pc.replace_substring_regex(block["text"], "[\v\f]", ""))
    if settings.sentences and len(block):
        block = _split_sentences(block)
    if settings.pattern:  # each line is one field
        lines = pc.ascii_trim_whitespace(contiguous(block["text"]))
        fields = Fields.of(np.arange(len(lines) + 1, dtype=np.int32), lines.dictionary_encode())
        has_text = _is_filled(lines)
    else:
        fields = splitter.split(contiguous(block["text"]))
        has_text = as_arrow(fields.lines.lengths > 0)
    positions = block.drop_columns("text")
    if stripped is not texts:  # a line of nothing but tags is a document without tokens
        has_text = _is_filled(pc.ascii_trim_whitespace(original["text"]))
        return _SplitLines(fields, positions, original.drop_columns("text").filter(has_text))
    return _SplitLines(fields, positions, positions.filter(has_text))


def _is_filled(texts: pa.Array | pa.ChunkedArray) -> pa.BooleanArray:
    return pc.binary_length(texts).cast(pa.bool_())


def count_replaced(block: pa.Table, counts: Counters) -> None:
    """Count the U+FFFD characters, including any that were in the text before decoding."""
    texts = block["text"]
    if not pa.types.is_string(texts.type):
        texts = pc.binary_join(texts, "")
    replaced = pc.count_substring(texts, "\ufffd").to_numpy()
    _add_by_split(counts, block, {"characters_replaced": replaced})


def _tokenize_fields(fields: pa.StringArray, tokenizer: Tokenizer) -> Fields:
    """Return each field's tokens."""
    tokens = pa.concat_arrays([as_token_lists(map(tokenizer, run)) for run in _runs(fields)])
    return Fields.of(as_numpy(tokens.offsets), tokens.flatten().dictionary_encode())


def _split_into_pieces(fields: pa.StringArray, pieces: WordPiece, are_items: bool) -> Fields:
    """Return each field's word pieces."""
    split = pieces.split_items if are_items else pieces.split
    ids = pa.concat_arrays([split(run).to_arrow() for run in _runs(fields)])
    by_field, used = Fields.of(as_numpy(ids.offsets), ids.flatten().dictionary_encode())
    return Fields(by_field, pieces.tokens.take(used))


def _runs(fields: pa.StringArray) -> Iterator[list[str]]:
    for start in range(0, len(fields) + 1, _FIELDS_AT_ONCE):
        yield fields.slice(start, _FIELDS_AT_ONCE).to_pylist()


def _split_sentences(block: pa.Table) -> pa.Table:
    """Give each sentence a row. ICU gets all lines in one call, because it is slow to start."""
    marked = mark_sentences("\n".join(block["text"].to_pylist()))
    lines = pc.split_pattern(as_strings([marked]), "\n").flatten()
    return with_texts(block, pc.split_pattern(lines, "\r"))


def _add_by_split(
    counts: Counters, positions: pa.Table, by_name: Mapping[str, NDArray[Any]]
) -> None:
    splits = positions["span"].to_numpy()
    firsts = np.flatnonzero(np.diff(splits, prepend=-1))
    for name, values in by_name.items():
        sums = np.add.reduceat(values, firsts, dtype=np.int64)
        for split, total in zip(splits[firsts].tolist(), sums.tolist(), strict=True):
            counts[split, name] += total


def _count_documents(counts: Counters, name: str, positions: pa.Table) -> None:
    """Count distinct line numbers, because all lines of a document have the same one.

    A document may continue in the next block or split, so the first and last numbers are kept too.
    """
    splits = as_numpy(positions["span"])
    lines = as_numpy(positions["line"])
    edges = np.flatnonzero(np.diff(splits, prepend=-1, append=-1)).tolist()
    for start, stop in pairwise(edges):
        split = int(splits[start])
        numbers = distinct(lines[start:stop])
        count = len(numbers)
        first = int(numbers[0])
        last = int(numbers[-1])
        if not counts[split, name]:
            counts[split, f"{name}_from"] = first
        elif counts[split, f"{name}_to"] == first:
            count -= 1
        counts[split, name] += count
        counts[split, f"{name}_to"] = last

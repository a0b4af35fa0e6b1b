"""Turns a block of lines into tokens, and counts what it reads and drops."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Ids
from wordkiln.config.sections import TokenizeSettings
from wordkiln.text.arrow import (
    as_arrow,
    as_lists,
    as_numpy,
    as_strings,
    as_token_lists,
    contiguous,
    with_texts,
)
from wordkiln.text.markup import strip_markup
from wordkiln.text.plain_fields import is_plain, split_plain
from wordkiln.text.token_block import LONGEST_TOKEN, Counters, TokenBlock
from wordkiln.text.token_ids import Sentences
from wordkiln.text.tokenizers import Tokenizer, make_tokenizer, mark_sentences
from wordkiln.text.wordpiece import WordPiece

_FIELDS_AT_ONCE = 1 << 15  # as Python objects, which take many times their text
_BYTES_AT_ONCE = 1 << 20
_FIELDS_TAKEN_AT_ONCE = 1 << 17
_FEWEST_IN_BULK = 256  # for fewer fields, the calls of Arrow take longer than Python


class _Fields(NamedTuple):
    """Lines that are split into fields: the text between white space, or the items of a list."""

    edges: Ids  # where each line starts in `fields`
    fields: pa.DictionaryArray
    positions: pa.Table  # of each line
    with_text: pa.Table  # the positions of the lines that are not blank


def tokenize_block(
    block: pa.Table,
    settings: TokenizeSettings,
    counts: Counters | None = None,
    tokenizer: Tokenizer | None = None,
) -> TokenBlock:
    """Tokenize the lines, and drop the empty ones. For text, `tokenizer` overrides the settings.

    Arrow splits the lines into fields at white space. The tokenizer sees each distinct field only
    once, which in natural text is about a tenth of all fields.
    """
    pieces = tokenizer if isinstance(tokenizer, WordPiece) else None
    is_list = pa.types.is_list(block["text"].type)
    if is_list:  # each item is a token already
        kind = "exact" if settings.kind == "exact" else "whitespace"
        settings = settings.model_copy(update={"kind": kind, "pattern": None})
        tokenizer = None
        edges, fields, positions, with_text = _fields_of_lists(block)
    else:
        edges, fields, positions, with_text = _fields_of_texts(block, settings, pieces)

    finds_words = not (tokenizer or settings.pattern) and settings.kind == "words"
    tokenizer = tokenizer or make_tokenizer(settings)
    if pieces:
        spelled = _split_into_pieces(fields.dictionary, pieces, is_list)
    elif finds_words and len(fields.dictionary) >= _FEWEST_IN_BULK:
        spelled = _encoded(_find_words(fields.dictionary, tokenizer, settings.lowercase))
    else:
        spelled = _encoded(_tokenize_fields(fields.dictionary, tokenizer))
    spellings = spelled.values.dictionary
    tokens = _by_line(edges, fields.indices, spelled)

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
    return TokenBlock(spellings, Sentences(np.unique(kept.offsets), kept.words), kept_positions)


def _fields_of_lists(block: pa.Table) -> _Fields:
    items = contiguous(block["text"])
    edges = as_numpy(items.offsets)
    positions = block.drop_columns("text")
    with_text = positions.filter(as_arrow(np.diff(edges) > 0))
    return _Fields(edges, items.flatten().dictionary_encode(), positions, with_text)


def _fields_of_texts(
    block: pa.Table, settings: TokenizeSettings, pieces: WordPiece | None
) -> _Fields:
    original = block
    texts = contiguous(block["text"])
    stripped = strip_markup(texts, settings.markup) if settings.markup else texts
    block = block.set_column(0, "text", stripped)
    if pieces and pieces.bert_rules:  # BERT deletes these, where Arrow would split
        block = block.set_column(0, "text", pc.replace_substring_regex(block["text"], "[\v\f]", ""))
    if settings.sentences and len(block):
        block = _split_sentences(block)
    edges, fields, has_text = _split_fields(contiguous(block["text"]), bool(settings.pattern))
    positions = block.drop_columns("text")
    if stripped is not texts:  # a line of nothing but tags is a document without tokens
        has_text = _is_filled(pc.ascii_trim_whitespace(original["text"]))
        return _Fields(edges, fields, positions, original.drop_columns("text").filter(has_text))
    return _Fields(edges, fields, positions, positions.filter(has_text))


def _is_filled(texts: pa.Array | pa.ChunkedArray) -> pa.BooleanArray:
    return pc.binary_length(texts).cast(pa.bool_())


def count_replaced(block: pa.Table, counts: Counters) -> None:
    """Count the U+FFFD characters, including any that were in the text before decoding."""
    texts = block["text"]
    if not pa.types.is_string(texts.type):
        texts = pc.binary_join(texts, "")
    replaced = pc.count_substring(texts, "\ufffd").to_numpy()
    _add_by_split(counts, block, {"characters_replaced": replaced})


def _split_fields(
    texts: pa.StringArray, whole_lines: bool
) -> tuple[Ids, pa.DictionaryArray, pa.BooleanArray]:
    """Return where each line's fields start, all the fields, and which lines are not blank.

    A run of lines at a time is split and encoded, so only its distinct fields are kept as text.
    """
    step = max(1, len(texts) * _BYTES_AT_ONCE // max(1, texts.nbytes))
    runs = []
    lengths = [np.zeros(1, np.int32)]
    has_text = []
    for start in range(0, max(1, len(texts)), step):
        lines = pc.ascii_trim_whitespace(texts[start : start + step])
        if whole_lines:
            fields = as_lists(np.arange(len(lines) + 1), lines)
        else:
            fields = pc.ascii_split_whitespace(lines)
        runs.append(fields.flatten().dictionary_encode())
        lengths.append(np.diff(as_numpy(fields.offsets)))
        has_text.append(_is_filled(lines))
    edges = np.cumsum(np.concatenate(lengths), dtype=np.int32)
    return edges, contiguous(pa.chunked_array(runs)), pa.concat_arrays(has_text)


def _tokenize_fields(fields: pa.StringArray, tokenizer: Tokenizer) -> pa.ListArray:
    """Return each field's tokens."""
    return pa.concat_arrays([as_token_lists(map(tokenizer, run)) for run in _runs(fields)])


def _find_words(fields: pa.StringArray, tokenizer: Tokenizer, lowercase: bool) -> pa.ListArray:
    """Return each field's words. Only the fields that are not plain reach the tokenizer."""
    plain = is_plain(fields)
    in_bulk = split_plain(fields.filter(as_arrow(plain)), lowercase)
    singly = _tokenize_fields(fields.filter(as_arrow(~plain)), tokenizer)
    places = np.where(plain, np.cumsum(plain), len(in_bulk) + np.cumsum(~plain)) - 1
    return pa.concat_arrays([in_bulk, singly]).take(as_arrow(places))


def _encoded(tokens: pa.ListArray) -> pa.ListArray:
    """Give the tokens a dictionary of the distinct ones."""
    return pa.ListArray.from_arrays(tokens.offsets, tokens.flatten().dictionary_encode())


def _split_into_pieces(fields: pa.StringArray, pieces: WordPiece, are_items: bool) -> pa.ListArray:
    """Return each field's word pieces, with a dictionary of the distinct ones."""
    split = pieces.split_items if are_items else pieces.split
    ids = pa.concat_arrays([split(run).to_arrow() for run in _runs(fields)])
    used = ids.flatten().dictionary_encode()
    spelled = pa.DictionaryArray.from_arrays(used.indices, pieces.tokens.take(used.dictionary))
    return pa.ListArray.from_arrays(ids.offsets, spelled)


def _runs(fields: pa.StringArray) -> Iterator[list[str]]:
    for start in range(0, len(fields) + 1, _FIELDS_AT_ONCE):
        yield fields.slice(start, _FIELDS_AT_ONCE).to_pylist()


def _by_line(edges: Ids, fields: pa.Array, tokens: pa.ListArray) -> Sentences:
    """Return each line's ids among the distinct tokens. `edges` are the lines' offsets."""
    by_field = pa.ListArray.from_arrays(tokens.offsets, tokens.values.indices)
    lengths = [np.zeros(1, np.int32)]
    words = [np.zeros(0, np.int32)]
    lines = Sentences(edges - edges[0], as_numpy(fields))
    step = max(1, len(edges) * _FIELDS_TAKEN_AT_ONCE // max(1, len(fields)))
    for start in range(0, len(edges) - 1, step):
        run = lines.cut_out(slice(start, start + step))
        ids = by_field.take(as_arrow(run.words))
        lengths.append(np.diff(as_numpy(ids.offsets)[run.offsets]))
        words.append(as_numpy(ids.values))
    return Sentences(np.cumsum(np.concatenate(lengths), dtype=np.int32), np.concatenate(words))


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
    by_split = positions.group_by("span", use_threads=False).aggregate(
        [("line", "count_distinct"), ("line", "min"), ("line", "max")]
    )
    for split, count, first, last in zip(*by_split.to_pydict().values(), strict=True):
        if not counts[split, name]:
            counts[split, f"{name}_from"] = first
        elif counts[split, f"{name}_to"] == first:
            count -= 1
        counts[split, name] += count
        counts[split, f"{name}_to"] = last

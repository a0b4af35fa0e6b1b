"""Turns a block of lines into tokens, and counts what it reads and drops."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Ids
from wordkiln.config.sections import TokenizeSettings
from wordkiln.corpus.columns import TOKEN_LISTS
from wordkiln.corpus.long_text import contiguous
from wordkiln.corpus.reader import with_texts
from wordkiln.corpus.splits import Counters
from wordkiln.text.markup import strip_markup
from wordkiln.text.plain_fields import is_plain, split_plain
from wordkiln.text.token_block import LONGEST_TOKEN, TokenBlock
from wordkiln.text.token_ids import Sentences
from wordkiln.text.tokenizers import Tokenizer, make_tokenizer, mark_sentences
from wordkiln.text.wordpiece import WordPiece

_FIELDS_AT_ONCE = 1 << 15  # as Python objects, which take many times their text
_BYTES_AT_ONCE, _FIELDS_TAKEN_AT_ONCE = 1 << 20, 1 << 17
_FEWEST_IN_BULK = 256  # for fewer fields, the calls of Arrow take longer than Python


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
    if is_list := pa.types.is_list(block["text"].type):  # each item is a token already
        kind = "exact" if settings.kind == "exact" else "whitespace"
        settings = settings.model_copy(update={"kind": kind, "pattern": None})
        items, tokenizer = contiguous(block["text"]), None
        with_text = block.drop_columns("text").filter(pc.greater(pc.list_value_length(items), 0))
        edges, distinct = items.offsets.to_numpy(), items.flatten().dictionary_encode()
        del items
    else:
        marked = block  # a line of nothing but tags is a document without tokens
        if settings.markup:
            block = block.set_column(0, "text", strip_markup(contiguous(block["text"])))
        if pieces and pieces.bert_rules:  # BERT deletes these, where Arrow would split
            block = block.set_column(
                0, "text", pc.replace_substring_regex(block["text"], "[\v\f]", "")
            )
        block = _split_sentences(block) if settings.sentences and len(block) else block
        edges, distinct, has_text = _split_fields(contiguous(block["text"]), bool(settings.pattern))
        with_text = block.drop_columns("text").filter(has_text)
        if settings.markup:
            with_text = marked.filter(pc.not_equal(pc.ascii_trim_whitespace(marked["text"]), ""))
        del marked
    finds_words = not (tokenizer or settings.pattern) and settings.kind == "words"
    tokenizer = tokenizer or make_tokenizer(settings)
    if pieces:
        spelled = _split_into_pieces(distinct.dictionary, pieces, is_list)
    elif finds_words and len(distinct.dictionary) >= _FEWEST_IN_BULK:
        spelled = _encoded(_find_words(distinct.dictionary, tokenizer, settings.lowercase))
    else:
        spelled = _encoded(_tokenize_fields(distinct.dictionary, tokenizer))
    spellings, found = spelled.values.dictionary, _by_line(edges, distinct.indices, spelled)

    stop_words = [token for word in settings.stop_words for token in tokenizer(word)]
    is_stop = pc.is_in(spellings, pa.array(stop_words, pa.string())).to_numpy(zero_copy_only=False)
    fits = pc.utf8_length(spellings).to_numpy() <= LONGEST_TOKEN
    short = found if fits.all() else found.mask_words(fits[found.words])
    kept = short.mask_words(~is_stop[short.words]) if is_stop.any() else short
    positions, has_tokens = block.drop_columns("text"), kept.lengths > 0
    if counts is not None:
        by_name = {
            "lines": has_tokens,
            "tokens": kept.lengths,
            "tokens_too_long": found.lengths - short.lengths,
            "tokens_stop_words": short.lengths - kept.lengths,
        }
        _add_by_split(counts, positions, by_name)
        _count_documents(counts, "documents", with_text)
        _count_documents(counts, "documents_kept", positions.filter(has_tokens))
    return TokenBlock(
        spellings, Sentences(np.unique(kept.offsets), kept.words), positions.filter(has_tokens)
    )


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
    """Where each line's fields start, all the fields, and which lines are not blank.

    A run of lines at a time is split and encoded, so only its distinct fields are kept as text.
    """
    step = max(1, len(texts) * _BYTES_AT_ONCE // max(1, texts.nbytes))
    runs, lengths, has_text = [], [np.zeros(1, np.int32)], []
    for start in range(0, max(1, len(texts)), step):
        lines = pc.ascii_trim_whitespace(texts[start : start + step])
        whole = pa.ListArray.from_arrays(np.arange(len(lines) + 1, dtype=np.int32), lines)
        fields = whole if whole_lines else pc.ascii_split_whitespace(lines)
        runs.append(fields.flatten().dictionary_encode())
        lengths.append(np.diff(fields.offsets.to_numpy()))
        has_text.append(pc.not_equal(lines, ""))
    distinct = pa.chunked_array(runs).combine_chunks() if runs[1:] else runs[0]
    return np.cumsum(np.concatenate(lengths), dtype=np.int32), distinct, pa.concat_arrays(has_text)


def _tokenize_fields(fields: pa.StringArray, tokenizer: Tokenizer) -> pa.ListArray:
    return pa.concat_arrays([pa.array(map(tokenizer, run), TOKEN_LISTS) for run in _runs(fields)])


def _find_words(fields: pa.StringArray, tokenizer: Tokenizer, lowercase: bool) -> pa.ListArray:
    """The same for the word rules. Only the fields that are not plain reach the tokenizer."""
    plain = is_plain(fields)
    in_bulk = split_plain(fields.filter(plain), lowercase)
    singly = _tokenize_fields(fields.filter(~plain), tokenizer)
    places = np.where(plain, np.cumsum(plain), len(in_bulk) + np.cumsum(~plain)) - 1
    return pa.concat_arrays([in_bulk, singly]).take(places)


def _encoded(tokens: pa.ListArray) -> pa.ListArray:
    """Each field's tokens, with a dictionary of the distinct ones."""
    return pa.ListArray.from_arrays(tokens.offsets, tokens.flatten().dictionary_encode())


def _split_into_pieces(fields: pa.StringArray, pieces: WordPiece, are_items: bool) -> pa.ListArray:
    """The same for a tokenizer that takes many fields at once."""
    split = pieces.split_items if are_items else pieces.split
    ids = pa.concat_arrays([split(run).to_arrow() for run in _runs(fields)])
    used = ids.flatten().dictionary_encode()
    spelled = pa.DictionaryArray.from_arrays(used.indices, pieces.tokens.take(used.dictionary))
    return pa.ListArray.from_arrays(ids.offsets, spelled)


def _runs(fields: pa.StringArray) -> Iterator[list[str]]:
    for start in range(0, len(fields) + 1, _FIELDS_AT_ONCE):
        yield fields.slice(start, _FIELDS_AT_ONCE).to_pylist()


def _by_line(edges: Ids, fields: pa.Array, tokens: pa.ListArray) -> Sentences:
    """Each line's ids among the distinct tokens. `edges` are the lines' offsets in `fields`."""
    by_field = pa.ListArray.from_arrays(tokens.offsets, tokens.values.indices)
    lengths, words = [np.zeros(1, np.int32)], [np.zeros(0, np.int32)]
    lines = Sentences(edges - edges[0], fields.to_numpy())
    step = max(1, len(edges) * _FIELDS_TAKEN_AT_ONCE // max(1, len(fields)))
    for start in range(0, len(edges) - 1, step):
        run = lines.cut_out(slice(start, start + step))
        found = by_field.take(run.words)
        lengths.append(np.diff(found.offsets.to_numpy()[run.offsets]))
        words.append(found.values.to_numpy())
    return Sentences(np.cumsum(np.concatenate(lengths), dtype=np.int32), np.concatenate(words))


def _split_sentences(block: pa.Table) -> pa.Table:
    """All lines go to ICU in one call, because it takes longer to start than to read a line."""
    marked = mark_sentences("\n".join(block["text"].to_pylist()))
    lines = pc.split_pattern(pa.array([marked]), "\n").flatten()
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
    found = positions.group_by("span", use_threads=False).aggregate(
        [("line", "count_distinct"), ("line", "min"), ("line", "max")]
    )
    for split, count, first, last in zip(*found.to_pydict().values(), strict=True):
        if not counts[split, name]:
            counts[split, f"{name}_from"] = first
        elif counts[split, f"{name}_to"] == first:
            count -= 1
        counts[split, name] += count
        counts[split, f"{name}_to"] = last

"""A block of text as tokens, in memory and in Parquet."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wordkiln.config.settings import TokenizeSettings
from wordkiln.parts import open_parquet
from wordkiln.storage import Location
from wordkiln.text.sentences import Sentences
from wordkiln.text.tokenizers import make_tokenizer

LONGEST_TOKEN = 256  # characters


@dataclass(frozen=True)
class TokenBlock:
    """Lines of tokens. The ids in `lines` index the block's own `spellings`."""

    spellings: pa.StringArray
    lines: Sentences
    places: pa.Table  # a row a line: the other columns of the block that the reader gave

    def count_words(self) -> pa.Table:
        counts = np.bincount(self.lines.words, minlength=len(self.spellings)).astype(np.int64)
        return pa.table({"word": self.spellings, "count": counts}).filter(counts > 0)

    def write(self, file: Location) -> None:
        tokens = pa.DictionaryArray.from_arrays(self.lines.words, self.spellings)
        lines = pa.ListArray.from_arrays(self.lines.offsets, tokens)
        table = self.places.add_column(0, "tokens", lines)
        # With one row group and one dictionary, the ids are read back without touching a string.
        with file.create() as stream:
            pq.write_table(
                table,
                stream,
                row_group_size=len(table),
                use_dictionary=["tokens.list.element", "span"],
                dictionary_pagesize_limit=1 << 30,
                compression="zstd",
                store_schema=False,
                write_statistics=False,
                write_page_checksum=True,
            )

    @staticmethod
    def read(file: Location) -> "TokenBlock":
        with open_parquet(file, read_dictionary=["tokens.list.element"]) as reader:
            table = reader.read(use_threads=False)
        lines, places = table["tokens"].combine_chunks(), table.drop_columns("tokens")
        ids = pa.ListArray.from_arrays(lines.offsets, lines.values.indices)
        return TokenBlock(lines.values.dictionary, Sentences.from_arrow(ids), places)


def tokenize_block(block: pa.Table, settings: TokenizeSettings) -> tuple[TokenBlock, Counter[str]]:
    """The tokens of each line that has any, and an account of what was read and dropped.

    Arrow splits at white space, and the tokenizer sees each distinct field once: in natural
    text that is about a tenth of them.
    """
    lines = block["text"].combine_chunks()
    if pa.types.is_list(lines.type):  # each item is a token already
        fields, settings = lines, settings.model_copy(update={"kind": "whitespace"})
        blank = pc.equal(pc.list_value_length(lines), 0)
    else:
        lines = pc.ascii_trim_whitespace(lines)
        fields, blank = pc.ascii_split_whitespace(lines), pc.equal(lines, "")
    tokenizer = make_tokenizer(settings)
    distinct = fields.flatten().dictionary_encode()
    tokens = pa.array(map(tokenizer, distinct.dictionary.to_pylist()), pa.list_(pa.string()))
    spelled = tokens.flatten().dictionary_encode()
    ids_of_distinct = pa.ListArray.from_arrays(tokens.offsets, spelled.indices)
    by_field = Sentences.from_arrow(ids_of_distinct.take(distinct.indices))
    by_line = Sentences(by_field.offsets[fields.offsets.to_numpy()], by_field.words)

    fits = pc.utf8_length(spelled.dictionary).to_numpy() <= LONGEST_TOKEN
    offsets, words = by_line.mask_words(fits[by_line.words])
    places = block.drop_columns("text").filter(np.diff(offsets) > 0)
    kept = Sentences(np.unique(offsets), words)
    documents = _count_documents(block.drop_columns("text").filter(pc.invert(blank)))
    counts = Counter(
        documents=documents,
        documents_without_tokens=documents - _count_documents(places),
        lines=len(kept.lengths),
        tokens=len(kept.words),
        tokens_too_long=len(by_line.words) - len(kept.words),
    )
    return TokenBlock(spelled.dictionary, kept, places), counts


def _count_documents(places: pa.Table) -> int:
    """The lines of one cell of a table come together, and have the same place."""
    moved = (np.diff(places[name].to_numpy(), prepend=-1) != 0 for name in ("span", "line"))
    return int(np.logical_or(*moved).sum())

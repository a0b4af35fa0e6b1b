"""Pairs of tokens that are joined into one, and how pairs are scored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts, Doubles
from wordkiln.config.sections import PhraseSettings
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import open_parquet, write_parquet
from wordkiln.text.arrow import as_arrow, as_numpy, as_strings, contiguous
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import Sentences

FILE_NAME = "phrases.parquet"
JOINER = "_"
SCHEMA = pa.schema(
    {"pass": "int32", "left": "string", "right": "string", "count": "int64", "score": "float64"}
)


def score_pairs(
    settings: PhraseSettings, together: Counts, left: Counts, right: Counts, tokens: int, types: int
) -> Doubles:
    """Score pairs by their counts and their words' counts. `types` counts words and pairs."""
    product = left.astype(np.float64) * right
    if settings.scoring == "mikolov":
        return np.asarray((together - settings.min_count) / product * types)
    share = together / tokens
    return np.asarray(np.log(share * float(tokens) ** 2 / product) / -np.log(share))


@dataclass(frozen=True)
class Pass:
    """The pairs that one pass joins."""

    pairs: pa.Table

    def join(self, block: TokenBlock) -> TokenBlock:
        """Join pairs from left to right: in `a b c`, joining `a b` prevents joining `b c`."""
        numbers, known = self._index
        offsets, words = block.lines
        if not len(known) or len(words) < 2:
            return block
        spelled = np.array([numbers.get(word, -1) for word in block.spellings.to_pylist()])[words]
        possible = (spelled[:-1] >= 0) & (spelled[1:] >= 0)
        possible[offsets[1:-1] - 1] = False
        starts = np.flatnonzero(possible)
        keys = spelled[starts] << 32 | spelled[starts + 1]
        starts = starts[known[np.searchsorted(known[:-1], keys)] == keys]
        # Of a run of overlapping pairs, the first, the third and so on are joined.
        run_start = np.maximum.accumulate(np.where(np.diff(starts, prepend=-2) > 1, starts, 0))
        starts = starts[(starts - run_start) % 2 == 0]

        halves = (block.spellings.take(as_arrow(words[starts + half])) for half in (0, 1))
        joined = pc.binary_join_element_wise(*halves, as_strings([JOINER])[0])
        # A joined pair that already occurs in the text gets the id of that token.
        spellings = pa.concat_arrays([block.spellings, joined]).dictionary_encode()
        words = words.copy()
        words[starts] = as_numpy(spellings.indices[len(block.spellings) :])
        kept = np.ones(len(words), np.bool_)
        kept[starts + 1] = False
        lines = Sentences(offsets, words).keep_words(kept)
        return replace(block, spellings=spellings.dictionary, lines=lines)

    @cached_property
    def _index(self) -> tuple[dict[str, int], Counts]:
        """An id for each word that is in a pair, and the sorted pairs as `left << 32 | right`."""
        chunks = self.pairs["left"].chunks + self.pairs["right"].chunks
        encoded = contiguous(pa.chunked_array(chunks, pa.string())).dictionary_encode()
        left, right = as_numpy(encoded.indices).astype(np.int64).reshape(2, len(self.pairs))
        numbers = {word: number for number, word in enumerate(encoded.dictionary.to_pylist())}
        return numbers, np.sort(left << 32 | right)


def read_passes(folder: Location) -> list[Pass]:
    with open_parquet(folder / FILE_NAME) as reader:
        table = reader.read(use_threads=False)
    numbers = as_numpy(table["pass"])
    return [Pass(table.filter(as_arrow(numbers == number))) for number in np.unique(numbers)]


def write_passes(folder: Location, passes: list[Pass]) -> None:
    write_parquet(folder / FILE_NAME, pa.concat_tables(phrase_pass.pairs for phrase_pass in passes))

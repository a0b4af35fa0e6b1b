"""Names the document that each line of tokens belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Bits
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.stages.token_cache import TokenizeResult
from wordkiln.storage.manifest import Manifest
from wordkiln.text.hashing import hash_words, mix


class _Origin(NamedTuple):
    """Where a file split lies."""

    file: str
    file_number: int
    lines_before: int


@dataclass(frozen=True)
class DocumentIds:
    """For one file of tokens."""

    first_split: int
    origins: Sequence[_Origin]
    source: InputSettings

    @staticmethod
    def by_part(tokenized: Manifest, source: InputSettings) -> list["DocumentIds"]:
        splits = TokenizeResult.of(tokenized)
        files = () if source.group_by else tokenized.sources
        origins = [
            _Origin(files[file][0] if files else f"{source.table}#{file}", file, before)
            for file, before in splits.spans
        ]
        ranges = splits.spans_of_parts
        return [DocumentIds(first, origins[first : last + 1], source) for first, last in ranges]

    def of(self, positions: pa.Table) -> tuple[pa.StringArray, Bits]:
        """Each line's document id, and a hash of it that does not depend on the corpus's place."""
        source = self.source
        origins = self.origins
        if source.id_column or source.group_by:
            names = positions["id"].combine_chunks()
            return names, mix(hash_words(names))
        split = positions["span"].to_numpy() - self.first_split
        lines_before = np.array([origin.lines_before for origin in origins])[split]
        lines = positions["line"].to_numpy() + lines_before + 1
        files = pa.array([origin.file for origin in origins]).take(split)
        names = pc.binary_join_element_wise(files, pa.array(lines).cast(pa.string()), ":")
        file_hashes = mix(np.array([origin.file_number for origin in origins], np.uint32))
        names = files if source.document == "file" else names
        return names, mix(file_hashes[split] + lines.astype(np.uint32))

"""Finds the splits of the corpus that an earlier run tokenized, so that only new files are read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.corpus.splits import FileSplit
from wordkiln.corpus.stages.token_files import TokensResult
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, newest_artifacts
from wordkiln.storage.parquet import DamagedError, open_parquet
from wordkiln.storage.parts import Part
from wordkiln.storage.stored_file import StoredFile
from wordkiln.text.token_block import TokenBlock

SPLITS_FILE = "spans.parquet"  # one row per split, with its range and its statistics
_ARTIFACTS_SEARCHED = 4

# The file's path, size, time and checksum, and the split's start, end and mark.
Key = tuple[str, int, int, str | None, int, int | None, int | None]


class TokenizeResult(TokensResult):
    """The manifest calls a file split a span."""

    bytes: int
    spans: list[tuple[int, int]]  # each split's file, and the lines before it in that file
    spans_of_parts: list[tuple[int, int]]  # the first and the last split in each file of tokens
    spans_of_lists: list[int]  # the splits that hold lists of tokens, and not text
    tokenizer: str | None = None  # the digest of a WordPiece tokenizer
    marks: Sequence[int] = ()  # with cleaning, what stands for the documents that each split lost


@dataclass(frozen=True)
class CachedSplit:
    """Where an earlier artifact holds the tokens of a split."""

    folder: Location
    number: int  # the split's number in that artifact
    paths: tuple[str, ...]  # the parts that hold its lines
    statistics: Mapping[str, Any]


def find_cached(
    stage_folder: Location,
    required_fields: Mapping[str, Any],
    files: Sequence[StoredFile],
    splits: Sequence[FileSplit],
    marks: Sequence[int],
) -> dict[int, CachedSplit]:
    """Find cached splits, by number. Their manifest must match `required_fields`."""
    by_location = {file.location: (*file.identity, file.checksum) for file in files}
    wanted = {
        (*by_location[split.file], split.start, split.end, mark): split.number
        for split, mark in zip_longest(splits, marks)
    }
    found: dict[int, CachedSplit] = {}
    for artifact in newest_artifacts(stage_folder, _ARTIFACTS_SEARCHED):
        recorded = dict(artifact.manifest) | artifact.manifest.details
        if all(recorded.get(name) == value for name, value in required_fields.items()):
            for key, cached in _intact_splits(artifact):
                if key in wanted:
                    found.setdefault(wanted[key], cached)
        if len(found) == len(wanted):
            break
    return found


def _intact_splits(artifact: Artifact) -> Iterator[tuple[Key, CachedSplit]]:
    folder = artifact.folder
    manifest = artifact.manifest
    try:
        with open_parquet(folder / SPLITS_FILE) as reader:
            by_split = reader.read().to_pylist()
    except (DamagedError, FileNotFoundError):
        return
    sizes = folder.file_sizes()
    parts_of: list[list[Part]] = [[] for _ in by_split]
    result = TokenizeResult.of(manifest)
    files = artifact.parts_for("tokens")
    for part, (first, last) in zip(files, result.spans_of_parts, strict=True):
        for number in range(first, last + 1):
            parts_of[number].append(part)
    for number, (statistics, parts) in enumerate(zip(by_split, parts_of, strict=True)):
        if all(sizes.get(part.path) == part.size for part in parts):
            source = manifest.sources[result.spans[number][0]]
            cached = CachedSplit(folder, number, tuple(part.path for part in parts), statistics)
            checksum = manifest.checksums.get(source[0])
            mark = result.marks[number] if result.marks else None
            yield (*source, checksum, statistics["start"], statistics["end"], mark), cached


def read_cached(splits: Mapping[int, CachedSplit]) -> Iterator[TokenBlock]:
    """Read splits of one artifact, given in their stored order, and give them their new numbers."""
    old = np.array([cached.number for cached in splits.values()])
    new = np.array(list(splits), np.int32)
    files = (cached.folder / path for cached in splits.values() for path in cached.paths)
    for file in dict.fromkeys(files):
        block = TokenBlock.read(file)
        if not (wanted := np.isin(block.splits, old)).all():
            block = block.filter(wanted).pruned()
        numbers = pa.array(new[np.searchsorted(old, block.splits)])
        positions = block.positions.set_column(
            block.positions.schema.names.index("span"), "span", numbers
        )
        yield TokenBlock(block.spellings, block.lines, positions)

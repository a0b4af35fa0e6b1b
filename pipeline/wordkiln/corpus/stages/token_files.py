"""The files of tokens, as the stages after `tokenize` read them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, StageResult
from wordkiln.storage.parquet import DamagedError, open_parquet, read_parquet
from wordkiln.text.arrow import as_arrow, as_numpy
from wordkiln.text.token_block import TokenBlock


class TokensResult(StageResult):
    tokens: int
    lines: int


@dataclass(frozen=True)
class TokenFile:
    """Dropped lines stay in the file, because writing it again would take longer than all reads."""

    location: Location
    corpus_files: tuple[int, int] | None  # the first and the last that its text is from
    dropped: Location | None = None  # a list of its rows to skip

    @classmethod
    def all_of(cls, artifact: Artifact) -> list[Self]:
        parts = artifact.parts_for("tokens")
        return [cls(artifact.folder / part.path, part.files) for part in parts]

    def read(self) -> TokenBlock:
        block = TokenBlock.read(self.location)
        return block.filter(self._flag_kept(len(block.positions))) if self.dropped else block

    def read_columns(self, *names: str) -> pa.Table:
        """Read some columns other than the tokens."""
        with open_parquet(self.location) as reader:
            rows = reader.read(list(names), use_threads=False)
        return rows.filter(as_arrow(self._flag_kept(len(rows)))) if self.dropped else rows

    def _flag_kept(self, rows: int) -> NDArray[np.bool_]:
        assert self.dropped
        is_kept = np.ones(rows, np.bool_)
        dropped = as_numpy(read_parquet(self.dropped)["row"])
        if not 0 <= dropped.min(initial=0) <= dropped.max(initial=0) < rows:
            raise DamagedError(self.dropped)
        is_kept[dropped] = False
        return is_kept

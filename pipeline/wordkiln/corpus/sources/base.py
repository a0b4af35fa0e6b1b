"""What every source offers: it shares its rows among the tasks of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.reader import SplitReader
from wordkiln.corpus.splits import FileSplit
from wordkiln.engines.base import Engine

Result = TypeVar("Result")
Written = TypeVar("Written", covariant=True)


class Rows(NamedTuple):
    """A batch of rows from one split."""

    table: pa.Table  # with their own columns
    texts: pa.Array
    split: int
    lines: Counts  # as the split's reader numbers them


@dataclass(frozen=True)
class Portion:
    """What one task reads."""

    number: int  # of the task
    splits: Sequence[SplitReader]
    # By split, what an earlier run made of it. The task need not read those splits again.
    reused: Mapping[int, Any] = field(default_factory=dict)


class RowCopier(Protocol[Written]):
    """A job that copies the rows of a source, with their own columns."""

    @property
    def job(self) -> str:
        """The label of its progress."""

    def keeps(self, name: str, /) -> bool:
        """Whether it copies this column."""

    def check(self, schema: pa.Schema, /) -> None:
        """Refuse the kept columns, before any row is copied."""

    def write(self, number: int, pieces: Iterable[Rows], /) -> Written:
        """Do the task of that number."""


class Source(ABC):
    """A corpus, divided into splits whose numbers give their order."""

    def __init__(self, settings: InputSettings, engine: Engine) -> None:
        self.settings = settings
        self.engine = engine

    @abstractmethod
    def map(
        self, task: Callable[[Portion], Result], label: str, reused: Mapping[int, Any] | None = None
    ) -> list[Result]:
        """Run a task for each portion, and return the results in order. `pickle` must take it.

        `reused` has an entry for some of the `file_splits`, which goes to that split's task.
        """

    @abstractmethod
    def describe(self) -> str:
        """Name the source in the summary of a stage."""

    def file_splits(self) -> Sequence[FileSplit]:
        """List the splits whose content depends on nothing but one file, and so may be cached."""
        return ()

    def files_behind(self, first: int, last: int) -> tuple[int, int] | None:
        """Return the range of files that a range of its own files or partitions depends on.

        None stands for all of them.
        """
        return first, last

    @property
    def units(self) -> tuple[str, str]:
        """What its documents and their tokens are called."""
        return "documents", "tokens"

    @property
    def skipped_tokens(self) -> Mapping[str, int]:
        """By reason, the tokens that `map` left out before any task saw them."""
        return {}


class RowSource(Source):
    """A source whose rows a job can copy."""

    @abstractmethod
    def copy_rows(self, copier: RowCopier[Result]) -> list[Result]:
        """Give every row to a task of the copier. All tasks get the same columns."""

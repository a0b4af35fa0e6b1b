"""The state of a run after its last finished round, and what the stage records of the run."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import Field

from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Record, StageResult
from wordkiln.storage.parts import Part, first_damaged, remove_all_but
from wordkiln.training.schedule import Plan
from wordkiln.training.stored_model import round_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundRecord:
    epoch: int
    loss: float | None  # the mean over the round's examples, if it had any
    examples: int
    tokens: int
    seconds: float
    bytes_uploaded: int  # the deltas of all replicas


class FitResult(StageResult):
    """What the manifest of the stage `train` records. A solved model has no plan and no rounds."""

    plan: Plan | None = None
    history: list[RoundRecord] = Field(default=[])


class Checkpoint(Record):
    """Names the files of the model after a round.

    Its folder is named by a fingerprint, so only a run with the same inputs resumes from it.
    """

    file_name = "checkpoint.json"

    plan: Plan
    history: list[RoundRecord]
    parts: list[Part]  # the model, with one part per shard
    counts: dict[str, int]  # the words that a warm start kept, added and dropped
    merges: list[int] = Field(default=[])  # the first shard of each merge task
    local_state: dict[int, Part] = Field(default={})  # by replica

    def with_parts(self, written: Mapping[int, Part]) -> Self:
        """Return the checkpoint with these shards in place of their earlier files."""
        parts = [written.get(index, part) for index, part in enumerate(self.parts)]
        return self.model_copy(update={"parts": parts})

    @property
    def files(self) -> list[Part]:
        return [*self.parts, *self.local_state.values()]

    def remove_the_rest(self, folder: Location) -> None:
        remove_all_but(folder, [self.file_name, *(part.path for part in self.files)])

    def remove_superseded(self, folder: Location, inboxes: Iterable[str]) -> None:
        """Delete what the finished rounds no longer need. The next round may be under way.

        Call this after `write`, so that a complete model always exists.
        """
        running = round_folder(len(self.history) + 1)
        remove_all_but(
            folder, [self.file_name, running, *(part.path for part in self.files), *inboxes]
        )


def find_checkpoint(folder: Location) -> Checkpoint | None:
    """Return the folder's checkpoint, unless it has none or one of its files is damaged."""
    checkpoint = Checkpoint.read(folder)
    if checkpoint and (damaged := first_damaged(folder, checkpoint.files)):
        file = folder / damaged.path
        log.warning("train: %s is missing or damaged; training from the start", file)
        return None
    return checkpoint

"""The driver's part in a round: it starts the tasks, and tells each where its input lies."""

import math
from dataclasses import dataclass, field

from wordkiln.engines.base import Engine
from wordkiln.storage.parts import Part
from wordkiln.training.exchange import Piece
from wordkiln.training.merge import MergeTask
from wordkiln.training.model import Loss
from wordkiln.training.replica import Assignment, Replicas
from wordkiln.training.schedule import Shares
from wordkiln.training.stored_model import Written, divide, together
from wordkiln.training.tables import MergeRule

# A merge task holds its deltas, two copies, and the rows that it sends: six times their size.
UPLOAD_BYTES_A_MERGE = 48 << 20


@dataclass(frozen=True)
class RoundResult:
    loss: Loss = field(default_factory=Loss)
    written: Written = field(default_factory=dict)
    local_state: dict[int, Part] = field(default_factory=dict)  # by replica
    inboxes: dict[int, list[Piece]] = field(default_factory=dict)  # for the next round
    uploaded: int = 0

    @property
    def exchange_files(self) -> set[str]:
        return {piece.path for inbox in self.inboxes.values() for piece in inbox}


def train_whole(engine: Engine, work: Replicas, shares: Shares) -> RoundResult:
    if not shares:  # a very long sentence filled this round and its neighbour
        return RoundResult()
    return RoundResult(*engine.map(work.train_whole, [*shares.values()], threads=work.threads)[0])


def train_and_merge(
    engine: Engine,
    work: Replicas,
    rule: MergeRule,
    shares: tuple[Shares, Shares],
    last: RoundResult,
) -> RoundResult:
    """Train on the first shares, and prepare the rows for the second."""
    now, following = shares
    if not (replicas := sorted({*now, *following})):
        return RoundResult(local_state=last.local_state)
    tasks = [
        Assignment(now.get(k), last.inboxes.get(k, ()), last.local_state.get(k), following.get(k))
        for k in replicas
    ]
    uploads = engine.map(work.train_working_set, tasks, threads=work.threads)
    files, shards = [upload.file for upload in uploads], work.before.shared

    # The result does not depend on how the shards are grouped, so that may follow the cluster.
    sizes = [sum(file.segments[1 + shard.index].size for file in files) for shard in shards]
    if not now:  # requests have no deltas beside them
        sizes = [size * shard.table.columns // 4 for size, shard in zip(sizes, shards, strict=True)]
    costs = [size + shard.size / 8 for size, shard in zip(sizes, shards, strict=True)]
    count = max(engine.capacity.cores, math.ceil(sum(costs) / UPLOAD_BYTES_A_MERGE))
    groups = [
        (group, [file.cut(group[0].index + 1, group[-1].index + 2) for file in files])
        for group in divide(shards, costs, count)
    ]
    merges = engine.map(MergeTask(work.number, work.before, rule, len(now), work.base_rate), groups)

    by_replica = list(enumerate(zip(replicas, uploads, strict=True)))
    return RoundResult(
        sum((upload.loss for upload in uploads), Loss()),
        together([*(upload.owned for upload in uploads), *(written for written, _ in merges)]),
        last.local_state | {k: each.local_state for _, (k, each) in by_replica if each.local_state},
        {
            k: [upload.file.cut(0, 1), *(file.cut(place, place + 1) for _, file in merges)]
            for place, (k, upload) in by_replica
        },
        sum(file.size for file in files),
    )

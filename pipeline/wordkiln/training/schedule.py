"""Which replica trains on which chunk in which round, and at what rate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wordkiln.config.settings import TrainSettings
from wordkiln.parts import Part

_FINAL_RATE_SHARE = 1e-4
# A round is what a fault can lose and how far replicas drift apart, so its length is bounded.
# An exchange costs in proportion to the model's rows, so the bound grows with them.
_ROUND_TOKENS_ALONE = 50_000_000
_ROUND_TOKENS_A_REPLICA = 2_000_000
_ROUND_TOKENS_A_ROW = 15


@dataclass(frozen=True)
class Plan:
    """What follows from the replica count. A resumed run keeps it, on any cluster."""

    replicas: int
    rounds_an_epoch: int
    starting_rate: float


class Step(NamedTuple):
    """One call of a model's `step`."""

    path: str
    chunk: int
    rate: float
    seed: int


@dataclass(frozen=True)
class Round:
    number: int  # from 1, over the whole run
    epoch: int  # from 1
    tokens: int
    shares: list[list[Step]]  # of each replica that has work


def make_plan(replicas: int, rate: float, model_rows: int, parts: Sequence[Part]) -> Plan:
    """More replicas need more merges and a higher rate to learn as much as one does."""
    tokens, chunks = sum(part.tokens for part in parts), sum(part.chunks for part in parts)
    replicas = min(replicas, chunks)
    longest = _ROUND_TOKENS_ALONE if replicas == 1 else _ROUND_TOKENS_A_REPLICA
    longest = max(longest, _ROUND_TOKENS_A_ROW * model_rows)
    rounds = max(_merges_an_epoch(replicas), math.ceil(tokens / replicas / longest))
    return Plan(replicas, min(rounds, chunks // replicas), rate * _rate_scale(replicas))


def _merges_an_epoch(replicas: int) -> int:
    return min(replicas, 8)


def _rate_scale(replicas: int) -> float:
    return min(2.0, math.pow(replicas, 0.2))


def rounds(
    plan: Plan, settings: TrainSettings, passes: Sequence[Sequence[Part]], after: int = 0
) -> Iterator[Round]:
    """The rounds after a given one. Epochs take the passes over the data in turn."""
    for epoch in range(after // plan.rounds_an_epoch, settings.epochs):
        for round_ in _rounds_of_epoch(plan, settings, passes[epoch % len(passes)], epoch):
            if round_.number > after:
                yield round_


def _rounds_of_epoch(
    plan: Plan, settings: TrainSettings, parts: Sequence[Part], epoch: int
) -> Iterator[Round]:
    """Shuffle the chunks, and cut them into shares of equal tokens: one a round and replica."""
    random = np.random.default_rng([settings.seed, epoch])
    chunks = [(part, chunk) for part in parts for chunk in range(part.chunks)]
    chunks = [chunks[place] for place in random.permutation(len(chunks))]
    seeds = random.integers(2**63, size=len(chunks)).tolist()
    tokens = np.array([part.tokens / part.chunks for part, _ in chunks])

    share_count = plan.rounds_an_epoch * plan.replicas
    middles = (np.cumsum(tokens) - tokens / 2) / tokens.sum() * share_count
    share, within_share = np.divmod(middles, 1)
    # Replicas run side by side, so each sees the rate fall over the whole of its round.
    done = (
        epoch + (share // plan.replicas + within_share) / plan.rounds_an_epoch
    ) / settings.epochs
    rates = (plan.starting_rate * np.maximum(1 - done, _FINAL_RATE_SHARE)).tolist()

    edges = np.searchsorted(share, np.arange(share_count + 1))
    for index in range(plan.rounds_an_epoch):
        own = edges[index * plan.replicas : (index + 1) * plan.replicas + 1]
        shares = [
            [Step(chunks[i][0].path, chunks[i][1], rates[i], seeds[i]) for i in range(start, end)]
            for start, end in pairwise(own)
            if start < end
        ]
        number = epoch * plan.rounds_an_epoch + index + 1
        yield Round(number, epoch + 1, round(tokens[own[0] : own[-1]].sum()), shares)

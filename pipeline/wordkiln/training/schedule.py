"""Which replica trains on which chunk in which round, and at what rate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Doubles
from wordkiln.config.sections import TrainSettings
from wordkiln.storage.parts import Part

_FINAL_RATE_SHARE = 1e-4


@dataclass(frozen=True)
class Plan:
    """The values that depend on the replica count. A resumed run keeps them, on any cluster."""

    replicas: int
    rounds_an_epoch: int
    starting_rate: float
    holds_whole_model: bool = False  # the only replica does, and needs no working set or merge


class Step(NamedTuple):
    """One call of a model's `step`."""

    path: str
    chunk: int
    part: int  # the file's place in its pass
    rate: float
    seed: int


class Share(NamedTuple):
    """What one replica trains on in one round."""

    steps: list[Step]
    noise_offset: float  # of its noise pool


Shares = dict[int, Share]  # by replica, for those that have work


@dataclass(frozen=True)
class Round:
    number: int  # from 1, over the whole run
    epoch: int  # from 1
    tokens: int
    shares: Shares


def rounds(
    plan: Plan,
    settings: TrainSettings,
    passes: Sequence[Sequence[Part]],
    pins_files: bool = False,
    after: int = 0,
    is_mostly_new: Callable[[Part], bool] = lambda _: False,
) -> Iterator[Round]:
    """Yield the rounds after round `after`. Epochs cycle through the stored passes.

    An epoch's chunks are divided equally among the replicas, shuffled, and cut into rounds.
    """
    for epoch in range(after // plan.rounds_an_epoch, settings.epochs):
        parts, random = passes[epoch % len(passes)], np.random.default_rng([settings.seed, epoch])
        chunks = _choose_chunks(parts, is_mostly_new, random)
        tokens = np.array([parts[part].tokens / parts[part].chunks for *_, part in chunks])
        shuffled = random.permutation(len(chunks))
        seeds = random.integers(2**63, size=len(chunks))

        order = np.arange(len(chunks)) if pins_files else shuffled
        owners = np.empty(len(chunks), np.int64)
        owners[order] = _middles(tokens[order]) * plan.replicas

        shares: list[Shares] = [{} for _ in range(plan.rounds_an_epoch)]
        # The offsets of a round are evenly spaced, so its noise pools cover the vocabulary evenly.
        spacing = np.arange(plan.replicas) / plan.replicas
        offsets = (random.random((plan.rounds_an_epoch, 1)) + spacing) % 1
        round_tokens = np.zeros(plan.rounds_an_epoch)
        for replica in np.unique(owners):
            places = np.flatnonzero(owners[shuffled] == replica)
            own = shuffled[places]
            progress = _middles(tokens[own])
            left = np.maximum(1 - (epoch + progress) / settings.epochs, _FINAL_RATE_SHARE)
            steps = [
                Step(*chunks[int(chunk)], plan.starting_rate * float(share), int(seed))
                for chunk, share, seed in zip(own, left, seeds[places], strict=True)
            ]
            edges = np.searchsorted(progress, np.linspace(0, 1, plan.rounds_an_epoch + 1))
            for index, (start, end) in enumerate(pairwise(edges)):
                if start < end:
                    shares[index][int(replica)] = Share(
                        steps[start:end], float(offsets[index, replica])
                    )
                    round_tokens[index] += tokens[own[start:end]].sum()
        for index, own_shares in enumerate(shares):
            if (number := epoch * plan.rounds_an_epoch + index + 1) > after:
                yield Round(number, epoch + 1, round(round_tokens[index]), own_shares)


def _choose_chunks(
    parts: Sequence[Part], is_mostly_new: Callable[[Part], bool], random: np.random.Generator
) -> list[tuple[str, int, int]]:
    """List the chunks. Favoured ones come up to thrice, in place of up to 2/3 of the others."""
    chunks = [(part.path, j, i) for i, part in enumerate(parts) for j in range(part.chunks)]
    favoured = np.repeat([*map(is_mostly_new, parts)], [part.chunks for part in parts])
    if favoured.any():
        own, others = (random.permutation(np.flatnonzero(each)) for each in (favoured, ~favoured))
        for chunk, other in zip(np.tile(own, 2), others[: 2 * len(others) // 3], strict=False):
            chunks[other] = chunks[chunk]
    return chunks


def _middles(sizes: Doubles) -> Doubles:
    """With the pieces laid end to end from 0 to 1, return the midpoint of each."""
    return np.asarray((np.cumsum(sizes) - sizes / 2) / sizes.sum())

"""Which replica trains on which chunk in which round, and at what rate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Doubles
from wordkiln.config.sections import TrainSettings
from wordkiln.storage.parts import Part
from wordkiln.training.model import Dealing

_FINAL_RATE_SHARE = 1e-4


@dataclass(frozen=True)
class Plan:
    """The values that depend on the replica count. A resumed run keeps them, on any cluster."""

    replicas: int
    rounds_an_epoch: int
    starting_rate: float
    holds_whole_model: bool = False  # the only replica does, and needs no working set or merge
    epochs_a_round: int = 1  # of the only replica, if a checkpoint takes long beside an epoch

    def rounds(self, epochs: int) -> int:
        return -(-self.rounds_an_epoch * epochs // self.epochs_a_round)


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


class _Chunk(NamedTuple):
    path: str
    number: int  # in its file
    part: int  # the file's place in its pass


def rounds(
    plan: Plan,
    settings: TrainSettings,
    passes: Sequence[Sequence[Part]],
    dealing: Dealing = "shuffled",
    after: int = 0,
    is_mostly_new: Callable[[Part], bool] = lambda _: False,
) -> Iterator[Round]:
    """Yield the rounds after round `after`. Epochs cycle through the stored passes."""
    skipped = after * plan.epochs_a_round
    single = _rounds_within_epochs(plan, settings, passes, dealing, skipped, is_mostly_new)
    if plan.epochs_a_round == 1:
        yield from single
        return
    for number in range(after + 1, plan.rounds(settings.epochs) + 1):
        epochs = list(islice(single, plan.epochs_a_round))
        steps = [step for epoch in epochs for step in epoch.shares[0].steps]
        tokens = sum(epoch.tokens for epoch in epochs)
        yield Round(number, epochs[-1].epoch, tokens, {0: Share(steps, noise_offset=0.0)})


def _rounds_within_epochs(
    plan: Plan,
    settings: TrainSettings,
    passes: Sequence[Sequence[Part]],
    dealing: Dealing,
    after: int,
    is_mostly_new: Callable[[Part], bool],
) -> Iterator[Round]:
    """An epoch's chunks are divided equally among the replicas, shuffled, and cut into rounds."""
    for epoch in range(after // plan.rounds_an_epoch, settings.epochs):
        parts = passes[epoch % len(passes)]
        random = np.random.default_rng([settings.seed, epoch])
        chunks = _choose_chunks(parts, is_mostly_new, random)
        tokens = np.array([parts[chunk.part].tokens / parts[chunk.part].chunks for chunk in chunks])
        shuffled = random.permutation(len(chunks))
        seeds = random.integers(2**63, size=len(chunks))
        order = np.arange(len(chunks)) if dealing == "by_file" else shuffled
        owners = _deal(order, tokens, plan.replicas)

        # The offsets of a round are evenly spaced, so its noise pools cover the vocabulary evenly.
        spacing = np.arange(plan.replicas) / plan.replicas
        offsets = (random.random((plan.rounds_an_epoch, 1)) + spacing) % 1

        # A round lasts as long as its largest share, so the rounds with one more chunk coincide.
        most_chunks = max(np.bincount(owners).max(), plan.rounds_an_epoch)
        round_ends = np.rint(np.linspace(0, most_chunks, plan.rounds_an_epoch + 1)) / most_chunks

        shares: list[Shares] = [{} for _ in range(plan.rounds_an_epoch)]
        round_tokens = np.zeros(plan.rounds_an_epoch)
        for replica in np.unique(owners):
            places = np.flatnonzero(owners[shuffled] == replica)
            dealt = shuffled[places]
            progress = _middles(tokens[dealt])
            remaining = np.maximum(1 - (epoch + progress) / settings.epochs, _FINAL_RATE_SHARE)
            rates = plan.starting_rate * remaining
            steps = [
                Step(*chunks[int(chunk)], rate=float(rate), seed=int(seed))
                for chunk, rate, seed in zip(dealt, rates, seeds[places], strict=True)
            ]
            edges = np.searchsorted(progress, round_ends)
            for index, (start, end) in enumerate(pairwise(edges)):
                if start < end:
                    noise_offset = float(offsets[index, replica])
                    shares[index][int(replica)] = Share(steps[start:end], noise_offset)
                    round_tokens[index] += tokens[dealt[start:end]].sum()

        for index, round_shares in enumerate(shares):
            number = epoch * plan.rounds_an_epoch + index + 1
            if number > after:
                yield Round(number, epoch + 1, round(round_tokens[index]), round_shares)


def _deal(order: Counts, tokens: Doubles, replicas: int) -> Counts:
    """Return each chunk's replica. A replica gets a run of `order`, with about equal tokens."""
    owners = np.empty(len(order), np.int64)
    owners[order] = _middles(tokens[order]) * replicas
    return owners


def _choose_chunks(
    parts: Sequence[Part], is_mostly_new: Callable[[Part], bool], random: np.random.Generator
) -> list[_Chunk]:
    """List an epoch's chunks. New ones come up to thrice, in place of up to 2/3 of the others."""
    chunks = [
        _Chunk(part.path, number, place)
        for place, part in enumerate(parts)
        for number in range(part.chunks)
    ]
    is_new = np.repeat([is_mostly_new(part) for part in parts], [part.chunks for part in parts])
    if is_new.any():
        new = random.permutation(np.flatnonzero(is_new))
        old = random.permutation(np.flatnonzero(~is_new))
        for repeated, replaced in zip(np.tile(new, 2), old[: 2 * len(old) // 3], strict=False):
            chunks[replaced] = chunks[repeated]
    return chunks


def _middles(sizes: Doubles) -> Doubles:
    """With the pieces laid end to end from 0 to 1, return the midpoint of each."""
    return np.asarray((np.cumsum(sizes) - sizes / 2) / sizes.sum())

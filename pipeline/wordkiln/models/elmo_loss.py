"""The loss of one batch of `elmo`, and its gradients, in PyTorch.

`vectors.bilm` and `vectors.character_cnn` give the formulas. Only a training step imports this.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wordkiln.arrays import Counts, Floats
from wordkiln.encoders.torch_threads import one_torch_thread
from wordkiln.models.losses.sampled_softmax import Candidates
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.bilm import BACKWARD, FORGET_BIAS, FORWARD, Shape
from wordkiln.vectors.character_cnn import GATE_BIAS, filter_mask

Weights = Mapping[str, Tensor]


class Batch(NamedTuple):
    inputs: Counts  # by direction; they number the batch's distinct words, and then the two symbols
    batch_sizes: Counts
    spellings: Sentences | None  # the character windows of those words
    candidates: Candidates
    dropout: float
    random: np.random.Generator


def loss_and_gradients(
    shape: Shape, weights: Mapping[str, Floats], batch: Batch, learns: bool
) -> tuple[float, dict[str, Floats]]:
    """The loss is summed. `word` has only the batch's rows, and `context` its candidates'."""
    with one_torch_thread(), torch.set_grad_enabled(learns):
        leaves = {name: torch.from_numpy(each).requires_grad_() for name, each in weights.items()}
        loss = _loss(shape, leaves, batch)
        found = torch.autograd.grad(loss, [*leaves.values()]) if learns else ()
        gradients = [each.contiguous().numpy() for each in found]
        return loss.item(), dict(zip(leaves, gradients, strict=learns))


def _loss(shape: Shape, weights: Weights, batch: Batch) -> Tensor:
    def drop(values: Tensor) -> Tensor:  # PyTorch's own generator is shared by all threads
        if not batch.dropout:
            return values
        kept = batch.random.random(values.shape, np.float32) >= batch.dropout
        return values * torch.from_numpy(kept * np.float32(1 / (1 - batch.dropout)))

    words = _spell(shape, weights, batch.spellings) if batch.spellings else weights["word"]
    tokens, sizes = torch.cat([words, weights["symbols"]]), torch.from_numpy(batch.batch_sizes)
    tops = []
    for direction in (FORWARD, BACKWARD):
        inputs = tokens.index_select(0, torch.from_numpy(batch.inputs[direction]))
        tops.append(_read(shape, weights, direction, inputs, sizes, drop))
    return _sampled_softmax(drop(torch.cat(tops)), weights["context"], batch.candidates)


def _spell(shape: Shape, weights: Weights, spellings: Sentences) -> Tensor:
    starts, windows = (torch.from_numpy(each).long() for each in spellings)
    filters, projection = weights["filters"], weights["projection"]
    masked = filters[:, :-1] * torch.from_numpy(filter_mask(shape.filters))
    responses = functional.embedding(windows, weights["characters"]).flatten(1) @ masked.T
    largest = functional.embedding_bag(
        torch.arange(len(windows)), responses, starts[:-1], mode="max"
    )
    features = (largest + filters[:, -1]).relu()
    for layer in weights["highways"].chunk(shape.highways) if shape.highways else ():
        changed, gate = functional.linear(features, layer[:, :-1], layer[:, -1]).chunk(2, dim=1)
        features = features + (gate + GATE_BIAS).sigmoid() * (changed.relu() - features)
    return torch.addmm(projection[-1], features, projection[:-1])


def _read(
    shape: Shape,
    weights: Weights,
    direction: int,
    inputs: Tensor,
    batch_sizes: Tensor,
    drop: Callable[[Tensor], Tensor],
) -> Tensor:
    """Run one direction's layers on packed inputs, and return the top layer's outputs."""
    dim, cells, layers, *_ = shape
    fixed_bias = torch.zeros(4 * cells)
    fixed_bias[cells : 2 * cells] = FORGET_BIAS
    start = [torch.zeros(1, int(batch_sizes[0]), size) for size in (dim, cells)]
    for layer in range(layers):
        gates, projection = (
            weights[name].chunk(2 * layers)[direction * layers + layer]
            for name in ("gates", "lstm_projections")
        )
        of_input, of_state, bias = (each.contiguous() for each in gates.split(dim, dim=1))
        own = [of_input, of_state, bias[:, 0], fixed_bias, projection.T]
        outputs = torch.lstm(drop(inputs), batch_sizes, start, own, True, 1, 0.0, True, False)[0]
        inputs = outputs + inputs if layer else outputs
    return inputs


def _sampled_softmax(states: Tensor, rows: Tensor, candidates: Candidates) -> Tensor:
    """A true word that is not in the sample is scored in one more column."""
    sampled, targets = candidates.sampled, torch.from_numpy(candidates.targets)
    vectors, biases = rows[:, :-1], rows[:, -1] + torch.from_numpy(candidates.offsets)
    own = (states * vectors.index_select(0, targets)).sum(dim=1) + biases.index_select(0, targets)
    shared = functional.linear(states, vectors[:sampled], biases[:sampled])
    scores = torch.cat([shared, own.masked_fill(targets < sampled, -torch.inf)[:, None]], dim=1)
    return functional.cross_entropy(scores, targets.clamp(max=sampled), reduction="sum")

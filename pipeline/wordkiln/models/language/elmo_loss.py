"""The loss of one batch of `elmo`, and its gradients, in PyTorch.

`vectors.bilm` and `vectors.character_cnn` give the formulas. Only a training step imports this.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wordkiln.arrays import Counts, Floats
from wordkiln.models.language.bilm import FORGET_BIAS, Shape
from wordkiln.models.language.character_cnn import GATE_BIAS, LEAST_VARIANCE, filter_mask
from wordkiln.models.language.projected_lstm import ProjectedLstm
from wordkiln.models.losses.sampled_softmax import Candidates
from wordkiln.text.token_ids import Sentences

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
    with torch.set_grad_enabled(learns):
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
    tokens = torch.cat([words, weights["symbols"]])
    states = functional.embedding(torch.from_numpy(batch.inputs), tokens)
    for layer in range(shape.layers):
        outputs = _lstm(shape, weights, layer, drop(states), batch.batch_sizes)
        states = outputs + states if layer else outputs
    return _sampled_softmax(drop(states.flatten(0, 1)), weights["context"], batch.candidates)


def _spell(shape: Shape, weights: Weights, spellings: Sentences) -> Tensor:
    starts, windows = (torch.from_numpy(each).long() for each in spellings)
    filters, projection = weights["filters"], weights["projection"]
    masked = filters[:, :-1] * torch.from_numpy(filter_mask(shape.filters))
    responses = functional.embedding(windows, weights["characters"]).flatten(1) @ masked.T
    largest = functional.embedding_bag(
        torch.arange(len(windows)), responses, starts[:-1], mode="max"
    )
    features = functional.layer_norm(largest + filters[:, -1], [len(filters)], eps=LEAST_VARIANCE)
    for layer in weights["highways"].chunk(shape.highways) if shape.highways else ():
        changed, gate = functional.linear(features, layer[:, :-1], layer[:, -1]).chunk(2, dim=1)
        features = features + (gate + GATE_BIAS).sigmoid() * (changed.relu() - features)
    return torch.addmm(projection[-1], features, projection[:-1])


def _lstm(shape: Shape, weights: Weights, layer: int, inputs: Tensor, sizes: Counts) -> Tensor:
    """One layer of both directions."""
    gates, projection = (
        weights[name].unflatten(0, (2, shape.layers, -1))[:, layer]
        for name in ("gates", "lstm_projections")
    )
    of_input, recurrent, bias = gates.split(shape.dim, dim=2)
    fixed = torch.tensor([0, FORGET_BIAS, 0, 0]).repeat_interleave(shape.cells)
    scores = torch.baddbmm(bias.mT + fixed, inputs, of_input.mT)
    outputs: Tensor = ProjectedLstm.apply(scores, recurrent, projection, sizes.tolist())
    return outputs


def _sampled_softmax(states: Tensor, rows: Tensor, candidates: Candidates) -> Tensor:
    """A true word that is not in the sample is scored in one more column."""
    sampled, targets = candidates.sampled, torch.from_numpy(candidates.targets)
    vectors, biases = rows[:, :-1], rows[:, -1] + torch.from_numpy(candidates.offsets)
    own = (states * vectors.index_select(0, targets)).sum(dim=1) + biases.index_select(0, targets)
    shared = functional.linear(states, vectors[:sampled], biases[:sampled])
    scores = torch.cat([shared, own.masked_fill(targets < sampled, -torch.inf)[:, None]], dim=1)
    return functional.cross_entropy(scores, targets.clamp(max=sampled), reduction="sum")

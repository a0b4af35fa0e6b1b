"""The loss of one batch of `elmo`, and its gradients, in PyTorch.

`bilm.py` and `character_cnn.py` give the formulas. Only a training step imports this.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wordkiln.arrays import Counts, Floats
from wordkiln.models.language.bilm import FORGET_BIAS, Shape
from wordkiln.models.language.character_cnn import GATE_BIAS, LEAST_VARIANCE, filter_mask
from wordkiln.models.losses.noise import Candidates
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
    """Return the summed loss of a batch and, if it learns, the gradient of each table.

    `word` has only the batch's rows, and `context` only its candidates' rows.
    """
    with torch.set_grad_enabled(learns):
        leaves = {name: torch.from_numpy(rows).requires_grad_() for name, rows in weights.items()}
        loss = _loss(shape, leaves, batch)
        tensors = torch.autograd.grad(loss, [*leaves.values()]) if learns else ()
        gradients = [tensor.contiguous().numpy() for tensor in tensors]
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
    """Compute the vectors of words from their characters."""
    starts, windows = (torch.from_numpy(array).long() for array in spellings)
    filters = weights["filters"]
    projection = weights["projection"]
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
    """Run one layer of both directions."""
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
    """Return the summed loss. A true word outside the sample is scored in one more column."""
    sampled = candidates.sampled
    targets = torch.from_numpy(candidates.targets)
    vectors = rows[:, :-1]
    biases = rows[:, -1] + torch.from_numpy(candidates.offsets)
    of_targets = (states * vectors.index_select(0, targets)).sum(dim=1) + biases.index_select(
        0, targets
    )
    shared = functional.linear(states, vectors[:sampled], biases[:sampled])
    scores = torch.cat(
        [shared, of_targets.masked_fill(targets < sampled, -torch.inf)[:, None]], dim=1
    )
    return functional.cross_entropy(scores, targets.clamp(max=sampled), reduction="sum")


class ProjectedLstm(torch.autograd.Function):  # type: ignore[misc]
    """The recurrence of an LSTM with projections, for several directions at once.

    Every tensor has the direction first. Tokens are packed, with `sizes` at each step. PyTorch's
    own LSTM is slower on a CPU, because it adds to the gradients of all weights and all packed
    inputs at every step. Here those are matrix products after the last step.

    With z = the input's scores + R h, the gates i, f, o = σ(z), g = tanh(z), and m = o · tanh(c),

        δm = P δh,    δc += δm · o · (1 - tanh² c),    δz = (δc·g, δc·c₋₁, δc·i, δm·tanh c) · gate′
        δc₋₁ = δc · f,    δh₋₁ += Rᵀ δz
    """

    @staticmethod
    def forward(
        context: Any, scores: Tensor, recurrent: Tensor, projection: Tensor, sizes: list[int]
    ) -> Tensor:
        directions, cells, dim = projection.shape
        c, h = (torch.zeros(directions, sizes[0], width) for width in (cells, dim))
        transposed = recurrent.mT.contiguous()
        steps = []
        for step_scores, size in zip(scores.split(sizes, dim=1), sizes, strict=True):
            c = c[:, :size]
            h = h[:, :size]
            gates = torch.baddbmm(step_scores, h, transposed)
            i, f, g, o = gates.chunk(4, dim=2)
            g.mul_(2)  # tanh x = 2 σ(2x) - 1, and σ is several times as fast
            gates.sigmoid_()
            g.mul_(2).sub_(1)
            memory = (f * c).addcmul_(i, g)
            shown = (2 * memory).sigmoid_().mul_(2).sub_(1)
            output = torch.bmm(o * shown, projection)
            steps.append((gates, c, h, shown, output))
            c = memory
            h = output
        context.sizes = sizes
        context.steps = steps
        context.save_for_backward(recurrent, projection)
        return torch.cat([step[-1] for step in steps], dim=1)

    @staticmethod
    def backward(context: Any, of_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        recurrent, projection = context.saved_tensors
        of_outputs = of_outputs.clone()
        recurrent = recurrent.contiguous()
        transposed = projection.mT.contiguous()
        carried_c = projection.mT[:, :0]
        carried_h = projection[:, :0]
        of_steps = []
        by_step = zip(context.steps, of_outputs.split(context.sizes, dim=1), strict=True)
        for (gates, c, h, shown, _), of_h in reversed([*by_step]):
            i, f, g, o = gates.chunk(4, dim=2)
            of_h[:, : carried_h.shape[1]] += carried_h
            of_m = torch.bmm(of_h, transposed)
            of_c = torch.ops.aten.tanh_backward(of_m * o, shown)
            of_c[:, : carried_c.shape[1]] += carried_c
            of_z = torch.cat(
                [
                    torch.ops.aten.sigmoid_backward(of_c * g, i),
                    torch.ops.aten.sigmoid_backward(of_c * c, f),
                    torch.ops.aten.tanh_backward(of_c * i, g),
                    torch.ops.aten.sigmoid_backward(of_m * shown, o),
                ],
                dim=2,
            )
            carried_c = of_c * f
            carried_h = torch.bmm(of_z, recurrent)
            of_steps.append((of_z, h, o * shown))
        of_scores, states, m = (
            torch.cat(steps[::-1], dim=1) for steps in zip(*of_steps, strict=True)
        )
        return of_scores, of_scores.mT @ states, m.mT @ of_outputs, None

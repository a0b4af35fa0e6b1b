"""The recurrence of an LSTM with projections, for several directions at once, in PyTorch.

PyTorch's own is slower on a CPU, because it adds to the gradients of all weights and all packed
inputs at every step. Here those are matrix products after the last step.

With z = the input's scores + R h, the gates i, f, o = σ(z), g = tanh(z), and m = o · tanh(c),

    δm = P δh,    δc += δm · o · (1 - tanh² c),    δz = (δc·g, δc·c₋₁, δc·i, δm·tanh c) · gate′
    δc₋₁ = δc · f,    δh₋₁ += Rᵀ δz
"""

from typing import Any

import torch
from torch import Tensor


class ProjectedLstm(torch.autograd.Function):  # type: ignore[misc]
    """Every tensor has the direction first. Tokens are packed, with `sizes` at each step."""

    @staticmethod
    def forward(
        context: Any, scores: Tensor, recurrent: Tensor, projection: Tensor, sizes: list[int]
    ) -> Tensor:
        directions, cells, dim = projection.shape
        c, h = (torch.zeros(directions, sizes[0], width) for width in (cells, dim))
        transposed, steps = recurrent.mT.contiguous(), []
        for own, size in zip(scores.split(sizes, dim=1), sizes, strict=True):
            c, h = c[:, :size], h[:, :size]
            gates = torch.baddbmm(own, h, transposed)
            i, f, g, o = gates.chunk(4, dim=2)
            g.mul_(2)  # tanh x = 2 σ(2x) - 1, and σ is several times as fast
            gates.sigmoid_()
            g.mul_(2).sub_(1)
            memory = (f * c).addcmul_(i, g)
            shown = (2 * memory).sigmoid_().mul_(2).sub_(1)
            output = torch.bmm(o * shown, projection)
            steps.append((gates, c, h, shown, output))
            c, h = memory, output
        context.sizes, context.steps = sizes, steps
        context.save_for_backward(recurrent, projection)
        return torch.cat([step[-1] for step in steps], dim=1)

    @staticmethod
    def backward(context: Any, of_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (recurrent, projection), of_outputs = context.saved_tensors, of_outputs.clone()
        recurrent, transposed = recurrent.contiguous(), projection.mT.contiguous()
        carried_c, carried_h, found = projection.mT[:, :0], projection[:, :0], []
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
            carried_c, carried_h = of_c * f, torch.bmm(of_z, recurrent)
            found.append((of_z, h, o * shown))
        of_scores, states, m = (torch.cat(each[::-1], dim=1) for each in zip(*found, strict=True))
        return of_scores, of_scores.mT @ states, m.mT @ of_outputs, None

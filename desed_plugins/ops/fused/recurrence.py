"""A bidirectional GRU whose two directions share each step, and whose weights' gradients are one product."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import dropout, linear


def bidirectional_gru(gru: nn.GRU, x: Tensor) -> tuple[Tensor, Tensor]:
    """What `gru` returns for (clips, frames, channels), if it is batch-first and has biases."""
    x, last_states = x.transpose(0, 1), []
    for layer in range(gru.num_layers):
        w_in, w_state, b_in, b_state = (
            [getattr(gru, f"{name}_l{layer}{direction}") for direction in ("", "_reverse")]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        x = dropout(x, gru.dropout, gru.training and layer > 0).contiguous()
        drive = torch.stack([linear(x, w_in[0], b_in[0]), linear(x.flip(0), w_in[1], b_in[1])], dim=1)
        states = _Recurrence.apply(drive, torch.stack(w_state), torch.stack(b_state))
        forwards, backwards = states.unbind(1)
        x = torch.cat([forwards, backwards.flip(0)], dim=-1)
        last_states.append(states[-1])
    return x.transpose(0, 1), torch.cat(last_states)


class _Recurrence(torch.autograd.Function):
    """From the inputs' drive (frames, directions, clips, 3 x cells) to the states (..., cells)."""

    @staticmethod
    def forward(context: Any, drive: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        n_cells = weight.shape[-1]
        states = drive.new_zeros(len(drive) + 1, *drive.shape[1:-1], n_cells)
        news, fed_back = torch.empty_like(states[1:]), torch.empty_like(drive)
        # The reset and update gates take the place of what is fed back to them.
        gates, drive_gates = fed_back[..., : 2 * n_cells], drive[..., : 2 * n_cells]
        by_frame = (fed_back, gates, drive_gates, *fed_back.chunk(3, -1), drive[..., 2 * n_cells :], news)
        transposed, offset, state = weight.mT.contiguous(), bias[:, None], states[0]
        for fed, gate, drive_gate, reset, update, fed_new, drive_new, new, after in zip(
            *by_frame, states[1:], strict=True
        ):
            torch.baddbmm(offset, state, transposed, out=fed)
            gate.add_(drive_gate).sigmoid_()
            torch.addcmul(drive_new, reset, fed_new, out=new).tanh_()
            state = torch.lerp(new, state, update, out=after)
        context.save_for_backward(weight, fed_back, news, states)
        return states[1:]

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight, fed_back, news, states = context.saved_tensors
        (reset, update, fed_new), before = fed_back.chunk(3, -1), states[:-1]
        # A state's derivatives by what is fed back are known beforehand, which leaves the loop three calls.
        through_sigmoid, by_new = (
            torch.ops.aten.sigmoid_backward,
            torch.ops.aten.tanh_backward(1 - update, news),
        )
        slopes = torch.stack(
            [
                through_sigmoid(by_new * fed_new, reset),
                through_sigmoid(before - news, update),
                by_new * reset,
            ],
            dim=-2,
        )
        of_states = torch.cat([torch.zeros_like(states[:1]), of_outputs])
        of_fed = slopes.flatten(-2)
        by_frame = (slopes, of_fed, update, of_states[1:, :, :, None], of_states[1:], of_states[:-1])
        for slope, of_own, kept, spread, of_state, of_before in reversed(list(zip(*by_frame, strict=True))):
            slope.mul_(spread)
            of_before.addcmul_(of_state, kept).baddbmm_(of_own, weight)

        of_weight = of_fed.transpose(0, 1).flatten(1, 2).mT @ before.transpose(0, 1).flatten(1, 2)
        of_bias = of_fed.sum(dim=(0, 2))
        torch.mul(by_new, of_states[1:], out=slopes[..., 2, :])
        return of_fed, of_weight, of_bias

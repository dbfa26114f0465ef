"""What follows a convolution: scale and shift, activation, dropout and average pooling, as one function.

It keeps only its input and a bit an element for the backward pass, which computes the rest again.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import leaky_relu_, linear

from desed_plugins.ops.chunks import chunks_of
from desed_plugins.ops.fused.masks import draw_bits, unpacked


@dataclass(frozen=True)
class Activation:
    kind: Literal["glu", "cg", "relu"] = "relu"
    negative_slope: float = 1
    """Of a relu, which by default does nothing."""
    weight: Tensor | None = None
    bias: Tensor | None = None
    """Of a gate's linear map."""


def finish_block(
    x: Tensor, scale: Tensor, shift: Tensor, activation: Activation, dropout: float, pooling: tuple[int, int]
) -> Tensor:
    """(clips, frames, bands, channels) in and out. `pooling` is in frames and in bands."""
    return _Block.apply(x, scale, shift, activation.weight, activation.bias, activation, dropout, pooling)


class _Block(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        scale: Tensor,
        shift: Tensor,
        weight: Tensor,
        bias: Tensor,
        activation: Activation,
        dropout: float,
        pooling: tuple[int, int],
    ) -> Tensor:
        windows = _windows(x, pooling)
        kept = draw_bits(len(x), windows[0].numel(), 1 - dropout) if dropout else None
        pooled = scale.new_empty(windows[:, :, 0, :, 0].shape)
        factor = 1 / (pooling[0] * pooling[1] * (1 - dropout))
        for rows in chunks_of(x):
            normal = torch.addcmul(shift, windows[rows], scale)
            if activation.kind == "relu":
                active = leaky_relu_(normal, activation.negative_slope)
            else:
                mapped = linear(normal, weight, bias)
                value, gate = (mapped, normal) if activation.kind == "glu" else (normal, mapped)
                active = value.mul_(gate.sigmoid_())
            if kept is not None:
                active.mul_(unpacked(kept[rows], active.shape))
            torch.mul(_summed(_summed(active, dim=2), dim=3), factor, out=pooled[rows])
        context.save_for_backward(x, scale, shift, weight, bias, kept)
        context.settings = activation, pooling, factor
        return pooled

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_pooled: Tensor) -> tuple[Tensor | None, ...]:
        x, scale, shift, weight, bias, kept = context.saved_tensors
        activation, pooling, factor = context.settings
        windows = _windows(x, pooling)
        of_x = torch.empty_like(x) if windows.numel() == x.numel() else torch.zeros_like(x)
        totals: list[Any] = [
            None if it is None else torch.zeros_like(it) for it in (scale, shift, weight, bias)
        ]
        of_scale, of_shift, of_weight, of_bias = totals
        for rows in chunks_of(x):
            part = windows[rows]
            normal = torch.addcmul(shift, part, scale).flatten(0, -2)
            spread = (of_pooled[rows] * factor)[:, :, None, :, None]
            of_active = torch.empty_like(normal)
            if kept is None:
                of_active.view(part.shape).copy_(spread)
            else:
                of_active.view(part.shape).copy_(unpacked(kept[rows], part.shape)).mul_(spread)

            if activation.kind == "relu":
                of_normal = torch.ops.aten.leaky_relu_backward(
                    of_active, normal, activation.negative_slope, False
                )
            else:
                mapped = linear(normal, weight, bias)
                if activation.kind == "glu":
                    of_mapped, of_normal = _through_gate(of_active, value=mapped, opening=normal.sigmoid())
                else:
                    of_normal, of_mapped = _through_gate(of_active, value=normal, opening=mapped.sigmoid_())
                of_normal.addmm_(of_mapped, weight)
                of_weight.addmm_(of_mapped.T, normal)
                of_bias += of_mapped.sum(dim=0)

            torch.mul(of_normal.view(part.shape), scale, out=_windows(of_x, pooling)[rows])
            of_shift += of_normal.sum(dim=0)
            of_normal.view(part.shape).mul_(part)
            of_scale += of_normal.sum(dim=0)
        return of_x, *totals, None, None, None


def _through_gate(of_product: Tensor, value: Tensor, opening: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of `value * opening` by the value, and by what `opening` is the sigmoid of."""
    of_value = of_product.mul_(opening)
    return of_value, torch.addcmul(value, value, opening, value=-1, out=opening).mul_(of_value)


def _windows(x: Tensor, pooling: tuple[int, int]) -> Tensor:
    """(clips, pooled frames, frames in each, pooled bands, bands in each, channels), without the rest."""
    (_, n_frames, n_bands, _), (in_time, in_frequency) = x.shape, pooling
    whole = x[:, : n_frames - n_frames % in_time, : n_bands - n_bands % in_frequency]
    return whole.unflatten(2, (-1, in_frequency)).unflatten(1, (-1, in_time))


def _summed(x: Tensor, dim: int) -> Tensor:
    """Over a short axis, for which `sum` is slower."""
    return reduce(torch.add, x.unbind(dim))

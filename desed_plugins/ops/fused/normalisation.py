"""Batch normalisation as a scale and a shift, for another pass to apply."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from desed_plugins.ops.chunks import chunks_of


def scale_and_shift(x: Tensor, bias: Tensor | None, norm: Any) -> tuple[Tensor, Tensor]:
    """What adding `bias` and then a `BatchNorm2d` do to each channel of (clips, frames, bands, channels).

    Either may be None. In training, this updates the running statistics.
    """
    bias = x.new_zeros(x.shape[-1]) if bias is None else bias
    if norm is None:
        return torch.ones_like(bias), bias
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        mean, variance = _Moments.apply(x)
        mean, n_values = mean + bias, x.shape[:-1].numel()
        norm.num_batches_tracked.add_(1)
        momentum = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
        norm.running_mean.lerp_(mean.detach(), momentum)
        norm.running_var.lerp_(variance.detach() * (n_values / (n_values - 1)), momentum)
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return scale, torch.addcmul(norm.bias, bias - mean, scale)


class _Moments(torch.autograd.Function):
    """Each channel's mean and variance. torch's own are slow or lose digits when the channels come last."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        parts = [x[rows].flatten(0, -2) for rows in chunks_of(x)]
        # Squares about a rough mean do not cancel.
        centre = parts[0].mean(dim=0)
        sums = []
        for part in parts:
            deviation = part - centre
            sums.append(torch.stack([deviation.sum(dim=0), deviation.square_().sum(dim=0)]))
        offset, square = torch.stack(sums).sum(dim=0) / x.shape[:-1].numel()
        mean = centre + offset
        context.save_for_backward(x, mean)
        return mean, square - offset.square()

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_mean: Tensor, of_variance: Tensor) -> Tensor:
        x, mean = context.saved_tensors
        n_values = x.shape[:-1].numel()
        slope = of_variance * (2 / n_values)
        return torch.addcmul(of_mean / n_values - mean * slope, x, slope)

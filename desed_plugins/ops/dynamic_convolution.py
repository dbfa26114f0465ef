"""Frequency-dynamic convolution (Nam, Kim, Ko and Park, 2022).

Each band of each clip is convolved with its own mix of a few basis kernels. Parameter names and their order
are FDY-SED's, so weights load in both.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from desed_plugins.ops.chunks import chunks_of
from desed_plugins.ops.precision import product_type, rounded

GROWTH = 6
"""About how much larger than its input the patches and the output are together."""


class FrequencyDynamicConv(nn.Module):
    """(clips, channels, frames, bands) in and out. The kernel size is odd, and the output keeps its size."""

    def __init__(self, n_in: int, n_out: int, kernel_size: int, n_kernels: int, temperature: float) -> None:
        super().__init__()
        self.attention = _KernelAttention(n_in, kernel_size, n_kernels, temperature)
        self.weight = nn.Parameter(torch.empty(n_kernels, n_out, n_in, kernel_size, kernel_size))
        for kernel in self.weight.data:
            nn.init.kaiming_normal_(kernel)

    def forward(self, x: Tensor) -> Tensor:
        return convolve_by_band(x, self.weight, self.attention(x))


def is_convolution(layer: nn.Module) -> bool:
    """A plain one, or a dynamic one of ours or of a host's."""
    return isinstance(layer, nn.Conv2d) or any(it.ndim == 5 for it in layer.parameters(recurse=False))


class _KernelAttention(nn.Module):
    """Each kernel's (clips, kernels, bands) share, from the input's mean over time."""

    def __init__(self, n_in: int, kernel_size: int, n_kernels: int, temperature: float) -> None:
        super().__init__()
        n_hidden = max(n_in // 4, 4)
        self.temperature = temperature
        self.conv1d1 = nn.Conv1d(n_in, n_hidden, kernel_size, padding=kernel_size // 2, bias=False)
        self.bn = nn.BatchNorm1d(n_hidden)
        self.conv1d2 = nn.Conv1d(n_hidden, n_kernels, 1)
        for convolution in (self.conv1d1, self.conv1d2):
            nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
        nn.init.zeros_(self.conv1d2.get_parameter("bias"))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bn(self.conv1d1(x.mean(dim=2))).relu()
        return (self.conv1d2(hidden) / self.temperature).softmax(dim=1)


def convolve_by_band(x: Tensor, kernels: Tensor, shares: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Convolve `x` with `kernels` (n, out, in, size, size), mixed by `shares` (clips, n, bands).

    Mixing the kernels and not their outputs takes one product in place of n. Its operands have `dtype`,
    by default autocast's.
    """
    by_tap = kernels.permute(4, 0, 3, 2, 1).flatten(2)
    by_band = shares.permute(2, 0, 1).to(kernels.dtype)
    return _Convolution.apply(x.permute(0, 2, 3, 1), by_tap, by_band, dtype or product_type(x)).permute(
        0, 3, 1, 2
    )


class _Convolution(torch.autograd.Function):
    """(clips, frames, bands, channels) in and out.

    `kernels` is (taps in frequency, n, taps in time x in x out), and `shares` (bands, clips, n). The patches
    and the mixed kernels are many times the input's size, so the backward pass makes them again.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, kernels: Tensor, shares: Tensor, dtype: torch.dtype) -> Tensor:
        context.save_for_backward(x, kernels, shares)
        context.dtype, size = dtype, len(kernels)
        n_out = kernels.shape[-1] // (size * x.shape[-1])
        output = x.new_empty(*x.shape[:-1], n_out)
        for rows in chunks_of(x, growth=GROWTH):
            patches = _patches(rounded(x[rows], dtype), size)
            summed = patches.new_zeros(*patches.shape[:-1], n_out)
            for tap, read, written in _taps(size, len(patches)):
                mixed = _mixed(shares[written, rows], kernels[tap], n_out, dtype)
                summed[written].flatten(0, 1).baddbmm_(patches[read].flatten(0, 1), mixed)
            output[rows] = summed.movedim(0, 2)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_output: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, kernels, shares = context.saved_tensors
        dtype, size = context.dtype, len(kernels)
        of_x, of_kernels, of_shares = torch.empty_like(x), torch.zeros_like(kernels), torch.zeros_like(shares)
        for rows in chunks_of(x, growth=GROWTH):
            patches = _patches(rounded(x[rows], dtype), size)
            of_patches = torch.zeros_like(patches)
            of_summed = rounded(of_output[rows], dtype).movedim(2, 0).contiguous()
            for tap, read, written in _taps(size, len(patches)):
                own, of_product = shares[written, rows], of_summed[written].flatten(0, 1)
                mixed = _mixed(own, kernels[tap], of_output.shape[-1], dtype)
                of_patches[read].flatten(0, 1).baddbmm_(of_product, mixed.mT)
                torch.bmm(patches[read].flatten(0, 1).mT, of_product, out=mixed)
                of_mixed = mixed.flatten(1).to(kernels.dtype)
                of_kernels[tap].addmm_(own.flatten(0, 1).T, of_mixed)
                of_shares[written, rows] += (of_mixed @ kernels[tap].T).view(own.shape)
            of_x[rows] = _folded(of_patches, size).movedim(0, 2)
        return of_x, of_kernels, of_shares, None


def _mixed(shares: Tensor, kernels: Tensor, n_out: int, dtype: torch.dtype) -> Tensor:
    """(bands x clips, taps in time x in, out)."""
    return rounded(shares.flatten(0, 1) @ kernels, dtype).unflatten(-1, (-1, n_out))


def _patches(x: Tensor, size: int) -> Tensor:
    """(bands, clips, frames, taps in time x channels)."""
    padded = pad(x.movedim(2, 0), (0, 0, size // 2, size // 2))
    return padded.unfold(2, size, 1).mT.contiguous().flatten(3)


def _folded(patches: Tensor, size: int) -> Tensor:
    """Each frame's sum over its places in the patches."""
    by_tap = patches.chunk(size, dim=-1)
    middle = by_tap[size // 2]
    for tap, read, written in _taps(size, patches.shape[2]):
        if tap != size // 2:
            middle[:, :, read] += by_tap[tap][:, :, written]
    return middle


def _taps(size: int, length: int) -> Iterator[tuple[int, slice, slice]]:
    """Along one axis: each tap, the places that it reads apart from the padding, and those that it writes."""
    for tap in range(size):
        offset = tap - size // 2
        if (n_places := length - abs(offset)) > 0:
            read, written = max(0, offset), max(0, -offset)
            yield tap, slice(read, read + n_places), slice(written, written + n_places)

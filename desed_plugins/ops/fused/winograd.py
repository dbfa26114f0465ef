"""A 3 x 3 convolution in a quarter of the multiplications (Lavin and Gray, 2016).

Tiles of the input and the kernels are taken as polynomials and evaluated at a few points. There a
convolution is one product over the channels, from which a tile of the output is interpolated.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from desed_plugins.ops.chunks import chunks_of

# These lose less to rounding than the usual 0, 1, -1, 2, -2.
POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)
KERNEL_SIZE, TILE_SIZE = 3, 4
Matrices = tuple[Tensor, Tensor]
"""One for the frames and one for the bands."""


def convolve_by_tiles(x: Tensor, kernels: Tensor) -> Tensor:
    """(clips, frames, bands, channels) in and out, with `kernels` (out, in, 3, 3) and a padding of 1."""
    return _Convolution.apply(x, kernels.permute(2, 3, 1, 0))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, kernels: Tensor) -> Tensor:
        context.save_for_backward(x, kernels)
        return _Tiling(x).convolve(x, kernels)

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_output: Tensor) -> tuple[Tensor, Tensor]:
        x, kernels = context.saved_tensors
        tiling = _Tiling(x)
        return tiling.convolve(of_output, kernels.flip(0, 1).mT), tiling.kernel_gradient(x, of_output)


class _Tiling:
    def __init__(self, x: Tensor) -> None:
        self._size = x.shape[1:3]
        self._tile = [min(TILE_SIZE, length) for length in self._size]
        self._counts = [math.ceil(length / tile) for length, tile in zip(self._size, self._tile, strict=True)]
        self._of_input, self._of_kernel, self._of_output = zip(
            *(_matrices(tile, x.dtype) for tile in self._tile), strict=True
        )

    def convolve(self, x: Tensor, kernels: Tensor) -> Tensor:
        """With `kernels` as (3, 3, in, out)."""
        kernels = _transformed(kernels, self._of_kernel).flatten(0, 1)
        (n_in_time, n_in_frequency), (frames, bands) = self._counts, self._tile
        output = x.new_empty(len(x), n_in_time, frames, n_in_frequency, bands, kernels.shape[-1])
        for rows in chunks_of(output):
            products = self._at_points(x[rows], self._of_input, margin=1) @ kernels
            tiles = _transformed(products.unflatten(0, (frames + 2, -1)), _transposed(self._of_output))
            output[rows] = tiles.unflatten(2, (-1, *self._counts)).permute(2, 3, 0, 4, 1, 5)
        return output.flatten(3, 4).flatten(1, 2)[:, : self._size[0], : self._size[1]]

    def kernel_gradient(self, x: Tensor, of_output: Tensor) -> Tensor:
        frames, bands = self._tile
        total = x.new_zeros(frames + 2, bands + 2, x.shape[-1], of_output.shape[-1])
        for rows in chunks_of(of_output):
            total.flatten(0, 1).baddbmm_(
                self._at_points(x[rows], self._of_input, margin=1).mT,
                self._at_points(of_output[rows], self._of_output, margin=0),
            )
        return _transformed(total, _transposed(self._of_kernel))

    def _at_points(self, x: Tensor, matrices: Matrices, margin: int) -> Tensor:
        """(points, tiles, channels), for tiles that reach `margin` into their neighbours."""
        (n_frames, n_bands), (frames, bands) = self._size, self._tile
        padding = (0, 0, margin, margin + -n_bands % bands, margin, margin + -n_frames % frames)
        padded = pad(x, padding) if any(padding) else x
        tiles = padded.unfold(1, frames + 2 * margin, frames).unfold(2, bands + 2 * margin, bands)
        return _transformed(tiles.permute(4, 5, 0, 1, 2, 3), matrices).flatten(0, 1).flatten(1, -2)


def _transformed(values: Tensor, matrices: Matrices) -> Tensor:
    """The matrices applied along the first two axes."""
    in_time, in_frequency = matrices
    half_way = (in_time @ values.reshape(len(values), -1)).view(len(in_time), values.shape[1], -1)
    whole = torch.bmm(in_frequency.expand(len(in_time), -1, -1), half_way)
    return whole.unflatten(2, values.shape[2:])


def _transposed(matrices: Matrices) -> Matrices:
    return matrices[0].T, matrices[1].T


@cache
def _matrices(tile: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """What takes a row of an input's tile, of a kernel and of an output's tile to the points."""
    n_points = tile + KERNEL_SIZE - 1

    def evaluation(n_coefficients: int) -> Tensor:
        powers = [[point**power for power in range(n_coefficients)] for point in POINTS[: n_points - 1]]
        at_infinity = [0] * (n_coefficients - 1) + [1]
        return torch.tensor([*powers, at_infinity], dtype=torch.float64)

    interpolation = evaluation(n_points).inverse().T.contiguous()
    return interpolation.to(dtype), evaluation(KERNEL_SIZE).to(dtype), evaluation(tile).to(dtype)

"""A plain convolution, by whichever way is quickest for its shape."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from desed_plugins.ops.fused.winograd import convolve_by_tiles
from desed_plugins.ops.precision import rounded

# Below these, the tiles' transforms cost more than they save.
MIN_CHANNELS, MIN_ELEMENTS = 32, 150_000


def convolve(layer: nn.Conv2d, x: Tensor, dtype: torch.dtype) -> Tensor:
    """(clips, frames, bands, channels) in and out, without the bias. The products' operands have `dtype`."""
    form = (layer.kernel_size, layer.padding, layer.stride, layer.dilation, layer.groups)
    if form == ((3, 3), (1, 1), (1, 1), (1, 1), 1):
        if layer.in_channels == 1:
            return _of_one_channel(x[..., 0], layer.weight)
        # Tiles would magnify the rounding of 16 bits.
        if dtype == x.dtype and layer.in_channels >= MIN_CHANNELS and x.numel() >= MIN_ELEMENTS:
            return convolve_by_tiles(x, layer.weight)
    inputs, kernels = (rounded(it, dtype) for it in (x.contiguous().permute(0, 3, 1, 2), layer.weight))
    output = conv2d(inputs, kernels, None, layer.stride, layer.padding, layer.dilation, layer.groups)
    return output.to(dtype).to(x.dtype).permute(0, 2, 3, 1).contiguous()


def _of_one_channel(x: Tensor, kernels: Tensor) -> Tensor:
    """torch's own puts the channels first for such an input, and is slow to find the kernels' gradient."""
    by_tap = pad(x, (1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1).permute(3, 4, 0, 1, 2).reshape(9, -1)
    # The kernels' layout decides that of the backward product, which the other way round is far slower.
    return (by_tap.T @ kernels.flatten(1).T.contiguous()).view(*x.shape, -1)

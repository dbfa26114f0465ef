"""A stack of convolutional blocks that runs each block as a whole."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor, nn

from desed_plugins.hosts.fast.layers import Place, activation_of, pair, place_in_block
from desed_plugins.ops.dynamic_convolution import convolve_by_band
from desed_plugins.ops.fused.block import Activation, finish_block
from desed_plugins.ops.fused.convolution import convolve
from desed_plugins.ops.fused.normalisation import scale_and_shift
from desed_plugins.ops.precision import product_type

Block = dict[Place | None, Any]
"""Consecutive layers by their places, or under None a single one that must be called."""


class FusedStack(nn.Sequential):
    """(clips, channels, frames, bands) in and out."""

    bf16 = compiled = False

    @classmethod
    def like(cls, plain: nn.Module, bf16: bool, compiled: bool) -> Self:
        """With the very layers and hooks of `plain`, so that a change to either is one to both."""
        fused = cls()
        vars(fused).update(vars(plain), bf16=bf16, compiled=compiled)
        return fused

    def forward(self, input: Tensor) -> Tensor:
        dtype = torch.bfloat16 if self.bf16 else product_type(input)
        if self.compiled:
            return _compiled()(self._blocks(), input, dtype, _layer_by_layer)
        return _through(self._blocks(), input, dtype, _fused if input.is_cpu else _layer_by_layer)

    def _blocks(self) -> list[Block]:
        """Found anew for each pass, since layers may be swapped or given hooks at any time."""
        blocks: list[Block] = []
        last = None
        for layer in self:
            place = place_in_block(layer)
            if place is None or last is None or place <= last:
                blocks.append({})
            blocks[-1][place], last = layer, place
        return blocks


def _through(blocks: list[Block], x: Tensor, dtype: torch.dtype, run: Callable[..., Tensor]) -> Tensor:
    for block in blocks:
        if None in block or x.ndim != 4 or x.dtype.itemsize == 2:
            for layer in block.values():
                x = layer(x.contiguous())
        else:
            x = run(block, x, dtype)
    return x.contiguous()


@cache
def _compiled() -> Callable[..., Tensor]:
    return torch.compile(_through)


def _layer_by_layer(block: Block, x: Tensor, dtype: torch.dtype) -> Tensor:
    """For any device: the layers' own passes with the channels last, and dynamic kernels mixed first."""
    given = x.dtype
    for place, layer in block.items():
        if place is Place.CONVOLUTION and not isinstance(layer, nn.Conv2d):
            x = convolve_by_band(x, layer.weight, layer.attention(x), dtype)
        else:
            with nullcontext() if dtype == given else torch.autocast(x.device.type, dtype):
                x = layer(x).contiguous(memory_format=torch.channels_last)
    return x.to(given)


@torch.autocast("cpu", enabled=False)
def _fused(block: Block, x: Tensor, dtype: torch.dtype) -> Tensor:
    """For a CPU."""
    convolution, norm, activation, dropout, pooling = map(block.get, Place)
    bias = None
    if isinstance(convolution, nn.Conv2d):
        x, bias = convolve(convolution, x.movedim(1, -1), dtype), convolution.bias
    elif convolution:
        x = convolve_by_band(x, convolution.weight, convolution.attention(x), dtype).movedim(1, -1)
    else:
        x = x.movedim(1, -1).contiguous()
    return finish_block(
        x,
        *scale_and_shift(x, bias, norm),
        activation=(activation and activation_of(activation)) or Activation(),
        dropout=dropout.p if dropout and dropout.training else 0,
        pooling=pair(pooling.kernel_size if pooling else 1),
    ).movedim(-1, 1)
